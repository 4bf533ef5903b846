"""The cluster job at its limit, against SciPy."""

from functools import partial

import numpy as np
from scipy import special
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ..common import Array
from ..cores import MEASURED, pinned
from ..data import real
from ..data.corpus import Corpus
from ..ours.server import serve
from ..results import Figure, Findings, Row
from ..timing import timed

RECORDS, CLUSTERS, LINKAGES = 10_000, 50, ("single", "complete", "average")


def _scipy(corpus: Corpus, linkage: str, precision: type) -> Array:
    """The linkage matrix. Under cosine, the vectors must have unit length."""
    vectors: Array = np.asarray(corpus.base, precision)
    products = vectors @ vectors.T
    if corpus.settings["metric"] == "cosine":
        distances = 1 - squareform(products, checks=False)
    else:
        squares = products.diagonal()
        distances = np.sqrt(squareform(squares[:, None] + squares - 2 * products, checks=False))
    return np.asarray(hierarchy.linkage(distances.clip(0), linkage))


def _ours(corpus: Corpus) -> dict[str, tuple[Array, Array, float]]:
    """For each linkage: labels, merge heights as distances, and seconds."""
    found = {}
    with serve(corpus) as collection:
        collection.ingest()
        for linkage in LINKAGES:
            job, seconds = collection.job("cluster", {"linkage": linkage, "clusters": CLUSTERS})
            rows = sorted(collection.server.rows(job), key=lambda row: int(row["id"]))
            scores = np.array([merge["score"] for merge in job["result"]["dendrogram"]])
            heights = 1 - scores if corpus.settings["metric"] == "cosine" else scores
            found[linkage] = np.array([row["cluster"] for row in rows]), heights, seconds
    return found


def _agreement(first: Array, second: Array) -> Figure:
    """The adjusted Rand index."""
    both, a, b = (
        special.comb(np.unique(labels, axis=0, return_counts=True)[1], 2).sum()
        for labels in (np.column_stack([first, second]), first, second)
    )
    chance = a * b / special.comb(len(first), 2)
    return Figure(round(float((both - chance) / ((a + b) / 2 - chance)), 9))


def clustering() -> Findings:
    """Three linkages on 10,000 vectors: agreement with SciPy, time, and randomized mode."""
    for name in real.GLOSSES, "fashion-784":
        corpus = real.load(name).sample(RECORDS)
        plain = _ours(corpus)
        for linkage, (labels, heights, seconds) in plain.items():
            case, exact = f"{name}, {linkage}", _scipy(corpus, linkage, np.float64)
            agreement = _agreement(labels, hierarchy.fcluster(exact, CLUSTERS, "maxclust"))
            yield Row(f"{case}: agreement with SciPy", agreement, at_least=1)
            error = np.abs(heights - exact[:, 2]).max() / exact[-1, 2]
            yield Row(f"{case}: largest error in a height", Figure(float(error)), at_most=1e-4)
            with pinned(MEASURED):
                _, theirs = timed(partial(_scipy, corpus, linkage, np.float32))
            yield Row(f"{case}: time", Figure(seconds, "s"), Figure(theirs, "s", "SciPy"))
        if corpus.settings["metric"] == "cosine":
            for linkage, (labels, *_) in _ours(corpus.in_mode("randomized")).items():
                same = _agreement(labels, plain[linkage][0])
                yield Row(f"{name}, {linkage}: randomized agrees with plain", same, at_least=1)
