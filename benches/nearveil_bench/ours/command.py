"""The release binary's other commands, on the measured core."""

import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import orjson

from ..cargo import executable
from ..common import BenchError
from ..cores import CLIENT, MEASURED, Cores, on_cores, pinned
from .index import environment


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def run(*arguments: object, output: Path = Path(os.devnull), cores: Cores = MEASURED) -> Cost:
    command, peak = on_cores(cores, [executable("bin", "nearveil"), *arguments]), 0
    with pinned(CLIENT), output.open("wb") as out, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment(), stdout=out, stderr=log) as process:
            # The peak that wait4 reports would include this process's, from before the exec.
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
                time.sleep(0.001 if cores == MEASURED else 0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise BenchError(f"nearveil {arguments[0]} failed: {log.read().decode()}")
    return Cost(seconds, peak * 1024)


def dedup(file: Path, threshold: float, *flags: str) -> tuple[list[dict[str, int]], Cost]:
    """The report, with rows counted from 0 under the names that the job gives them."""
    names = {"line": "id", "duplicate_of": "duplicate_of", "via": "via"}
    with tempfile.NamedTemporaryFile() as report:
        cost = run("dedup", file, "--threshold", threshold, "--report", report.name, *flags)
        rows = map(orjson.loads, report)
        return [
            {new: row[old] - 1 for old, new in names.items() if old in row} for row in rows
        ], cost
