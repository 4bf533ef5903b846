"""Times one operation after another, and keeps what it finds."""

import re
import signal
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, TypeVar

import orjson

from ..common import REPOSITORY, BenchError
from .client import Client, RefusedError
from .yardsticks import NOTHING, Cost

T = TypeVar("T")
Growth = Literal["constant", "sqrt", "linear", "quadratic"]
Outcome = Literal["done", "timed out", "refused", "failed"]
REPEAT_SECONDS = 0.04


class OverdueError(Exception):
    """An operation has used up its time."""


@dataclass(frozen=True)
class Timing:
    operation: str
    by_kind: bool  # whether each kind gets a row of its own
    growth: Growth
    records: int
    outcome: Outcome
    seconds: float
    should: Cost
    routes: list[str]

    @property
    def ratio(self) -> float:
        """0 if there is none. After a timeout it is a lower bound."""
        known = self.should.seconds and self.outcome in ("done", "timed out")
        return self.seconds / self.should.seconds if known else 0


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


@cache
def documented_routes() -> dict[str, re.Pattern[str]]:
    paths = orjson.loads((REPOSITORY / "openapi/openapi.json").read_bytes())["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    return {route: re.compile(re.sub(r"\{\w+}", "[^/]+", route)) for route in routes}


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    """An alarm interrupts sockets, sleeps and commands alike, and each cleans up after itself."""

    def interrupt(*_: object) -> None:
        raise OverdueError

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@dataclass
class Meter:
    label: str
    client: Client
    records: int
    timeout: float
    timings: dict[str, Timing] = field(default_factory=dict)

    def time(
        self,
        operation: str,
        runs: Callable[[], T] | Iterable[Callable[[], T]],
        should: Cost | Callable[[T], Cost],
        growth: Growth = "constant",
        *,
        records: int | None = None,
        by_kind: bool = True,
    ) -> T | None:
        """Times one run, or the median of as many as fit in a moment. Returns the last result."""
        laps: list[float] = []
        result: T | None = None
        outcome: Outcome = "done"
        began = start = time.perf_counter()
        try:
            with _limited(self.timeout):
                self.client.reconnect()
                for run in [runs] if callable(runs) else runs:
                    start = time.perf_counter()
                    result = run()
                    laps.append(time.perf_counter() - start)
                    if len(laps) >= 3 and start - began > REPEAT_SECONDS:
                        break
        except OverdueError:
            outcome = "timed out"
        except RefusedError:
            outcome = "refused"
        except (BenchError, OSError) as error:
            outcome = "failed"
            print(error, flush=True)
        if outcome != "done":
            result, laps = None, [time.perf_counter() - start]
        called = [" ".join(call) for call in self.client.called]
        routes = [r for r, form in documented_routes().items() if any(map(form.fullmatch, called))]
        if not isinstance(should, Cost):
            should = NOTHING if result is None else should(result)
        size, seconds = self.records if records is None else records, statistics.median(laps)
        timing = Timing(operation, by_kind, growth, size, outcome, seconds, should, routes)
        self.timings[operation] = timing
        verdict = f"{timing.ratio:.1f}x" if outcome == "done" and should.seconds else outcome
        figures = f"{duration(seconds):>8} for {duration(should.seconds):>8}"
        print(f"{self.label:18}{size:>10,}  {operation:28}{figures}  {verdict}", flush=True)
        return result

    def cost(self, operation: str, name: str) -> Cost:
        """An operation that was timed, as the yardstick of another."""
        return Cost(self.timings[operation].seconds, (name,))
