"""The command line. It exits with 1 if a target is missed or a section cannot be measured."""

import argparse
import re
import signal
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

from . import cores, report, results, study
from .common import CACHE, REPOSITORY, BenchError
from .results import Plot, Report, Row, Table
from .sections import GROUPS, SECTIONS, SPEED

DEFAULT = ["quality", "speed", "report"]


def requested() -> list[str]:
    summaries = {name: section.__doc__ for name, section in SECTIONS.items()}
    summaries |= {name: f"All the {name} sections." for name in GROUPS}
    summaries["report"] = report.__doc__
    summaries |= {name: command.__doc__ for name, command in study.COMMANDS.items()}
    parser = argparse.ArgumentParser(
        "benches/run",
        epilog="\n".join(
            ["sections:", *(f"  {name:16} {text}" for name, text in summaries.items())]
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("section", nargs="*", default=DEFAULT, help=f"default: {' '.join(DEFAULT)}")
    names = parser.parse_args().section
    if unknown := [name for name in names if name not in summaries]:
        parser.error(f"no section is named {unknown[0]}; --help lists them")
    return [each for name in names for each in GROUPS.get(name, [name])]


def circumstances() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.check_output(describe, cwd=REPOSITORY, text=True).strip()
    cpu = models[0] if models else "an unnamed CPU"
    return f"{date.today()}, commit {commit}, {len(cores.ALL)} cores of {cpu}"


def run(section: str) -> list[str]:
    """Prints and saves a section's findings, and returns its misses."""
    if section in SPEED and cores.MEASURED == cores.CLIENT:
        raise BenchError("timing needs two cores, one for each side of a connection")
    print(f"\n== {section}", flush=True)
    start, found = time.monotonic(), Report([], [], circumstances())
    for finding in SECTIONS[section]():
        if isinstance(finding, Plot):
            found.plots.append(finding)
        elif isinstance(finding, Table):
            found.tables.append(finding)
        else:
            found.rows.append(finding)
            print(line(finding), flush=True)
    results.save(section, found)
    print(f"({time.monotonic() - start:.0f} s)", flush=True)
    return [line(row) for row in found.rows if row.missed]


def line(row: Row) -> str:
    return " | ".join(filter(None, row.cells().values()))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped
    CACHE.mkdir(parents=True, exist_ok=True)
    problems = []
    for name in requested():
        try:
            if name == "report":
                report.write()
            elif name in study.COMMANDS:
                study.COMMANDS[name](circumstances())
            else:
                problems += [f"{name}: {miss}" for miss in run(name)]
        except BenchError as error:
            print(f"failed: {error}", flush=True)
            problems.append(f"{name} failed: {error}")
    if problems:
        sys.exit("\n".join(["\nMissed or failed:", *problems]))


main()
