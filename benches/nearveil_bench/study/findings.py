"""The figures of every run, the files that keep them, and their intervals."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter
from scipy import stats

from ..common import CACHE, Array, BenchError


@dataclass
class Part:
    """One step of the study. A figure has a value for each run, in the order of the runs."""

    circumstances: str
    cpu_seconds: float = 0
    figures: dict[str, list[float | None]] = field(default_factory=dict)

    def add(self, *case: object, **values: float | None) -> None:
        for metric, value in values.items():
            self.figures.setdefault(_key(*case, metric), []).append(value)

    def runs(self, *case_and_metric: object) -> Array:
        """A value that was not measured is NaN."""
        return np.array(self.figures[_key(*case_and_metric)], float)

    def under(self, *case: object) -> list[Array]:
        """The runs of every figure whose case starts so."""
        return [self.runs(key) for key in self.figures if key.startswith(_key(*case, ""))]

    def save(self, name: str) -> None:
        _file(name).write_bytes(TypeAdapter(Part).dump_json(self))

    @classmethod
    def load(cls, name: str) -> Self:
        if not _file(name).exists():
            raise BenchError(f"the study has no {name} results yet: run `benches/run study`")
        return TypeAdapter(cls).validate_json(_file(name).read_bytes())


def _key(*parts: object) -> str:
    return " | ".join(map(str, parts))


def _file(name: str) -> Path:
    return CACHE / f"study-{name}.json"


@dataclass(frozen=True)
class Estimate:
    """A mean over runs, with half the width of its 95% interval by Student's t."""

    mean: float
    margin: float

    @classmethod
    def of(cls, runs: Array) -> Self:
        error = runs.std(ddof=1) / np.sqrt(len(runs))
        return cls(float(runs.mean()), float(stats.t.ppf(0.975, len(runs) - 1) * error))

    @classmethod
    def of_change(cls, runs: Array, reference: Array) -> Self:
        """The ratio of the means less one, for paired runs, by the delta method."""
        ratio = runs.mean() / reference.mean()
        return cls(float(ratio - 1), cls.of((runs - ratio * reference) / reference.mean()).margin)

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    def __str__(self) -> str:
        return "n/a" if np.isnan(self.mean) else f"{self.mean:.3f} ± {self.margin:.3f}"

    def percent(self) -> str:
        return "n/a" if np.isnan(self.mean) else f"{self.mean:+.1%} ± {100 * self.margin:.1f}"
