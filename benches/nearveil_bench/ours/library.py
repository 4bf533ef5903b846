"""The library with an in-memory engine, in the process that library.rs runs."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from typing import IO, Any

import orjson

from ..cargo import executable
from ..common import BenchError, Json
from ..cores import MEASURED, on_cores
from ..data import real
from ..data.corpus import Corpus
from ..results import ingest_rate
from ..service import encode
from ..timing import TIMING_SECONDS
from .index import Index, environment


class Library(Index):
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies = requests, replies
        built = self._reply()
        self.ingest = ingest_rate(built["records"], built["ingest_seconds"])
        self.simd: str = built["simd"]

    def find(self, **options: object) -> list[list[int]]:
        return list(self._ask(options)["rows"])

    def speed(self, **options: object) -> float:
        return float(self._ask(options | {"seconds": TIMING_SECONDS})["queries_per_second"])

    def sketching_speed(self, side: str) -> float:
        """Records a second that the `client` or the `server` applies the mode to."""
        return self.speed(sketched_by=side)

    def link(self, threshold: float) -> tuple[list[tuple[int, int]], float]:
        """The rows of records and of queries that pair up, and the seconds to sketch and link."""
        reply = self._ask({"link": threshold})
        return [(left, right) for left, right in reply["links"]], reply["seconds"]

    def _ask(self, request: Json) -> Any:
        self._requests.write(encode(request) + b"\n")
        self._requests.flush()
        return self._reply()

    def _reply(self) -> Any:
        if not (line := self._replies.readline()):
            raise BenchError("the library benchmark failed")
        return orjson.loads(line)


@contextmanager
def embed(
    corpus: Corpus, payloads: list[Json] | None = None, simd: str | None = None
) -> Iterator[Library]:
    """The library holding a real data set, which it reads from the data set's files."""
    command = [
        executable("bench", "library"),
        real.folder(corpus.name),
        encode(corpus.settings).decode(),
    ]
    with NamedTemporaryFile() as file:
        if payloads:
            file.writelines(encode(payload) + b"\n" for payload in payloads)
            file.flush()
            command += ["--payloads", file.name]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            on_cores(MEASURED, command), env=environment(simd), stdin=pipe, stdout=pipe
        ) as process:
            assert process.stdin and process.stdout
            yield Library(process.stdin, process.stdout)
