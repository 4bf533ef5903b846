"""The command line. It exits with 1 if an expectation fails or a drill cannot be run."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import full_disk, limits, overload, schema, soak
from .drill import Drill

REPOSITORY = Path(__file__).parents[3]
DRILLS = {
    "full-disk": full_disk,
    "limits": limits,
    "overload": overload,
    "soak": soak,
    "schema": schema,
}


def arguments() -> argparse.Namespace:
    summaries = [f"  {name:10} {module.__doc__}" for name, module in DRILLS.items()]
    parser = argparse.ArgumentParser(
        "tests/drills/run",
        epilog="\n".join(["drills:", *summaries]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=DRILLS, metavar="NAME")
    parser.add_argument("--binary", type=Path, metavar="PATH", help="default: a release build")
    parser.add_argument(
        "--seconds",
        type=int,
        metavar="N",
        help=f"the length of overload ({overload.SECONDS}) and soak ({soak.SECONDS}), "
        f"and how long limits lets jobs run ({limits.JOB_SECONDS})",
    )
    parsed = parser.parse_args()
    if parsed.binary and not parsed.binary.is_file():
        parser.error(f"there is no file {parsed.binary}")
    if parsed.seconds is not None and parsed.seconds < 5:
        parser.error("--seconds must be at least 5")
    return parsed


def release_binary() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=REPOSITORY, check=True)
    return REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/nearveil"


def main() -> int:
    given = arguments()
    # Unwinding stops the server, and removes mounts and control groups.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    binary, has_failed = (given.binary or release_binary()).resolve(), False
    for name in given.names:
        drill, started = Drill(binary, given.seconds), time.monotonic()
        print(f"== {name}")
        with drill.part():
            DRILLS[name].run(drill)
        seconds = time.monotonic() - started
        print(f"== {name}: {drill.met} expectations met, {drill.failed} failed, {seconds:.0f} s")
        has_failed |= drill.failed > 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
