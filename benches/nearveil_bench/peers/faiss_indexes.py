"""FAISS: HNSW, IVF-PQ fast scan, and LSH."""

from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import faiss

from ..common import Array
from ..data.corpus import Corpus
from ..timing import Dial
from ..truth.answers import Truth
from .in_process import by_inner_product, dial, index_folder, training_plan


def _empty(peer: str, corpus: Corpus, lists: int) -> Any:
    dim = corpus.settings["dim"]
    metric = faiss.METRIC_INNER_PRODUCT if by_inner_product(corpus) else faiss.METRIC_L2
    if peer == "hnsw":
        graph: Any = faiss.index_factory(dim, "HNSW16,SQ8", metric)
        graph.hnsw.efConstruction = 100
        return graph
    if peer == "ivfpq":
        codes = dim // (2 if dim <= 512 else 4)
        return faiss.index_factory(dim, f"IVF{lists},PQ{codes}x4fs,RFlat", metric)
    return faiss.IndexRefineFlat(faiss.IndexLSH(dim, int(peer.removeprefix("lsh")), True, True))


def _build(peer: str, corpus: Corpus, folder: Path) -> None:
    lists, sample = training_plan(corpus)
    index = _empty(peer, corpus, lists)
    index.train(sample)
    index.add(corpus.base)
    faiss.write_index(index, str(folder / "index"))


@cache
def _index(peer: str, corpus: Corpus) -> Any:
    folder = index_folder(corpus, f"faiss-{peer}", partial(_build, peer))
    return faiss.read_index(str(folder / "index"))


def _dial(name: str, peer: str, knobs: str, corpus: Corpus, truth: Truth) -> Dial:
    index = _index(peer, corpus)
    space: Any = faiss.ParameterSpace()

    def prepare(queries: Array, k: int, effort: int) -> Callable[[], Any]:
        space.set_index_parameters(index, knobs.format(effort))
        return partial(index.search, queries, k)

    return dial(f"FAISS {name}", corpus, truth, prepare, itemgetter(1))


def dials(corpus: Corpus, truth: Truth) -> list[Dial]:
    re_ranked = (f"nprobe={{}},k_factor_rf={factor}" for factor in (2, 4, 12))
    by_lists = [_dial("IVF-PQ", "ivfpq", knobs, corpus, truth) for knobs in re_ranked]
    return [_dial("HNSW", "hnsw", "efSearch={}", corpus, truth), *by_lists]


def lsh_dials(corpus: Corpus, truth: Truth) -> list[Dial]:
    return [_dial("IndexLSH", f"lsh{bits}", "k_factor_rf={}", corpus, truth) for bits in (512, 768)]
