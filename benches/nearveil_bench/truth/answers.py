"""The right answers to a list of queries, and how close a product's come."""

from dataclasses import dataclass

import numpy as np

from ..common import BenchError, Found


@dataclass(frozen=True)
class Truth:
    """For each query, the rows that are right. With `k`, any k of them will do: the rest tie."""

    accepted: list[set[int]]
    k: int | None = None

    def recall(self, found: Found) -> float:
        wanted = sum(self._capped(len(rows)) for rows in self.accepted)
        if not wanted:
            raise BenchError("no query has a right answer, so recall would say nothing")
        return sum(map(self._capped, self._right(found))) / wanted

    def precision(self, found: Found) -> float:
        return sum(self._right(found)) / max(sum(map(len, found)), 1)

    def _capped(self, count: int) -> int:
        return min(count, self.k or count)

    def _right(self, found: Found) -> list[int]:
        lists = found.tolist() if isinstance(found, np.ndarray) else found
        return [
            len(rows.intersection(hits)) for rows, hits in zip(self.accepted, lists, strict=True)
        ]
