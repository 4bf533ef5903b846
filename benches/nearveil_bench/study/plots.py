"""The study's plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import figure, ticker
from matplotlib.axes import Axes

from ..common import Array
from .claims import by_epsilon
from .findings import Estimate, Part
from .product import ATTACKS, SIZES, TIMED_DATA, TIMED_MODES
from .samples import DATA, EPSILONS, FAMILIES

COLOURS = dict(zip(FAMILIES, ["C0", "C1"], strict=True))


def _panels(rows: int, columns: int, **shared: Any) -> tuple[figure.Figure, Any]:
    drawing = figure.Figure(figsize=(9, 0.9 + 1.9 * rows), layout="constrained")
    return drawing, drawing.subplots(rows, columns, squeeze=False, **shared)


def _curve(axes: Axes, across: Sequence[float], runs: Array, family: str) -> None:
    estimates = list(map(Estimate.of, runs))
    means, margins = [each.mean for each in estimates], [each.margin for each in estimates]
    axes.errorbar(across, means, margins, fmt="o-", color=COLOURS[family], label=family, ms=4)


def _logarithmic(axes: Axes, ticks: list[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def _save(drawing: figure.Figure, file: Path) -> None:
    for axes in drawing.axes:
        axes.grid(alpha=0.3)
    entries = drawing.axes[0].get_legend_handles_labels()
    drawing.legend(*entries, loc="outside upper center", ncols=4, frameon=False)
    # Text as text, fixed ids and no date keep the file small and its changes readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": file.stem}):
        drawing.savefig(file, metadata={"Date": None})


def accuracy_by_epsilon(accuracy: Part, file: Path) -> None:
    drawing, panels = _panels(2, len(DATA), sharex=True, sharey=True)
    for row, (metric, name) in zip(panels, [("recall", "recall@10"), ("map", "mAP")], strict=True):
        row[0].set(ylabel=name, ylim=(0, 1.03))
        for axes, data in zip(row, DATA, strict=True):
            for family in FAMILIES:
                _curve(axes, EPSILONS, by_epsilon(accuracy, data, family, metric), family)
                clean = accuracy.runs(data, family, "none", metric).mean()
                axes.axhline(clean, color=COLOURS[family], ls=":", label=f"{family}, none")
            _logarithmic(axes, EPSILONS)
    _name_columns(panels, DATA, "epsilon")
    _save(drawing, file)


def attack_success(accuracy: Part, attacks: Part, file: Path, *, by_recall: bool) -> None:
    drawing, panels = _panels(len(ATTACKS), len(DATA), sharex=True, sharey=True)
    for row, (metric, name) in zip(panels, ATTACKS.items(), strict=True):
        row[0].set(ylabel=name, ylim=(-0.03, 1.03))
        for axes, data in zip(row, DATA, strict=True):
            for family in FAMILIES:
                recalls = by_epsilon(accuracy, data, family, "recall").mean(axis=1).tolist()
                runs = by_epsilon(attacks, data, family, metric, "value")
                _curve(axes, recalls if by_recall else EPSILONS, runs, family)
            chance = by_epsilon(attacks, data, FAMILIES[0], metric, "chance").mean()
            axes.axhline(chance, color="grey", ls=":", label="guessing")
            if not by_recall:
                _logarithmic(axes, EPSILONS)
    _name_columns(panels, DATA, "recall@10" if by_recall else "epsilon")
    _save(drawing, file)


def cost_by_size(speed: Part, file: Path) -> None:
    drawing, panels = _panels(2, len(TIMED_DATA), sharex=True, sharey="row")
    measures = {"ms": "median latency, ms", "mib": "index memory, MiB"}
    for row, (metric, name) in zip(panels, measures.items(), strict=True):
        row[0].set(ylabel=name, yscale="log")
        row[0].yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        row[0].yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        row[0].yaxis.set_minor_formatter(ticker.NullFormatter())
        for axes, data in zip(row, TIMED_DATA, strict=True):
            for family in FAMILIES:
                for mode, style in zip(TIMED_MODES, ["o-", "s--"], strict=True):
                    values = [speed.runs(data, family, mode, size, metric)[0] for size in SIZES]
                    label = f"{family}, {mode}"
                    axes.plot(SIZES, values, style, color=COLOURS[family], label=label, ms=4)
            _logarithmic(axes, SIZES)
    _name_columns(panels, TIMED_DATA, "records")
    _save(drawing, file)


def _name_columns(panels: Any, titles: list[str], across: str) -> None:
    for top, bottom, title in zip(panels[0], panels[-1], titles, strict=True):
        top.set_title(title)
        bottom.set_xlabel(across)
