"""Novak and Matošević's comparison of LSH with MinHash, repeated. It writes docs/study.md."""

import os
from collections.abc import Callable

import numpy as np

from .. import cores
from ..cargo import executable
from ..common import BenchError
from . import baselines, page, product, sketches
from .findings import Part
from .samples import DATA, RUNS, draw


def _in_numpy(part: Part) -> None:
    rng = np.random.default_rng(0)
    for data in DATA:
        for run in range(RUNS):
            sample = draw(data, run)
            sketches.equal_bits(sample, rng, part)
            baselines.measure(sample, rng, part)


STEPS: dict[str, Callable[[Part], None]] = {
    "sketches": _in_numpy,
    "accuracy": product.accuracy,
    "attacks": product.attacks,
    "speed": product.speed,
}


def _take(step: str, circumstances: str) -> None:
    print(f"== study: {step}", flush=True)
    part, start = Part(circumstances), sum(os.times()[:4])
    STEPS[step](part)
    part.cpu_seconds = sum(os.times()[:4]) - start
    part.save(step)
    print(f"({part.cpu_seconds:.0f} s of CPU)", flush=True)


def _run(steps: list[str], circumstances: str) -> None:
    if cores.MEASURED == cores.CLIENT:
        raise BenchError("timing needs two cores, one for each side of a connection")
    for kept in STEPS.keys() - steps:
        Part.load(kept)  # fails now, not after the measuring
    executable("bin", "nearveil"), executable("bench", "load")  # builds are no part of a step
    for step in steps:
        _take(step, circumstances)
    page.write(**{step: Part.load(step) for step in STEPS})


def everything(circumstances: str) -> None:
    """LSH against MinHash, as in the paper. Writes docs/study.md."""
    _run(list(STEPS), circumstances)


def speed_only(circumstances: str) -> None:
    """The study's latency and memory again, with its other results kept."""
    _run(["speed"], circumstances)


COMMANDS = {"study": everything, "study-speed": speed_only}
