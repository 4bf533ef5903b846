"""Exact nearest vectors."""

import faiss
import numpy as np

from ..common import Array
from ..data import real
from ..data.corpus import Corpus
from .answers import Truth

SHORTLIST = 64


def stored(name: str, k: int = 10) -> Truth:
    """From the list that was made with a real data set."""
    return Truth([set(rows) for rows in real.array(name, "truth")[:, :k].tolist()], k)


def nearest(corpus: Corpus, k: int = 10, among: Array | None = None) -> Truth:
    """FAISS makes a shortlist by brute force, and double precision settles order and ties."""
    metric = corpus.settings["metric"]
    rows = np.arange(len(corpus.base)) if among is None else among
    base, queries = np.asarray(corpus.base)[rows], np.asarray(corpus.queries)
    searched = _unit(base) if metric == "cosine" else base
    order = faiss.METRIC_L2 if metric == "l2" else faiss.METRIC_INNER_PRODUCT

    def shortlists(asked: Array, depth: int) -> Array:
        return np.asarray(faiss.knn(asked, searched, min(depth, len(rows)), order)[1])

    def settle(query: Array, shortlist: Array) -> set[int]:
        costs = _costs(base[shortlist].astype(np.float64), query, metric)
        worst = np.sort(costs)[:k][-1]
        best = shortlist[costs <= worst + 1e-12 * abs(worst)]
        if shortlist[-1] in best and len(shortlist) < len(rows):  # more may tie
            return settle(query, shortlists(query[None], 16 * len(shortlist))[0])
        return set(rows[best].tolist())

    return Truth(list(map(settle, queries, shortlists(queries, k + SHORTLIST))), k)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _costs(vectors: Array, query: Array, metric: str) -> Array:
    if metric == "l2":
        return np.asarray(np.square(vectors - query).sum(axis=1))
    return np.asarray(-(_unit(vectors) if metric == "cosine" else vectors) @ query)
