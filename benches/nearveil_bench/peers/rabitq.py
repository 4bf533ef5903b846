"""rabitqlib: SymphonyQG, and inverted lists of RaBitQ codes."""

from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
from rabitqlib import IvfIndex, SymqgIndex

from ..common import Array
from ..data.corpus import Corpus
from ..timing import Dial
from ..truth.answers import Truth
from .in_process import by_inner_product, dial, index_folder, training_plan


def _metric(corpus: Corpus) -> Literal["ip", "l2"]:
    return "ip" if by_inner_product(corpus) else "l2"


def _build_graph(corpus: Corpus, folder: Path) -> None:
    dim = corpus.settings["dim"]
    graph = SymqgIndex(dim, nbits=8, ef_construction=100, metric=_metric(corpus), seed=1)
    graph.add(np.asarray(corpus.base), num_threads=1)
    graph.save(folder / "index")


def _build_lists(corpus: Corpus, folder: Path) -> None:
    dim, (lists, sample) = corpus.settings["dim"], training_plan(corpus)
    index = IvfIndex(dim, lists, nbits=7, metric=_metric(corpus), routing="flat_rabitq", seed=1)
    index.train(sample, num_threads=1)
    index.add(np.asarray(corpus.base), num_threads=1, fast_quantization=True)
    index.save(folder / "index")


@cache
def _searches(corpus: Corpus) -> list[tuple[str, Callable[..., Any]]]:
    graph = SymqgIndex.load(index_folder(corpus, "rabitq-symqg", _build_graph) / "index")
    lists = IvfIndex.load(index_folder(corpus, "rabitq-ivf", _build_lists) / "index")
    by_lists = [("RaBitQ IVF", partial(lists.search, high_accuracy=on)) for on in (False, True)]
    return [("SymphonyQG", graph.search), *by_lists]


def _prepare(search: Callable[..., Any], queries: Array, k: int, effort: int) -> Callable[[], Any]:
    return partial(search, queries, k, effort)


def dials(corpus: Corpus, truth: Truth) -> list[Dial]:
    return [
        dial(name, corpus, truth, partial(_prepare, search), itemgetter(0))
        for name, search in _searches(corpus)
    ]
