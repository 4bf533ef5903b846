"""A memory cap that the kernel enforces: a child of this process's own control group."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")


class UnavailableError(Exception):
    pass


def own_group() -> tuple[Path, str]:
    """Its folder, and the name of the file that holds a limit."""
    groups = Path("/proc/self/cgroup").read_text()
    if found := re.search(r"^\d+:memory:/(.*)", groups, re.MULTILINE):
        return MOUNT / "memory" / found[1], "memory.limit_in_bytes"
    if found := re.search(r"^0::/(.*)", groups, re.MULTILINE):
        return MOUNT / found[1], "memory.max"
    raise UnavailableError("this process is in no control group")


@contextmanager
def capped(limit_bytes: int) -> Iterator[list[str]]:
    """Yields the words to put before a command, to run it under the cap."""
    parent, limit_file = own_group()
    group = parent / f"nearveil-drill-{os.getpid()}"
    with ExitStack() as cleanup:
        try:
            group.mkdir()
            cleanup.callback(group.rmdir)
            # Under version 2 the file is there only if the parent hands down its controller.
            (group / limit_file).write_text(str(limit_bytes))
        except OSError as error:
            raise UnavailableError(f"cannot make a group with a memory limit: {error}") from None
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
