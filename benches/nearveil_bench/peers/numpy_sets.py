"""Exact top-k Jaccard search in NumPy, from an inverted index."""

from collections import defaultdict
from functools import partial

import numpy as np

from ..common import Array
from ..data.corpus import Corpus
from ..timing import Entrant, best_rate
from ..truth.answers import Truth

SAMPLE = 4096


class InvertedIndex:
    """For sets of under 256 elements. A frequent element adds a whole row, a rare one a list."""

    def __init__(self, sets: list[list[int]]) -> None:
        holders = defaultdict(list)
        for row, elements in enumerate(sets):
            for element in elements:
                holders[element].append(row)
        self._sizes = np.array(list(map(len, sets)), np.float32)
        self._lists = {element: np.array(rows) for element, rows in holders.items()}
        self._frequent = {
            element: np.bincount(rows, minlength=len(sets)).astype(np.uint8)
            for element, rows in holders.items()
            if len(rows) * 100 > len(sets)
        }

    def search(self, query: list[int], k: int) -> Array:
        counts = np.zeros(len(self._sizes), np.uint8)
        for element in query:
            if element in self._frequent:
                counts += self._frequent[element]
            elif element in self._lists:
                counts[self._lists[element]] += 1
        shared = counts.astype(np.float32)
        scores = shared / (self._sizes + len(query) - shared)
        # The k best of any part bound the k best of all, which spares sorting most scores.
        floor = np.sort(scores[:SAMPLE])[-k]
        rows = np.flatnonzero(scores >= floor if floor else scores)
        return rows[np.argsort(-scores[rows])[:k]]


def entrant(corpus: Corpus, truth: Truth) -> Entrant:
    index, k = InvertedIndex(list(corpus.base)), truth.k
    assert k

    def find() -> list[list[int]]:
        return [index.search(query, k).tolist() for query in corpus.queries]

    return Entrant("NumPy", truth.recall(find()), partial(best_rate, len(corpus.queries), find))
