"""What the server's collections and the library have in common."""

import math
import os
from abc import ABC, abstractmethod
from functools import partial

from ..timing import Dial, Entrant
from ..truth.answers import Truth


def environment(simd: str | None = None) -> dict[str, str]:
    """Without the user's own settings, which could point the benchmark at their data."""
    ours = ("NEARVEIL_", "RAYON_", "TOKIO_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    level = simd or os.environ.get("NEARVEIL_SIMD")
    return kept | ({"NEARVEIL_SIMD": level} if level else {})


def asked_recall(effort: int) -> float:
    """Our `recall` parameter as a whole-number effort: each step allows 2% fewer misses."""
    return round(1 - math.exp2(-effort / 32), 6)


class Index(ABC):
    """A corpus held by nearveil. Options are the fields of a query in the API."""

    @abstractmethod
    def find(self, **options: object) -> list[list[int]]:
        """The rows found for each of the corpus's queries."""

    @abstractmethod
    def speed(self, **options: object) -> float:
        """Queries a second."""

    def dial(self, truth: Truth, name: str = "", **options: object) -> Dial:
        return Dial(
            name,
            lambda effort: self.find(recall=asked_recall(effort), k=truth.k, **options),
            lambda effort: self.speed(recall=asked_recall(effort), k=truth.k, **options),
            truth,
        )

    def entrant(self, truth: Truth, name: str = "", **options: object) -> Entrant:
        found = self.find(**options)
        precision = None if truth.k else truth.precision(found)
        return Entrant(name, truth.recall(found), partial(self.speed, **options), precision)
