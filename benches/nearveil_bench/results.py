"""What a section reports, and the file that keeps the latest report of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from .common import CACHE

FILE = CACHE / "results.json"


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str = ""
    who: str = ""
    note: str = ""

    def __str__(self) -> str:
        number = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.{self._digits}g}"
        text = " ".join(filter(None, [self.who and f"{self.who}:", number, self.unit]))
        return f"{text} ({self.note})" if self.note else text

    @property
    def _digits(self) -> int:
        return 3 if self.unit else 4  # shares have no unit, and are judged more finely


def ingest_rate(records: int, seconds: float, who: str = "") -> Figure:
    return Figure(records / seconds, "records/s", who, f"{seconds:.2f} s")


@dataclass(frozen=True)
class Row:
    """The bounds apply to the ratio of the two figures, or to ours if it stands alone."""

    case: str
    ours: Figure
    against: Figure | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def measured(self) -> float:
        return self.ours.value / self.against.value if self.against else self.ours.value

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.measured >= self.at_least
        return too_low or (self.at_most is not None and not self.measured <= self.at_most)

    def cells(self) -> dict[str, str]:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        times = "x" if self.against else ""
        target = ", ".join(f"{how} {at:g}{times}" for how, at in bounds.items() if at is not None)
        return {
            "Case": self.case,
            "nearveil": str(self.ours),
            "Against": str(self.against or ""),
            "Ratio": f"{self.measured:.2f}x" if self.against else "",
            "Target": target,
            "Result": target and ("**not met**" if self.missed else "met"),
        }


@dataclass(frozen=True)
class Plot:
    """For each product, pairs of recall and queries a second."""

    name: str
    curves: dict[str, list[tuple[float, float]]]


@dataclass(frozen=True)
class Table:
    """Cells by column, for findings that do not fit a Row. It sets no target."""

    rows: list[dict[str, str]]


Findings = Iterator[Row | Plot | Table]


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    plots: list[Plot]
    circumstances: str
    tables: list[Table] = field(default_factory=list)


_REPORTS = TypeAdapter(dict[str, Report])


def load() -> dict[str, Report]:
    return _REPORTS.validate_json(FILE.read_bytes()) if FILE.exists() else {}


def save(section: str, report: Report) -> None:
    FILE.write_bytes(_REPORTS.dump_json(load() | {section: report}, indent=1))
