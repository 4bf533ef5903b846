"""The same vector operations on Chroma's server, for those that it has."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle, islice

import orjson

from ..common import Json
from ..cores import ALL
from ..peers.chroma_server import BATCH, COLLECTIONS, HEALTH, ChromaServer
from ..service import PATIENCE_SECONDS, encode
from . import records
from .client import Client
from .meter import Meter, Timing
from .requests import MANY
from .yardsticks import NOTHING

LABEL, OURS = "chroma", "vector-encrypted"
TENTH, WHOLE = {"year": 2020}, ["embeddings", "metadatas"]


def _columns(items: Iterable[Json]) -> Json:
    rows = [(item["id"], item["vector"], item["payload"]) for item in items]
    return dict(zip(["ids", *WHOLE], zip(*rows, strict=True), strict=True))


def _batches(count: int) -> Iterator[bytes]:
    with records.file("vector", count).open("rb") as lines:
        while batch := list(islice(lines, BATCH)):
            yield encode(_columns(map(orjson.loads, batch)))


class _Run:
    def __init__(self, server: ChromaServer, count: int, timeout: float) -> None:
        self.server, self.count = server, count
        self.client = Client(server.port, {"Content-Type": "application/json"}, HEALTH)
        self.meter = Meter(LABEL, self.client, count, timeout)
        settings = {"configuration": {"hnsw": {"space": "cosine"}}}
        spares = [settings | {"name": f"spare-{at}"} for at in range(3)]
        self._time("create", "POST", COLLECTIONS, spares)
        created = server.call("POST", COLLECTIONS, settings | {"name": "main"})
        self.path = f"{COLLECTIONS}/{created['id']}"

    def _time(self, operation: str, method: str, path: str, bodies: Iterable[Json]) -> None:
        runs = (partial(self.client.send, method, path, encode(body)) for body in bodies)
        self.meter.time(operation, runs, NOTHING)

    def _post(self, operation: str, route: str, bodies: Iterable[Json]) -> None:
        self._time(operation, "POST", f"{self.path}/{route}", bodies)

    def _spread(self, count: int) -> list[str]:
        return [str(row * self.count // count) for row in range(count)]

    def load(self) -> None:
        batches, timeout = list(_batches(self.count)), self.meter.timeout

        def add_all() -> bool:
            return all(self.client.send("POST", f"{self.path}/add", each) for each in batches)

        self.meter.timeout = PATIENCE_SECONDS  # it takes minutes, and the rest needs it
        self.meter.time("import", add_all, NOTHING)
        self.meter.timeout = timeout

    def reads(self) -> None:
        def got(selection: Json) -> Json:
            return selection | {"include": WHOLE}

        ids = self._spread(records.BLOCK)
        self._post("get one", "get", cycle(got({"ids": [each]}) for each in ids))
        self._post(f"get {MANY}", "get", cycle(got({"ids": ids[at::10]}) for at in range(10)))
        self._post(f"scroll {MANY}", "get", cycle([got({"limit": MANY})]))
        self._post(f"scroll {MANY}, filtered", "get", cycle([got({"limit": MANY, "where": TENTH})]))

    def queries(self) -> None:
        vectors = [each["vector"] for each in records.stored("vector")]

        def asking(size: int, **options: object) -> Iterator[Json]:
            options |= {"n_results": 10, "include": ["distances"]}
            starts = cycle(range(0, len(vectors), size))
            return ({"query_embeddings": vectors[at : at + size]} | options for at in starts)

        self._post("query, top 10", "query", asking(1))
        self._post("query, filtered", "query", asking(1, where=TENTH))
        self._post("batch of 20", "query", asking(20))

    def writes(self) -> None:
        unseen, ids = records.unseen("vector"), self._spread(15)
        self._post("upsert one", "upsert", [_columns(islice(unseen, 1)) for _ in range(15)])
        added = [_columns(islice(unseen, MANY)) for _ in range(3)]
        self._post(f"upsert {MANY}", "upsert", added)
        payloads = [{"ids": [each], "metadatas": [records.payload(0)]} for each in ids]
        self._post("set payload", "update", payloads)
        self._post("delete one", "delete", [{"ids": [each]} for each in ids[1:]])
        self._post(f"delete {MANY}", "delete", [{"ids": each["ids"]} for each in added])
        shelves = [{"where": {"shelf": shelf}} for shelf in range(501, 506)]
        self._post("delete 0.1% by filter", "delete", shelves)

    def upkeep(self) -> None:
        self.client.close()
        self.server.stop()
        query = {"query_embeddings": [records.stored("vector")[0]["vector"]], "n_results": 1}

        def start() -> object:
            self.server.start()
            return self.client.send("POST", f"{self.path}/query", encode(query))  # loads the index

        self.meter.time("restart", start, NOTHING)
        self.meter.time("drop", partial(self.client.send, "DELETE", f"{COLLECTIONS}/main"), NOTHING)
        self.client.close()


def measure(count: int, timeout: float) -> list[Timing]:
    with ChromaServer(ALL) as server:
        run = _Run(server, count, timeout)
        for step in run.load, run.reads, run.queries, run.writes, run.upkeep:
            step()
        return list(run.meter.timings.values())
