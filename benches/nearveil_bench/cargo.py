"""Builds the release binary and the Rust bench targets, each when it is first needed."""

import json
import subprocess
from functools import cache
from pathlib import Path
from typing import Literal

from .common import REPOSITORY
from .cores import ALL, on_cores


@cache
def executable(kind: Literal["bin", "bench"], name: str) -> Path:
    options = ["--release", "--locked", "--quiet", "--message-format=json-render-diagnostics"]
    command = on_cores(ALL, ["cargo", "build", *options, f"--{kind}", name])
    messages = map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())
    built = {each["target"]["name"]: each for each in messages if each.get("executable")}
    return Path(built[name]["executable"])
