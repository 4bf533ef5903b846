"""Which core does what. Whatever is timed runs on MEASURED, and its client on CLIENT."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

Cores = tuple[int, ...]
ALL: Cores = tuple(sorted(os.sched_getaffinity(0)))
MEASURED, CLIENT = ALL[:1], ALL[-1:]


def on_cores(cores: Cores, command: Sequence[object]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]


@contextmanager
def pinned(cores: Cores) -> Iterator[None]:
    """Pins this process, with the threads that libraries have started in it."""
    before = tuple(os.sched_getaffinity(0))
    _move_threads(cores)
    try:
        yield
    finally:
        _move_threads(before)


def _move_threads(cores: Cores) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):  # it has just ended
            os.sched_setaffinity(thread.id, cores)
