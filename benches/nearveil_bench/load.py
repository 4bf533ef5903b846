"""Runs the load generator, load.rs, so that every server gets the same client."""

import json
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from .cargo import executable
from .common import CACHE, BenchError
from .cores import CLIENT, on_cores
from .service import HOST

CONNECTIONS = 16


@dataclass(frozen=True)
class Outcome:
    requests: int
    requests_per_second: float
    p50_ms: float
    p99_ms: float


def http_post(path: str, body: bytes) -> bytes:
    headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


class Load:
    """Prebuilt requests. Their file stays in the cache, for profiling by hand."""

    def __init__(
        self, name: str, protocol: Literal["http", "resp"], port: int, requests: Iterable[bytes]
    ) -> None:
        file = CACHE / "requests" / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(b"".join(len(each).to_bytes(4, "little") + each for each in requests))
        self._command = [executable("bench", "load"), file, "--protocol", protocol, "--port", port]

    def run(self, seconds: float, connections: int = CONNECTIONS) -> Outcome:
        return self._outcome(self._start("--seconds", seconds, "--connections", connections))

    def during(self, work: Callable[[], object]) -> Outcome:
        process = self._start("--seconds", 600, "--connections", CONNECTIONS, "--until-eof")
        try:
            work()
        finally:
            outcome = self._outcome(process)
        return outcome

    def _start(self, *options: object) -> subprocess.Popen[bytes]:
        command = on_cores(CLIENT, [*self._command, *options])
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    @staticmethod
    def _outcome(process: subprocess.Popen[bytes]) -> Outcome:
        output, _ = process.communicate()
        if process.returncode:
            raise BenchError("the load generator failed")
        return Outcome(**json.loads(output))
