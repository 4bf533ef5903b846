"""What the vector libraries have in common: a cached index, searched on the measured core."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..common import CACHE, Array, Found, built_once
from ..cores import MEASURED, pinned
from ..data.corpus import Corpus
from ..timing import Dial, best_rate
from ..truth.answers import Truth

# From queries, k and an effort to a call that searches. Only the call is timed.
Prepare = Callable[[Array, int, int], Callable[[], Any]]


def index_folder(corpus: Corpus, peer: str, build: Callable[[Corpus, Path], None]) -> Path:
    return built_once(CACHE / "peers" / corpus.name / peer, partial(build, corpus))


def by_inner_product(corpus: Corpus) -> bool:
    """The cosine data sets hold unit vectors, so a peer need not normalise."""
    return bool(corpus.settings["metric"] == "cosine")


def training_plan(corpus: Corpus) -> tuple[int, Array]:
    """The number of inverted lists, and a sample to train on."""
    base = np.asarray(corpus.base)
    lists = min(2048, len(base) // 128)
    return lists, base[np.random.default_rng(0).permutation(len(base))[: 64 * lists]]


def dial(
    name: str, corpus: Corpus, truth: Truth, prepare: Prepare, rows: Callable[[Any], Found]
) -> Dial:
    """Its speed is the faster of one query at a time and all in one batch."""
    queries, k = np.asarray(corpus.queries), truth.k
    assert k

    def find(effort: int) -> Found:
        with pinned(MEASURED):
            return rows(prepare(queries, k, effort)())

    def speed(effort: int) -> float:
        singly = [prepare(query[None], k, effort) for query in queries]
        batched = best_rate(len(queries), prepare(queries, k, effort))
        return max(batched, best_rate(len(queries), lambda: [search() for search in singly]))

    return Dial(name, find, speed, truth)
