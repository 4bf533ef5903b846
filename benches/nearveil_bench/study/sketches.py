"""SimHash and MinHash in NumPy, compared at an equal number of bits."""

from itertools import chain

import numpy as np
from scipy import sparse

from ..common import Array
from ..data.corpus import Corpus
from .findings import Part
from .samples import LSH, MINHASH, Sample

BITS = 1024
SLOT_BITS = [1, 2, 4, 8]
Pair = tuple[Array, Array]  # a row for each query, and a row for each record


def signs(points: Corpus, bits: int, rng: np.random.Generator) -> Pair:
    """SimHash, as +1 and -1."""
    planes = rng.standard_normal((points.settings["dim"], bits), np.float32)
    return np.sign(np.asarray(points.queries) @ planes), np.sign(np.asarray(points.base) @ planes)


def incidence(sets: Corpus) -> sparse.csr_array:
    """The queries and then the records, with a column for each element that occurs."""
    rows = [*sets.queries, *sets.base]
    columns = np.unique(np.fromiter(chain.from_iterable(rows), int), return_inverse=True)[1]
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))


def minima(sets: Corpus, slots: int, rng: np.random.Generator) -> Pair:
    """Classic MinHash. The low bits of a minimum serve as a hash of it."""
    matrix = incidence(sets)
    hashes = rng.integers(2**32, size=(matrix.shape[1], slots), dtype=np.uint32)
    rows = np.array([hashes[s].min(axis=0) for s in np.split(matrix.indices, matrix.indptr[1:-1])])
    return rows[: len(sets.queries)], rows[len(sets.queries) :]


def matches(asked: Array, stored: Array) -> Array:
    """The slots that agree, for symbols below 256."""
    counts = np.zeros((len(asked), len(stored)), np.uint16)
    by_slot = (np.ascontiguousarray(side.T, np.uint8) for side in (asked, stored))
    for of_queries, of_records in zip(*by_slot, strict=True):
        counts += of_queries[:, None] == of_records
    return counts


def equal_bits(sample: Sample, rng: np.random.Generator, part: Part) -> None:
    points, sets = sample.forms[LSH], sample.forms[MINHASH]
    asked, stored = signs(points, BITS, rng)
    part.add(sample.data, LSH, BITS, **sample.ranked(asked @ stored.T))
    cosines = np.asarray(points.queries) @ np.asarray(points.base).T
    part.add(sample.data, LSH, "unhashed", **sample.ranked(cosines))

    least = minima(sets, BITS, rng)
    for width in SLOT_BITS:
        asked, stored = (side[:, : BITS // width] & (2**width - 1) for side in least)
        part.add(sample.data, MINHASH, width, **sample.ranked(matches(asked, stored)))
    matrix, count = incidence(sets), len(sets.queries)
    shared, sizes = (matrix[count:] @ matrix[:count].toarray().T).T, np.diff(matrix.indptr)
    jaccards = shared / (sizes[:count, None] + sizes[count:] - shared)
    part.add(sample.data, MINHASH, "unhashed", **sample.ranked(jaccards))
