"""A server process with a port and a folder of its own, and plain HTTP calls to it."""

import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

import orjson
import psutil

from .common import CACHE, BenchError, Json
from .cores import CLIENT, MEASURED, Cores, on_cores, pinned

HOST = "127.0.0.1"
PATIENCE_SECONDS = 1800


def wait_until(condition: Callable[[], bool], what: str) -> None:
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) > PATIENCE_SECONDS:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(min(max(waited / 20, 0.002), 0.05))


def encode(body: Json) -> bytes:
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


class Service(ABC):
    """Runs for the length of a `with` block."""

    STOP = signal.SIGTERM

    def __init__(self, cores: Cores = MEASURED) -> None:
        self.cores = cores
        # Not the system's temporary folder, which may be in memory, where a flush is free.
        self._scratch = tempfile.TemporaryDirectory(prefix="server-", dir=CACHE)
        self.folder = Path(self._scratch.name)
        with socket.create_server((HOST, 0)) as probe:
            self.port: int = probe.getsockname()[1]

    @abstractmethod
    def command(self) -> Sequence[object]: ...

    @abstractmethod
    def is_ready(self) -> bool:
        """May raise ConnectionError while the port is closed."""

    def environment(self) -> dict[str, str] | None:
        return None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._scratch.cleanup()

    def start(self) -> None:
        command = on_cores(self.cores, self.command())
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment(), stdout=log, stderr=log
            )
        try:
            wait_until(self._has_started, f"{type(self).__name__} to start")
        except BaseException:
            self.stop()
            raise

    def _has_started(self) -> bool:
        if self._process.poll() is not None:
            raise BenchError(f"{type(self).__name__} exited:\n{(self.folder / 'log').read_text()}")
        try:
            return self.is_ready()
        except ConnectionError:
            return False

    def stop(self) -> None:
        self._process.send_signal(self.STOP)
        try:
            self._process.wait(60)
        except subprocess.TimeoutExpired:
            self._process.kill()
            raise

    def resident_bytes(self) -> int:
        return int(psutil.Process(self._process.pid).memory_info().rss)


class HttpService(Service):
    def exchange(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        with closing(HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()

    def call(self, method: str, path: str, body: Json | bytes | None = None) -> Any:
        encoded = encode(body) if isinstance(body, dict) else body
        status, reply = self.exchange(method, path, encoded)
        if status >= 300:
            raise BenchError(f"{method} {path} gave {status}: {reply[:500]!r}")
        return orjson.loads(reply)

    def post_all(self, path: str, bodies: Iterable[bytes]) -> None:
        with pinned(CLIENT):
            for body in bodies:
                self.call("POST", path, body)
