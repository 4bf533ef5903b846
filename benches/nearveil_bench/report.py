"""Rewrites the tables and plots in docs/ from the saved results."""

import re
from pathlib import Path

import matplotlib
from matplotlib import figure, ticker

from . import results
from .common import REPOSITORY, BenchError
from .results import Plot, Report

PAGE = REPOSITORY / "docs/performance.md"
OWN_PAGES = {"routes": REPOSITORY / "docs/routes.md"}


def write() -> None:
    """A section with no saved result keeps what its page says."""
    if not (reports := results.load()):
        raise BenchError("there are no results yet: run a section first")
    for section, report in reports.items():
        page = OWN_PAGES.get(section, PAGE)
        text = page.read_text()
        marked = re.search(f"<!-- begin {section} -->\n(.*?)<!-- end {section} -->", text, re.S)
        if not marked:
            raise BenchError(f"{page} has no markers for the section {section}")
        page.write_text(
            text[: marked.start(1)] + _markdown(section, report) + text[marked.end(1) :]
        )
        for plot in report.plots:
            _draw(plot, page.parent / "plots" / f"{plot.name}.svg")
        print(f"wrote {section} to {page}")


def _table(rows: list[dict[str, str]]) -> str:
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row[name] for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _markdown(section: str, report: Report) -> str:
    tables = [
        _table([row.cells() for row in report.rows]),
        *(_table(t.rows) for t in report.tables),
    ]
    images = [f"![Recall against speed on {p.name}](plots/{p.name}.svg)" for p in report.plots]
    return "\n\n".join([*tables, *images, f"`benches/run {section}`: {report.circumstances}.\n"])


def _draw(plot: Plot, file: Path) -> None:
    drawing = figure.Figure(figsize=(7, 3.6), layout="constrained")
    axes = drawing.subplots()
    for product, points in plot.curves.items():
        width = 2.5 if product == "nearveil" else 1.2
        axes.plot(
            [x for x, _ in points], [y for _, y in points], "o-", label=product, lw=width, ms=4
        )
    axes.set(title=plot.name, xlabel="recall@10", ylabel="queries a second, one core", yscale="log")
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(alpha=0.3)
    drawing.legend(loc="outside right upper", frameon=False)
    file.parent.mkdir(exist_ok=True)
    # Text as text, fixed ids and no date keep the file small and its changes readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": plot.name}):
        drawing.savefig(file, metadata={"Date": None})
