"""Keeps the timings across partial runs, and folds them into one table."""

from collections import defaultdict
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from ..common import CACHE
from .meter import Timing, duration
from .records import KINDS, MODES
from .yardsticks import Cost

FILE = CACHE / "routes.json"
ALLOWED = 3
POWERS = {"constant": 0, "sqrt": 0.5, "linear": 1, "quadratic": 2}

Passes = list[list[Timing]]  # on the small collection, then on the large one
_SAVED = TypeAdapter(dict[str, Passes])


def load() -> dict[str, Passes]:
    return _SAVED.validate_json(FILE.read_bytes()) if FILE.exists() else {}


def save(label: str, passes: Passes) -> None:
    FILE.write_bytes(_SAVED.dump_json(load() | {label: passes}))


@dataclass(frozen=True)
class Case:
    """One operation in one kind and mode, at each size."""

    label: str
    timings: list[Timing]

    @property
    def ratio(self) -> float:
        return max(timing.ratio for timing in self.timings)

    @property
    def excess_growth(self) -> float:
        small, large = self.timings[0], self.timings[-1]
        if small.records == large.records or not (small.ratio and large.ratio):
            return 0
        allowed: float = (large.records / small.records) ** POWERS[large.growth]
        return large.seconds / small.seconds / allowed

    def gaps(self) -> set[str]:
        found = {str(each.outcome) for each in self.timings} - {"done", "refused"}
        bounded = {"slow": self.ratio, "grows": self.excess_growth}
        return found | {name for name, value in bounded.items() if value > ALLOWED}


def _times(ratio: float) -> str:
    text = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"
    return f"**{text}**" if ratio > ALLOWED else text


def _ratio(timing: Timing) -> str:
    if not timing.ratio:
        return timing.outcome
    return ("over " if timing.outcome == "timed out" else "") + _times(timing.ratio)


def _row(operation: str, kind: str, cases: list[Case]) -> dict[str, str]:
    def worst_of(some: list[Case]) -> Case:
        return max(some, key=lambda case: case.ratio)

    worst, growing = worst_of(cases), max(cases, key=lambda case: case.excess_growth)
    last = worst.timings[-1]
    row = {
        "Operation": operation,
        "Kind": kind,
        "Worst": worst.label.removeprefix(f"{kind}-") if last.records else "",
        "Records": " / ".join(f"{each.records:,}" for each in worst.timings if each.records),
        "Time": " / ".join(duration(each.seconds) for each in worst.timings),
        "Should cost": " / ".join(duration(each.should.seconds) for each in worst.timings),
        "Yardstick": " + ".join(last.should.names),
    }
    for mode in MODES:
        # What has no mode is shown under the first.
        some = [case for case in cases if (case.label.partition("-")[2] or MODES[0]) == mode]
        row[mode] = " / ".join(map(_ratio, worst_of(some).timings)) if some else ""
    excess = growing.excess_growth
    row["Growth"] = f"{_times(excess)} x {growing.timings[-1].growth}" if excess else ""
    row["Gaps"] = ", ".join(sorted({gap for case in cases for gap in case.gaps()}))
    return row


def rows(saved: dict[str, Passes]) -> list[dict[str, str]]:
    groups: dict[str, dict[str, dict[str, list[Timing]]]] = defaultdict(dict)
    for label, passes in saved.items():
        for timing in (timing for each in passes for timing in each):
            kind = label.partition("-")[0] if timing.by_kind else "any"
            groups[timing.operation].setdefault(kind, {}).setdefault(label, []).append(timing)
    return [
        _row(operation, kind, [Case(*each) for each in kinds[kind].items()])
        for operation, kinds in groups.items()
        for kind in (*KINDS, "any")
        if kind in kinds
    ]


def beside(ours: Passes, theirs: Passes) -> list[list[Timing]]:
    """For each operation of a peer's, ours at each size with the peer's as what it should cost."""
    cases: dict[str, list[Timing]] = defaultdict(list)
    for own, peers in zip(ours, theirs, strict=True):
        by_operation = {timing.operation: timing for timing in own}
        for peer in peers:
            should = Cost(0 if peer.outcome == "failed" else peer.seconds, (peer.outcome,))
            cases[peer.operation].append(replace(by_operation[peer.operation], should=should))
    return list(cases.values())


def peer_row(peer: str, timings: list[Timing]) -> dict[str, str]:
    def theirs(timing: Timing) -> str:
        [outcome] = timing.should.names
        return duration(timing.should.seconds) if outcome == "done" else outcome

    return {
        "Operation": timings[0].operation,
        "nearveil": " / ".join(duration(each.seconds) for each in timings),
        peer: " / ".join(map(theirs, timings)),
        "Multiple": " / ".join(_times(each.ratio) for each in timings),
    }
