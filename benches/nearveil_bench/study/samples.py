"""Each run's records, as vectors for LSH and as sets for MinHash, with their true neighbours."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..common import Array, Found, Json
from ..data import real
from ..data.corpus import Corpus, corpus, vector_corpus
from ..truth import vectors
from ..truth.answers import Truth
from ..truth.sets import Jaccard

RUNS, RECORDS, QUERIES, K = 10, 1500, 200, 10
DENSE, SPARSE = [real.GLOSSES, "fashion-784"], "retail"
DATA = [*DENSE, SPARSE]
LSH, MINHASH = FAMILIES = "LSH", "MinHash"
SKETCH_DIM = 256  # of a set as a vector
RADIUS = 0.1
EPSILONS = [1, 2, 4, 8, 16]
NOISELESS = ["none", "encrypted", "randomized"]


def noise(epsilon: int) -> str:
    return f"noise {epsilon}"


NOISY = [noise(epsilon) for epsilon in EPSILONS]
MODES = NOISELESS + NOISY


def in_mode(records: Corpus, mode: str, **parameters: str) -> Corpus:
    """`mode` is one of MODES."""
    if mode in ("none", "encrypted"):
        return records.in_mode(mode)
    is_set = records.kind == "set"
    if is_set:
        records = records.with_settings(typical_size=typical_size(records))
    if mode == "randomized":
        return records.in_mode(mode)
    neighbours: Json = {} if is_set else {"radius": RADIUS}
    return records.in_mode("noise", epsilon=EPSILONS[NOISY.index(mode)], **neighbours, **parameters)


def typical_size(sets: Corpus) -> int:
    return round(sum(map(len, sets.base)) / len(sets.base))


@dataclass(frozen=True)
class Sample:
    data: str
    forms: dict[str, Corpus]  # by family
    labels: list[int]
    truth: Truth  # by the data's own measure, whichever form is searched

    def accuracy(self, found: Found) -> dict[str, float]:
        precisions = []
        for accepted, hits in zip(self.truth.accepted, found, strict=True):
            if accepted:  # a basket may share nothing with any record
                right = np.array([int(hit) in accepted for hit in hits], float)
                at_each = right.cumsum() / np.arange(1, len(right) + 1)
                precisions.append(at_each @ right / min(K, len(accepted)))
        return {"recall": self.truth.recall(found), "map": float(np.mean(precisions))}

    def ranked(self, scores: Array) -> dict[str, float]:
        """The accuracy of a score for each query and record. Higher is nearer."""
        costs = -scores.astype(np.float32)
        best = np.argpartition(costs, K)[:, :K]
        order = np.take_along_axis(costs, best, 1).argsort(axis=1)
        return self.accuracy(np.take_along_axis(best, order, 1))


def draw(data: str, run: int, records: int = RECORDS) -> Sample:
    """No two runs of one size share a record or a query."""
    start = run * (records + QUERIES)
    rows = slice(start, start + records + QUERIES)
    if data == SPARSE:
        baskets = list(real.load(data).base)
        sets, labels = baskets[rows], _staples(baskets, baskets[rows])
        points = _count_sketch(sets, np.random.default_rng(run))
    else:
        points = np.asarray(real.load(data).base[rows])
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
        sets, labels = _largest_coordinates(points), real.array(data, "labels")[rows].tolist()
    name = f"study-{data}"
    lsh = vector_corpus(name, points[:records], points[records:], "cosine")
    minhash = corpus(name, sets[:records], sets[records:], kind="set", keep="signature")
    truth = Jaccard(minhash).top(K) if data == SPARSE else vectors.nearest(lsh, K)
    forms = {LSH: lsh.with_settings(buckets="hyperplane"), MINHASH: minhash}
    return Sample(data, forms, labels[:records], truth)


def _largest_coordinates(points: Array) -> list[list[int]]:
    """The quarter of the coordinates that are largest in magnitude, each with its sign."""
    largest = np.argsort(-np.abs(points), kind="stable")[:, : points.shape[1] // 4]
    return list((2 * largest + (np.take_along_axis(points, largest, 1) < 0)).tolist())


def _count_sketch(sets: list[list[int]], rng: np.random.Generator) -> Array:
    universe = max(map(max, sets)) + 1
    coordinate, sign = rng.integers(SKETCH_DIM, size=universe), rng.choice([-1, 1], universe)
    points = np.array([np.bincount(coordinate[s], sign[s], SKETCH_DIM) for s in sets], np.float32)
    for row in np.flatnonzero(~points.any(axis=1)):  # its elements cancelled: keep the first
        points[row, coordinate[sets[row][0]]] = sign[sets[row][0]]
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _staples(population: list[list[int]], baskets: list[list[int]]) -> list[int]:
    """Baskets have no label, so one is made: which of the two commonest items each holds."""
    (first, _), (second, _) = Counter(chain.from_iterable(population[:RECORDS])).most_common(2)
    return [(first in basket) + 2 * (second in basket) for basket in baskets]
