"""What a drill is given, and how it reports."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20


class DrillError(Exception):
    """A drill, or a part of one, cannot go on."""


@dataclass
class Drill:
    binary: Path
    seconds: int | None
    met: int = 0
    failed: int = 0

    def expect(self, holds: bool, what: str) -> None:
        self.met += holds
        self.failed += not holds
        print(f"{'ok  ' if holds else 'FAIL'}  {what}")

    def expect_only(self, what: str, outcomes: Iterable[str], *allowed: str) -> None:
        """There must be at least one outcome."""
        counts = Counter(outcomes)
        self.expect(bool(counts) and set(counts) <= set(allowed), f"{what}: {listed(counts)}")

    def note(self, what: str) -> None:
        print(f"      {what}")

    @contextmanager
    def part(self, title: str = "") -> Iterator[None]:
        """A part that cannot go on fails, and the next still runs."""
        if title:
            print(f"-- {title}")
        try:
            yield
        except DrillError as error:
            self.expect(False, str(error))


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} x{count:,}" for name, count in sorted(counts.items())) or "none"


def wait_until(is_so: Callable[[], object], what: str, seconds: float = 30) -> float:
    """Returns how long it took."""
    started = time.monotonic()
    while not is_so():
        waited = time.monotonic() - started
        if waited > seconds:
            raise DrillError(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(min(0.5, 0.005 + waited / 4))
    return time.monotonic() - started
