"""Exact Jaccard similarity between every query and every record."""

from collections.abc import Hashable, Iterable, Set
from functools import cache, partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from scipy import sparse

from ..common import CACHE, built_once
from ..data.corpus import Corpus
from .answers import Truth
from .elements import elements, shingle_size

LOWEST_THRESHOLD, LARGEST_K = 0.5, 10  # only the scores that these can ask for are kept


class Jaccard:
    def __init__(self, corpus: Corpus) -> None:
        folder = built_once(CACHE / "truth" / _fingerprint(corpus), partial(_compute, corpus))
        scores = sparse.load_npz(folder / "scores.npz")
        ends = scores.indptr[1:-1]
        self._rows, self._scores = np.split(scores.indices, ends), np.split(scores.data, ends)

    def at_least(self, threshold: float) -> Truth:
        assert threshold >= LOWEST_THRESHOLD
        return Truth(self._reaching([threshold] * len(self._rows)))

    def top(self, k: int = LARGEST_K) -> Truth:
        assert k <= LARGEST_K
        return Truth(self._reaching([min(np.sort(s)[-k:], default=0) for s in self._scores]), k)

    def _reaching(self, floors: list[float]) -> list[set[int]]:
        queries = zip(self._rows, self._scores, floors, strict=True)
        return [set(rows[scores >= floor].tolist()) for rows, scores, floor in queries]


jaccard = cache(Jaccard)


def _fingerprint(corpus: Corpus) -> str:
    """Changes with the data and with the code that scores it, so the cache is never stale."""
    digest = sha256(orjson.dumps([shingle_size(corpus.settings), corpus.base, corpus.queries]))
    for source in "elements.py", "sets.py":
        digest.update(Path(__file__).with_name(source).read_bytes())
    return f"{corpus.name}-{digest.hexdigest()[:16]}"


def _compute(corpus: Corpus, folder: Path) -> None:
    queries = [elements(query, corpus.settings) for query in corpus.queries]
    # An element that no query has adds only to a record's size, so it needs no column.
    columns = {element: at for at, element in enumerate(set(chain.from_iterable(queries)))}

    def matrix(sets: Iterable[Set[Hashable]]) -> tuple[Any, Any]:
        sizes, rows = [], []
        for each in sets:
            sizes.append(len(each))
            rows.append(np.array([columns[e] for e in each if e in columns], np.int32))
        flat, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        shape = len(rows), len(columns)
        return sparse.csr_array((np.ones_like(flat), flat, starts), shape), np.array(sizes)

    asked, asked_sizes = matrix(queries)
    stored, sizes = matrix(elements(record, corpus.settings) for record in corpus.base)
    shared = (asked @ stored.T).toarray()
    scores = shared / np.maximum(asked_sizes[:, None] + sizes - shared, 1)
    kth = np.partition(scores, -LARGEST_K)[:, [-LARGEST_K]]
    scores *= scores >= np.minimum(kth, LOWEST_THRESHOLD)
    sparse.save_npz(folder / "scores.npz", sparse.csr_array(scores))
