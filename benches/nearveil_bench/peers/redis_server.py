"""Redis 8 vector sets, with nothing persisted."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import redis

from ..common import CACHE, BenchError, built_once
from ..cores import CLIENT, pinned
from ..data.corpus import Corpus
from ..load import Load
from ..results import Figure, ingest_rate
from ..service import HOST, Service
from ..timing import timed

VERSION, KEY, PIPELINE = "8.8.0", "bench", 1000


def _install(folder: Path) -> None:
    if not shutil.which("micromamba"):
        raise BenchError("Redis is installed with micromamba, which is not on the PATH")
    options = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
    command = ["micromamba", "create", *options, "--prefix", str(folder / "env")]
    subprocess.run([*command, f"redis-server={VERSION}"], check=True)


class Redis(Service):
    def __init__(self, corpus: Corpus) -> None:
        self._binary = built_once(CACHE / f"redis-{VERSION}", _install) / "env/bin/redis-server"
        super().__init__()
        self._corpus = corpus
        pool = redis.ConnectionPool(host=HOST, port=self.port, protocol=2, socket_timeout=60)
        self._link: Any = pool.make_connection()

    def command(self) -> Sequence[object]:
        return [self._binary, "--bind", HOST, "--port", self.port, "--save", ""]

    def is_ready(self) -> bool:
        try:
            return self._send([self._pack("PING")]) == [b"PONG"]
        except redis.ConnectionError:
            return False

    def ingest(self) -> Figure:
        adds = [
            self._pack("VADD", KEY, "FP32", vector.tobytes(), row, "Q8", "M", 16, "EF", 100)
            for row, vector in enumerate(self._corpus.base)
        ]
        with pinned(CLIENT):
            replies, seconds = timed(lambda: self._send(adds))
        if sum(replies) != len(adds):
            raise BenchError(f"Redis stored {sum(replies)} vectors, not {len(adds)}")
        return ingest_rate(len(adds), seconds, "Redis")

    def find(self, effort: int) -> list[list[int]]:
        return [list(map(int, reply[::2])) for reply in self._send(self._searches(effort))]

    def single_queries(self, effort: int) -> Load:
        return Load(f"{self._corpus.name}-redis", "resp", self.port, self._searches(effort))

    def _searches(self, effort: int) -> list[bytes]:
        # On one core, handing each search to a thread only costs time.
        options = "WITHSCORES", "COUNT", 10, "EF", effort, "NOTHREAD"
        return [
            self._pack("VSIM", KEY, "FP32", q.tobytes(), *options) for q in self._corpus.queries
        ]

    def _pack(self, *command: object) -> bytes:
        return b"".join(self._link.pack_command(*command))

    def _send(self, commands: list[bytes]) -> list[Any]:
        replies = []
        for start in range(0, len(commands), PIPELINE):
            part = commands[start : start + PIPELINE]
            self._link.send_packed_command([b"".join(part)])
            replies += [self._link.read_response() for _ in part]
        return replies
