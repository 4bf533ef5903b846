"""Chroma's server."""

import sys
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..common import Array, BenchError, Json
from ..data.corpus import Corpus
from ..load import Load, http_post
from ..results import Figure, ingest_rate
from ..service import HOST, HttpService, encode
from ..timing import timed

COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"
HEALTH, BATCH = "/api/v2/heartbeat", 5000


class ChromaServer(HttpService):
    def command(self) -> Sequence[object]:
        place = ["--path", self.folder / "data", "--host", HOST, "--port", self.port]
        return [Path(sys.executable).with_name("chroma"), "run", *place]

    def is_ready(self) -> bool:
        return self.exchange("GET", HEALTH)[0] == 200


class Chroma(ChromaServer):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self._corpus = corpus

    def ingest(self) -> Figure:
        graph = {"space": "ip", "max_neighbors": 16, "ef_construction": 100}  # unit vectors
        created = self.call(
            "POST", COLLECTIONS, {"name": "bench", "configuration": {"hnsw": graph}}
        )
        self._path = f"{COLLECTIONS}/{created['id']}"
        ids = list(map(str, range(len(self._corpus.base))))
        vectors = [b64encode(vector.tobytes()).decode() for vector in self._corpus.base]
        batches = [
            encode({"ids": ids[at : at + BATCH], "embeddings": vectors[at : at + BATCH]})
            for at in range(0, len(ids), BATCH)
        ]
        _, seconds = timed(lambda: self.post_all(f"{self._path}/add", batches))
        if (count := self.call("GET", f"{self._path}/count")) != len(ids):
            raise BenchError(f"Chroma stored {count} vectors, not {len(ids)}")
        return ingest_rate(count, seconds, "Chroma")

    def ask(self, query: Array) -> None:
        self.call("POST", f"{self._path}/query", _search(query[None]))

    def find(self, effort: int) -> list[list[int]]:
        self._set_effort(effort)
        reply = self.call("POST", f"{self._path}/query", _search(np.asarray(self._corpus.queries)))
        return [list(map(int, ids)) for ids in reply["ids"]]

    def single_queries(self, effort: int) -> Load:
        self._set_effort(effort)
        bodies = (encode(_search(query[None])) for query in self._corpus.queries)
        requests = (http_post(f"{self._path}/query", body) for body in bodies)
        return Load(f"{self._corpus.name}-chroma", "http", self.port, requests)

    def _set_effort(self, effort: int) -> None:
        """An index that is already loaded keeps its old setting, hence the restart."""
        self.call("PUT", self._path, {"new_configuration": {"hnsw": {"ef_search": effort}}})
        self.stop()
        self.start()
        self.ask(self._corpus.queries[0])


def _search(queries: Array) -> Json:
    return {"query_embeddings": queries, "n_results": 10, "include": ["distances"]}
