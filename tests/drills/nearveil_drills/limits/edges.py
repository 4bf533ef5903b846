"""One step past each limit that `/v1/info` lists."""

import resource
import select
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from random import Random
from typing import Any

from .. import comparison, records
from ..client import Client, Reply, encoded, path_of
from ..drill import Drill, wait_until
from ..records import Json, settings

INVALID = "422 invalid"
QUICK_SECONDS = 5
# Each sketch takes 512 KiB.
LARGE_SKETCHES, SKETCH_BYTES = settings("set", "noise", typical_size=16_384), 512 << 10


def payload(size: int) -> Json:
    return {"p": "x" * (size - len('{"p":""}'))}


class Edges:
    def __init__(self, drill: Drill, client: Client) -> None:
        self.drill, self.client = drill, client
        self.limits: dict[str, Any] = client.get("/v1/info")["limits"]
        self.tried: set[str] = set()
        client.create("many", settings("vector"), records.items("vector", 10_000, Random(1)))
        large = {"id": "0", "set": ["a"], "payload": payload(self.limits["payload_bytes"])}
        client.create("one", settings("set"), [large])
        client.create("noisy", LARGE_SKETCHES)

    def past(self, limit: str) -> int:
        return int(self.limits[limit]) + 1

    def expect(self, limit: str, holds: bool, what: str) -> None:
        self.tried.add(limit)
        self.drill.expect(holds, f"{limit}: {what}")

    def refused(self, limit: str, reply: Reply, outcome: str = INVALID) -> None:
        detail = reply.json()["detail"][:70] if reply.status >= 400 else ""
        what = f"{reply.outcome} in {1000 * reply.seconds:,.1f} ms ({detail})"
        self.expect(limit, reply.outcome == outcome and reply.seconds < QUICK_SECONDS, what)

    def post(self, collection: str, rest: str, body: Any) -> Reply:
        return self.client.send("POST", path_of(collection, rest), body, discard=True)

    def invalid_requests(self) -> Iterator[tuple[str, str, str, Any]]:
        past, item, query = self.past, {"id": "1", "set": ["a"]}, {"id": "0"}
        yield "batch", "one", "/items", {"items": [item] * past("batch")}
        yield "batch", "one", "/get", {"ids": ["0"] * past("batch")}
        yield "batch", "one", "/delete", {"ids": ["1"] * past("batch")}
        yield "batch", "one", "/query/batch", {"queries": [query] * past("batch")}
        yield "batch", "one", "/scroll", {"limit": past("batch")}
        yield "k", "many", "/query", query | {"k": past("k")}
        vector = [self.limits["coordinate"] * 1.000001] * records.DIM
        yield "coordinate", "many", "/items", {"items": [{"id": "0", "vector": vector}]}
        yield "id_bytes", "one", "/items", {"items": [item | {"id": "x" * past("id_bytes")}]}
        too_large = {"payload": payload(past("payload_bytes"))}
        yield "payload_bytes", "one", "/items", {"items": [item | too_large]}
        count = self.limits["sketch_bytes_per_write"] // SKETCH_BYTES + 1
        items = records.items("set", count, Random(1))
        yield "sketch_bytes_per_write", "noisy", "/items", {"items": items}
        yield "explain_bytes", "bystander", "/explain", {"a": {"text": "x" * past("explain_bytes")}}

        condition = {"field": "a", "eq": ""}
        deep: Json = condition
        for _ in range(self.limits["filter_depth"]):
            deep = {"not": deep}
        fields = [condition | {"field": f"f{it}"} for it in range(past("filter_fields"))]
        filters = {
            "batch": {"field": "a", "in": list(range(past("batch")))},
            "filter_bytes": condition
            | {"eq": "x" * (past("filter_bytes") - len(encoded(condition)))},
            "filter_depth": deep,
            "filter_conditions": {"all": [condition] * past("filter_conditions")},
            "filter_fields": {"all": fields},
        }
        for limit, too_much in filters.items():
            yield limit, "many", "/query", query | {"filter": too_much}

    def requests(self) -> None:
        limits, send = self.limits, self.client.send
        body = b"{}".ljust(self.past("body_bytes"))
        self.refused("body_bytes", self.post("one", "/scroll", body), "413 body_too_large")
        for limit, collection, rest, body in self.invalid_requests():
            self.refused(limit, self.post(collection, rest, body))
        for limit in ("dim", "tables", "hashes"):
            too_much = settings("vector", buckets="hyperplane") | {limit: self.past(limit)}
            self.refused(limit, send("PUT", path_of("new"), too_much))
        sample = records.items("set", limits["sample_bytes"] // SKETCH_BYTES + 1, Random(1))
        audit = {"collection": LARGE_SKETCHES, "items": sample}
        self.refused("sample_bytes", send("POST", "/v1/leakage/audit", audit))

    def replies(self) -> None:
        limits, too_large = self.limits, "422 reply_too_large"
        full = {"vector": [1] * records.DIM, "k": limits["k"], "exact": True}
        queries = [full] * (limits["hits_per_reply"] // limits["k"]) + [full | {"k": 1}]
        reply = self.post("many", "/query/batch", {"queries": queries})
        self.refused("hits_per_reply", reply, too_large)
        ids = ["0"] * (limits["reply_bytes"] // limits["payload_bytes"] + 1)
        self.refused("reply_bytes", self.post("one", "/get", {"ids": ids}), too_large)
        elements = list(range(self.past("explain_elements")))
        side = self.client.post("one", "/explain", {"a": {"set": elements}})["a"]
        shown = len(side["elements"])
        is_cut = shown == limits["explain_elements"] and side["count"] == len(elements)
        self.expect("explain_elements", is_cut, f"{shown:,} of {side['count']:,} are shown")

    def comparisons(self) -> None:
        comparison.prepare(self.client)
        offer, bins = comparison.offer(), self.limits["comparison_bins"]
        by_universe = {"measure": "russell_rao", "bins": None, "seed_commitment": None}
        offers = {
            "compared_items": comparison.offer(self.past("compared_items")),
            "comparison_bins": offer | {"bins": bins + 1},
            "universe": offer | by_universe | {"universe_size": self.past("universe")},
            "answer_ciphertexts": comparison.offer(self.limits["answer_ciphertexts"] // bins)
            | {"bins": bins},
        }
        for limit, too_much in offers.items():
            self.refused(limit, self.post(comparison.COLLECTION, "/compare", too_much))
        for _ in range(self.limits["comparison_sessions"]):
            self.client.post(comparison.COLLECTION, "/compare", offer)
        reply = self.post(comparison.COLLECTION, "/compare", offer)
        self.refused("comparison_sessions", reply, "429 too_many_sessions")

    def jobs(self) -> None:
        client, limits = self.client, self.limits
        copies = int(limits["link_pairs"] ** 0.5) + 1
        items = [{"id": number, "vector": [1] * records.DIM} for number in range(copies)]
        for name in ("left", "right"):
            client.create(name, settings("vector"), items)
        started = time.monotonic()
        job = client.ended(client.post("left", "/link", {"with": "right", "threshold": 0.5}))
        what = f"{job['state']} in {time.monotonic() - started:.1f} s ({job.get('error')})"
        self.expect("link_pairs", str(limits["link_pairs"]) in str(job.get("error")), what)

        for _ in range(limits["live_jobs"]):
            client.post("many", "/cluster", {"clusters": 2})
        self.refused("live_jobs", self.post("one", "/dedup", {}), "429 too_many_jobs")
        client.cancel_jobs()
        client.post("many", "/items", {"items": [{"id": "extra", "vector": [1] * records.DIM}]})
        self.refused("cluster_items", self.post("many", "/cluster", {"clusters": 2}))

        wait_until(lambda: self.post("bystander", "/dedup", {}).is_ok, "room for a job")
        for _ in range(self.past("kept_jobs") - len(client.get("/v1/jobs")["jobs"])):
            client.ended(client.post("bystander", "/dedup", {}))
        self.refused("kept_jobs", client.send("GET", f"/v1/jobs/{job['id']}"), "404 job_not_found")

    def waiting_requests(self) -> None:
        """A few more than the limit are taken, as some are running and not waiting."""
        slow = encoded({"queries": [{"id": "0", "exact": True, "k": 1}] * 1000})
        with ExitStack() as stack:
            waiting, started = {}, time.monotonic()
            while time.monotonic() - started < QUICK_SECONDS:
                connection = stack.enter_context(closing(self.client.connection()))
                connection.request(
                    "POST", path_of("many", "/query/batch"), slow, self.client.headers
                )
                waiting[connection.sock] = connection, time.monotonic()
                poll = select.poll()
                for socket in waiting:
                    poll.register(socket, select.POLLIN)
                ready = {descriptor for descriptor, _ in poll.poll(0)}
                for socket in [it for it in waiting if it.fileno() in ready]:
                    connection, sent = waiting.pop(socket)
                    response = connection.getresponse()
                    reply = Reply(response.status, response.read(), time.monotonic() - sent)
                    if not reply.is_ok:
                        self.refused("waiting_requests", reply, "503 overloaded")
                        return

    def connections(self) -> None:
        limit, client = self.limits["connections"], self.client
        with ExitStack() as stack:
            for _ in range(limit):
                connection = stack.enter_context(closing(client.connection()))
                connection.request("GET", "/healthz")
                connection.getresponse().read()
            reply = client.send("GET", "/healthz")
        what = f"after {limit:,}, {reply.outcome} in {1000 * reply.seconds:.1f} ms"
        self.expect("connections", reply.status == 0 and reply.seconds < QUICK_SECONDS, what)
        wait_until(lambda: client.send("GET", "/healthz").is_ok, "room for a connection")

    def counts(self) -> None:
        client, grant = self.client, {"scopes": ["read"]}
        for _ in range(self.limits["api_keys"]):
            client.must("POST", "/v1/keys", grant)
        self.refused("api_keys", client.send("POST", "/v1/keys", grant))
        for number in range(
            len(client.get("/v1/collections")["collections"]), self.limits["collections"]
        ):
            client.create(f"c{number}", settings("set"))
        reply = client.send("PUT", path_of("new"), settings("set"))
        self.refused("collections", reply, "422 too_many_collections")


def try_all(drill: Drill, client: Client, cap_bytes: int) -> None:
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    edges = Edges(drill, client)
    # The other parts of the drill try this one.
    known = edges.limits["memory_bytes"]
    edges.expect("memory_bytes", known == cap_bytes, f"the server takes the cap to be {known:,}")
    for part in (
        edges.connections,
        edges.requests,
        edges.replies,
        edges.waiting_requests,
        edges.comparisons,
        edges.jobs,
        edges.counts,
    ):
        with drill.part():
            part()
    untried = sorted(set(edges.limits) - edges.tried)
    drill.expect(not untried, f"{len(edges.tried)} limits were reached; not reached: {untried}")
