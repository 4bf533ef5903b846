"""The release binary, used over HTTP."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson

from ..cargo import executable
from ..common import BenchError, Json
from ..cores import CLIENT, MEASURED, Cores, pinned
from ..data.corpus import Corpus
from ..load import Load, http_post
from ..results import Figure, ingest_rate
from ..service import HOST, HttpService, encode, wait_until
from ..timing import timed
from .index import Index, environment

WRITE_BATCH, WRITE_BYTES = 2000, 16 << 20
QUERY_BATCH, BATCH_CONNECTIONS, BATCH_SECONDS = 100, 4, 0.5


class Nearveil(HttpService):
    def __init__(self, cores: Cores = MEASURED) -> None:
        super().__init__(cores)
        self._binary = executable("bin", "nearveil")
        subprocess.run(
            [self._binary, "keygen", self.folder / "key"], check=True, capture_output=True
        )

    def command(self) -> Sequence[object]:
        files = ["--data-dir", self.folder / "data", "--key-file", self.folder / "key"]
        return [self._binary, "serve", "--listen", f"{HOST}:{self.port}", *files]

    def environment(self) -> dict[str, str]:
        return environment()

    def is_ready(self) -> bool:
        return self.exchange("GET", "/readyz")[0] == 200

    def job(self, route: str, body: Json) -> tuple[Json, float]:
        """A finished job, and the seconds from its request until it was done."""

        def run() -> Json:
            path = f"/v1/jobs/{self.call('POST', route, body)['id']}"
            wait_until(lambda: self.call("GET", path)["state"] != "running", "a job")
            return dict(self.call("GET", path))

        with pinned(CLIENT):
            job, seconds = timed(run)
        if job["state"] != "done":
            raise BenchError(f"the job failed: {job.get('error')}")
        return job, seconds

    def rows(self, job: Json) -> list[Json]:
        status, lines = self.exchange("GET", f"/v1/jobs/{job['id']}/rows")
        if status != 200:
            raise BenchError(f"a job's rows gave {status}: {lines[:500]!r}")
        return list(map(orjson.loads, lines.splitlines()))


class Collection(Index):
    """It starts empty."""

    def __init__(self, server: Nearveil, corpus: Corpus, name: str = "bench") -> None:
        self.server, self.corpus, self.name = server, corpus, name
        self.path = f"/v1/collections/{name}"
        server.call("PUT", self.path, corpus.settings)

    def batches(self, payloads: list[Json] | None = None) -> list[bytes]:
        """Request bodies for all the records, made ahead so that the client is not timed."""
        groups: list[bytes] = []
        items: list[bytes] = []
        size = 0
        for row, record in enumerate(self.corpus.base):
            payload = {"payload": payloads[row]} if payloads and payloads[row] else {}
            items.append(encode({"id": row} | self.corpus.content(record) | payload))
            size += len(items[-1])
            if len(items) == WRITE_BATCH or size > WRITE_BYTES or row + 1 == len(self.corpus.base):
                groups.append(b'{"items":[%b]}' % b",".join(items))
                items, size = [], 0
        return groups

    def write(self, batches: Sequence[bytes]) -> None:
        self.server.post_all(f"{self.path}/items", batches)

    def ingest(self, payloads: list[Json] | None = None, stages: int = 1) -> Figure:
        """Writes every record, letting the index become ready after each stage."""
        batches = self.batches(payloads)
        step = -(-len(batches) // stages)

        def write_all() -> None:
            for start in range(0, len(batches), step):
                self.write(batches[start : start + step])
                self.wait_until_ready()

        _, seconds = timed(write_all)
        if (count := self.server.call("GET", self.path)["count"]) != len(self.corpus.base):
            raise BenchError(f"{count} records are stored, not {len(self.corpus.base)}")
        return ingest_rate(count, seconds)

    def job(self, kind: str, body: Json) -> tuple[Json, float]:
        return self.server.job(f"{self.path}/{kind}", body)

    def delete(self, rows: list[int]) -> None:
        parts = (rows[at : at + WRITE_BATCH] for at in range(0, len(rows), WRITE_BATCH))
        self.server.post_all(f"{self.path}/delete", (encode({"ids": part}) for part in parts))

    def is_ready(self) -> bool:
        return bool(self.server.call("GET", self.path)["index"]["state"] == "ready")

    def wait_until_ready(self) -> None:
        wait_until(self.is_ready, "the index to be ready")

    def ask(self, record: Any) -> None:
        self.server.call("POST", f"{self.path}/query", self.corpus.content(record))

    def find(self, **options: object) -> list[list[int]]:
        replies = [
            self.server.call("POST", f"{self.path}/query/batch", b) for b in self._asks(options)
        ]
        results = [result for reply in replies for result in reply["results"]]
        return [[int(hit["id"]) for hit in result["hits"]] for result in results]

    def speed(self, **options: object) -> float:
        """In batches, on a few connections, so that the server never waits for its client."""
        requests = [http_post(f"{self.path}/query/batch", body) for body in self._asks(options)]
        load = Load(f"{self.corpus.name}-batch", "http", self.server.port, requests)
        rate = load.run(BATCH_SECONDS, BATCH_CONNECTIONS).requests_per_second
        return rate * len(self.corpus.queries) / len(requests)

    def single_queries(self, *, floats: bool = False, **options: object) -> Load:
        contents = (
            {"vector": q} if floats else self.corpus.content(q) for q in self.corpus.queries
        )
        requests = (http_post(f"{self.path}/query", encode(each | options)) for each in contents)
        name = f"{self.corpus.name}-{'floats' if floats else 'single'}"
        return Load(name, "http", self.server.port, requests)

    def _asks(self, options: Json) -> list[bytes]:
        queries = [self.corpus.content(query) | options for query in self.corpus.queries]
        starts = range(0, len(queries), QUERY_BATCH)
        return [encode({"queries": queries[at : at + QUERY_BATCH]}) for at in starts]


@contextmanager
def serve(corpus: Corpus, cores: Cores = MEASURED) -> Iterator[Collection]:
    """A fresh server with an empty collection for the corpus."""
    with Nearveil(cores) as server:
        yield Collection(server, corpus)
