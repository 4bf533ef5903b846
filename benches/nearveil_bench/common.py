"""The folders, type names and error that every module shares."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ["NEARVEIL_BENCH_CACHE"])  # set by benches/run
DATASETS = Path(os.environ.get("DATASETS", CACHE.parent / "similarity-datasets"))

Array = NDArray[Any]
Json = dict[str, Any]
Found = Sequence[Sequence[int]] | Array  # for each query, the rows of its hits


class BenchError(Exception):
    """A measurement cannot be made. The message says why."""


def built_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Fills the folder unless that was done before. An interrupted build starts again."""
    if not (folder / "done").exists():
        print(f"building {folder}", flush=True)
        if folder.is_relative_to(CACHE):  # elsewhere, the files may be the user's
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        build(folder)
        (folder / "done").touch()
    return folder
