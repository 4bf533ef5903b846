"""Several nodes on one PostgreSQL, which has its default settings."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..common import BenchError
from ..cores import MEASURED, Cores
from ..service import HOST, Service
from .server import Nearveil

NOBODY = 65534


def _programs() -> Path:
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda it: int(it.parent.name))
    if not found:
        raise BenchError("install Debian's postgresql")
    return found[-1]


class Postgres(Service):
    # The default would wait for every client to leave.
    STOP = signal.SIGINT

    def __init__(self, cores: Cores) -> None:
        super().__init__(cores)
        # It refuses to run as root, and another user cannot enter root's cache.
        self._data = Path(tempfile.mkdtemp(prefix="nearveil-bench-", dir="/var/tmp"))
        self._as_owner: list[str] = []
        if os.geteuid() == 0:
            os.chown(self._data, NOBODY, NOBODY)
            self._as_owner = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        options = ["--auth=trust", "--username=nearveil", f"--pgdata={self._data}"]
        command = [*self._as_owner, str(_programs() / "initdb"), *options]
        subprocess.run(command, check=True, capture_output=True, cwd="/")
        self.url = f"postgres://nearveil@{HOST}:{self.port}/postgres"

    def command(self) -> Sequence[object]:
        options = ["-D", self._data, "-h", HOST, "-p", self.port, "-k", ""]
        return [*self._as_owner, _programs() / "postgres", *options]

    def is_ready(self) -> bool:
        command = [str(_programs() / "pg_isready"), "--quiet", "--dbname", self.url]
        return subprocess.run(command, check=False).returncode == 0

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        shutil.rmtree(self._data)

    def number(self, statement: str) -> float:
        return float(subprocess.check_output(["psql", "-XAtc", statement, self.url]))


class Node(Nearveil):
    def __init__(self, database: Postgres, shard: str, cores: Cores = MEASURED) -> None:
        super().__init__(cores)
        self._database, self._shard = database, shard
        if not (shared_key := database.folder / "key").exists():
            shutil.copy(self.folder / "key", shared_key)
        shutil.copy(shared_key, self.folder / "key")

    def command(self) -> Sequence[object]:
        return [*super().command(), "--shard", self._shard]

    def environment(self) -> dict[str, str]:
        return super().environment() | {"NEARVEIL_DATABASE_URL": self._database.url}


@contextmanager
def nodes(database: Postgres, shards: list[str], cores: Cores = MEASURED) -> Iterator[list[Node]]:
    with ExitStack() as stack:
        yield [stack.enter_context(Node(database, shard, cores)) for shard in shards]
