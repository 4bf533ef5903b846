"""Ordinary use of every route, on every kind and mode, with a fixed set of ids."""

from collections.abc import Callable
from random import Random

from . import records
from .client import Client, encoded, path_of
from .drill import DrillError
from .records import KINDS, MODES, Json

IDS = 300
COLLECTIONS = [f"{kind}-{mode}" for kind in KINDS for mode in MODES]

Step = Callable[[str], None]


def kind_of(collection: str) -> str:
    return collection.split("-")[0]


class Workload:
    """Each step takes one of `COLLECTIONS`, and raises if a reply is not the one it should be."""

    def __init__(self, client: Client) -> None:
        self.client, self.random = client, Random(1)
        self.stored = {name: {str(number) for number in range(IDS)} for name in COLLECTIONS}
        for name in COLLECTIONS:
            settings = records.settings(*name.split("-"))
            items = [self.item(name, str(number)) for number in range(IDS)]
            client.create(name, settings, items)
            client.create(f"{name}-twin", settings | {"sketch_like": name}, items[:20])
        # With how often each is taken.
        self.steps: dict[Step, float] = {
            self.upsert: 20,
            self.import_lines: 2,
            self.delete: 8,
            self.amend: 4,
            self.query: 40,
            self.read: 8,
            self.scroll: 3,
            self.explain: 2,
            self.describe: 1,
            self.match: 1,
            self.restore: 0.5,
            self.use_key: 1,
            self.purge: 0.2,
        }
        # These use the settings alone, and take far longer.
        self.rare_steps: dict[Step, float] = {self.audit: 0.02, self.tune: 0.01}

    def content(self, collection: str) -> Json:
        return records.content(kind_of(collection), self.random)

    def item(self, collection: str, name: str) -> Json:
        payload = {"year": self.random.randrange(2000, 2030), "tag": records.words(self.random, 1)}
        return {"id": name, "payload": payload} | self.content(collection)

    def some_stored(self, collection: str, count: int) -> list[str]:
        return self.random.sample(sorted(self.stored[collection]), count)

    def filter(self) -> Json:
        return {"field": "year", "gte": self.random.randrange(2000, 2030)}

    def upsert(self, collection: str) -> None:
        names = [str(number) for number in self.random.sample(range(IDS), 10)]
        body: Json = {"items": [self.item(collection, name) for name in names]}
        if collection.endswith("-none") and self.random.random() < 0.5:
            body["unless_similar"] = 0.999
        self.client.post(collection, "/items", body)
        self.stored[collection].update(names)

    def import_lines(self, collection: str) -> None:
        names = [str(number) for number in self.random.sample(range(IDS), 10)]
        lines = b"\n".join(encoded(self.item(collection, name)) for name in names)
        self.client.post(collection, "/import", lines)
        self.stored[collection].update(names)

    def delete(self, collection: str) -> None:
        names = self.some_stored(collection, 3)
        self.client.must("DELETE", path_of(collection, f"/items/{names[0]}"))
        self.client.post(collection, "/delete", {"ids": names[1:]})
        self.stored[collection] -= set(names)

    def amend(self, collection: str) -> None:
        [name] = self.some_stored(collection, 1)
        payload = self.item(collection, name)["payload"]
        self.client.must("PUT", path_of(collection, f"/items/{name}/payload"), payload)

    def query(self, collection: str) -> None:
        options: list[Json] = [{}, {"threshold": 0.6}, {"exact": True}, {"filter": self.filter()}]
        query = self.content(collection) | self.random.choice(options)
        self.client.post(collection, "/query", query)
        batch = [{"id": name, "with_payload": True} for name in self.some_stored(collection, 3)]
        self.client.post(collection, "/query/batch", {"queries": batch})

    def read(self, collection: str) -> None:
        names = self.some_stored(collection, 10)
        self.client.get(path_of(collection, f"/items/{names[0]}"))
        self.client.post(collection, "/get", {"ids": names})
        self.client.post(collection, "/scroll", {"limit": 10, "filter": self.filter()})

    def scroll(self, collection: str, copy: str | None = None) -> None:
        found = [item["id"] for item in self.client.scroll(copy or collection)]
        if sorted(found) != sorted(self.stored[collection]):
            raise DrillError(f"{copy or collection} does not hold the ids that it was given")

    def explain(self, collection: str) -> None:
        sides = {"a": self.content(collection), "b": self.content(collection)}
        self.client.post(collection, "/explain", sides)

    def describe(self, collection: str) -> None:
        server = ["/healthz", "/readyz", "/metrics", "/v1/info", "/v1/collections", "/v1/jobs"]
        for path in [*server, path_of(collection), path_of(collection, "/leakage")]:
            self.client.must("GET", path)

    def finish(self, job: Json) -> None:
        if (job := self.client.ended(job))["state"] != "done":
            raise DrillError(f"a job of kind {job['kind']} failed: {job['error']}")
        self.client.must("GET", f"/v1/jobs/{job['id']}/rows")
        self.client.must("DELETE", f"/v1/jobs/{job['id']}")

    def match(self, collection: str) -> None:
        self.finish(self.client.post(collection, "/dedup", {"threshold": 0.8}))
        link = {"with": f"{collection}-twin", "threshold": 0.8}
        self.finish(self.client.post(collection, "/link", link))
        self.finish(self.client.post(collection, "/cluster", {"clusters": 4}))

    def sample(self, collection: str) -> list[Json]:
        """Each record twice, as unrelated ones leave no recall to measure."""
        return 2 * [self.content(collection) | {"label": number % 2} for number in range(100)]

    def audit(self, collection: str) -> None:
        settings = records.settings(*collection.split("-"))
        body = {"collection": settings, "items": self.sample(collection), "publish_to": collection}
        self.finish(self.client.must("POST", "/v1/leakage/audit", body).json())

    def tune(self, collection: str) -> None:
        settings = records.settings(kind_of(collection), "noise")
        body = {"collection": settings, "items": self.sample(collection), "min_recall": 0.3}
        self.finish(self.client.must("POST", "/v1/leakage/tune", body).json())

    def restore(self, collection: str) -> None:
        snapshot = self.client.must("GET", path_of(collection, "/snapshot")).body
        # A new name each time would show anything that is kept by name.
        copy = f"copy-{self.random.getrandbits(64)}"
        self.client.must("PUT", path_of(copy, "/snapshot"), snapshot)
        self.scroll(collection, copy)
        self.client.must("DELETE", path_of(copy))
        self.client.create(
            copy, records.settings(*collection.split("-")), [self.item(collection, "0")]
        )
        self.client.must("DELETE", path_of(copy))

    def use_key(self, collection: str) -> None:
        grant = {"scopes": ["query"], "collections": [collection], "rate_limit": 100}
        key = self.client.must("POST", "/v1/keys", grant).json()
        holder = type(self.client)(self.client.port, key["secret"])
        holder.post(collection, "/query", self.content(collection))
        self.client.get("/v1/keys")
        self.client.must("DELETE", f"/v1/keys/{key['id']}")

    def purge(self, collection: str) -> None:
        self.client.post(collection, "/purge")
