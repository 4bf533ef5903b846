"""Brings each product to the same measured recall, and times them in turn."""

import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TypeVar

from .common import BenchError, Found
from .cores import MEASURED, pinned
from .results import Figure, Row
from .truth.answers import Truth

T = TypeVar("T")
RECALL = 0.95  # where vector speeds are compared, unless a row says otherwise
EFFORTS = [2**power for power in range(10)]
TIMING_SECONDS = 0.1
ROUNDS = 3


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def best_rate(count: int, work: Callable[[], object]) -> float:
    """Items a second in the fastest pass of in-process work. library.rs follows the same rule."""
    passes: list[float] = []
    with pinned(MEASURED):
        while len(passes) < 2 or sum(passes) < TIMING_SECONDS:
            passes.append(timed(work)[1])
    return count / min(passes)


@dataclass(frozen=True)
class Entrant:
    """A product at fixed settings, ready to be timed."""

    name: str
    recall: float
    speed: Callable[[], float]
    precision: float | None = None

    @cached_property
    def trial_speed(self) -> float:
        """Timed once, to pick the rival for a race."""
        return self.speed()

    def figure(self, speed: float) -> Figure:
        precision = "" if self.precision is None else f", precision {self.precision:.3f}"
        return Figure(speed, "queries/s", self.name, f"recall {self.recall:.3f}{precision}")


def race(case: str, ours: Entrant, rival: Entrant, at_least: float | None = None) -> Row:
    """Each side's best of alternating rounds, so that a slow spell does not fall on one side."""
    rounds = [(ours.speed(), rival.speed()) for _ in range(ROUNDS)]
    our_best, their_best = map(max, zip(*rounds, strict=True))
    return Row(case, ours.figure(our_best), rival.figure(their_best), at_least)


class Tuner:
    """A way to search that has a whole-number effort, with which its recall rises."""

    def __init__(self, name: str, find: Callable[[int], Found], truth: Truth) -> None:
        self.name = name
        self.recall = cache(lambda effort: truth.recall(find(effort)))

    def can_reach(self, recall: float) -> bool:
        return any(self.recall(effort) >= recall for effort in EFFORTS)

    def least_effort(self, recall: float = RECALL) -> int:
        if not self.can_reach(recall):
            best = max(map(self.recall, EFFORTS))
            raise BenchError(f"{self.name or 'nearveil'} reaches recall {best:.4f}, not {recall}")
        enough = next(effort for effort in EFFORTS if self.recall(effort) >= recall)
        return bisect_left(range(enough), recall, lo=enough // 2 + 1, key=self.recall)


class Dial(Tuner):
    """One that can also be timed at any effort."""

    def __init__(
        self, name: str, find: Callable[[int], Found], speed: Callable[[int], float], truth: Truth
    ) -> None:
        super().__init__(name, find, truth)
        self._entrant = cache(
            lambda effort: Entrant(name, self.recall(effort), partial(speed, effort))
        )

    def at(self, recall: float = RECALL) -> Entrant:
        return self._entrant(self.least_effort(recall))


def reaching(dials: list[Dial], recall: float = RECALL) -> list[Entrant]:
    return [dial.at(recall) for dial in dials if dial.can_reach(recall)]


def fastest(entrants: list[Entrant]) -> Entrant:
    if not entrants:
        raise BenchError("no peer reaches the recall at which speeds are compared")
    return max(entrants, key=lambda entrant: entrant.trial_speed)
