"""Exact joins: every pair of records that meets a threshold, as rows of two row numbers."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..common import CACHE, Array, built_once
from ..data.corpus import Corpus
from ..service import encode
from .elements import elements, shingle_size

BLOCK = 2000


def within(corpus: Corpus, threshold: float) -> Array:
    """Among the corpus's records, lower row first. Vectors must have unit length."""
    return _cached(_cosine_join if corpus.kind == "vector" else _set_join, corpus, threshold)


def across(corpus: Corpus, threshold: float) -> Array:
    """A query's row and a record's. For sets that draw on few elements, as fields do."""
    return _cached(_dense_join, corpus, threshold)


def share_in(pairs: Array, others: Array) -> float:
    return float(np.isin(pairs @ [1 << 32, 1], others @ [1 << 32, 1]).mean())


def _cached(
    join: Callable[[Corpus, float], Iterator[Array]], corpus: Corpus, threshold: float
) -> Array:
    """The name changes with the data and with the code that joins it, so it is never stale."""
    digest = sha256(f"{join.__name__} {threshold} {shingle_size(corpus.settings)}".encode())
    for record in chain(corpus.base, corpus.queries):
        digest.update(encode(corpus.content(record)))
    for source in "elements.py", "pairs.py":
        digest.update(Path(__file__).with_name(source).read_bytes())
    folder = built_once(
        CACHE / "truth" / f"{corpus.name}-pairs-{digest.hexdigest()[:16]}",
        lambda out: np.save(out / "pairs.npy", np.concatenate([*join(corpus, threshold)])),
    )
    return np.asarray(np.load(folder / "pairs.npy"), np.int64)


def _cosine_join(corpus: Corpus, threshold: float) -> Iterator[Array]:
    vectors = np.asarray(corpus.base)
    for start in range(0, len(vectors), BLOCK):
        found = np.argwhere(vectors[start : start + BLOCK] @ vectors[start:].T >= threshold)
        yield found[found[:, 0] < found[:, 1]] + start


def _matrix(records: list[Any], corpus: Corpus) -> Any:
    """A row for each record and a column for each element, told apart by a 64-bit hash."""
    rows = [np.fromiter(map(hash, elements(each, corpus.settings)), np.int64) for each in records]
    _, columns = np.unique(np.concatenate(rows), return_inverse=True)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))


def _set_join(corpus: Corpus, threshold: float) -> Iterator[Array]:
    """Two sets that meet the threshold share one of the few rarest elements of each."""
    sets = _matrix(list(corpus.base), corpus)
    sets = sets[:, np.argsort(np.bincount(sets.indices), kind="stable")].sorted_indices()
    sizes = np.diff(sets.indptr)
    place = np.arange(sets.nnz) - np.repeat(sets.indptr[:-1], sizes)
    rarest = sets.copy()
    rarest.data *= place <= np.repeat(sizes - np.floor(threshold * sizes), sizes)
    rarest.eliminate_zeros()
    candidates = np.column_stack(sparse.triu(rarest @ rarest.T, 1).nonzero())
    smaller, larger = np.sort(sizes[candidates]).T
    candidates = candidates[smaller / larger >= threshold]
    for part in np.array_split(candidates, len(candidates) // 20_000 + 1):
        shared = (sets[part[:, 0]] * sets[part[:, 1]]).sum(axis=1)
        yield part[shared / (sizes[part].sum(axis=1) - shared) >= threshold]


def _dense_join(corpus: Corpus, threshold: float) -> Iterator[Array]:
    sets, count = _matrix([*corpus.queries, *corpus.base], corpus), len(corpus.queries)
    sizes, asked = np.diff(sets.indptr), sets[:count].toarray()
    for start in range(count, len(sizes), BLOCK):
        shared = asked @ sets[start : start + BLOCK].toarray().T
        scores = shared / (sizes[:count, None] + sizes[start : start + BLOCK] - shared)
        yield np.argwhere(scores >= threshold) + np.array([0, start - count])
