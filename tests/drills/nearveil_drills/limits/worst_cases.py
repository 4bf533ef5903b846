"""Requests within the limits that take the most memory, sent alone and then many at once."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from .. import records
from ..client import Client, Reply, encoded, path_of
from ..drill import MIB, Drill, listed
from ..records import settings
from .edges import INVALID, payload
from .filling import BUSY, FULL

AT_ONCE = 20
BODY_BYTES = 64 * MIB
# Alone on an idle server, a request must not be told to try again: that would never help.
REFUSALS = {1: [FULL], AT_ONCE: [FULL, BUSY, "429 too_many_jobs"]}
CHARACTERS = {"unit": "char", "size": 5}


@dataclass
class Request:
    path: str
    body: bytes
    outcome: str = "200"


# It makes what its request needs.
Case = Callable[[Client], Request]


def repeated(size: int, start: bytes, unit: bytes, end: bytes) -> bytes:
    return start + unit * ((size - len(start) - len(end)) // len(unit)) + end


def tiny_integers(size: int) -> bytes:
    return repeated(size, b'"set":[', b"1,2,3,4,5,6,7,8,9,", b"0]")


def letters(size: int) -> bytes:
    """Random, so that few shingles repeat."""
    alphabet = (b"abcdefghijklmnopqrstuvwxyz" * 10)[:256]
    return b'"text":"%b"' % Random(1).randbytes(size - 9).translate(alphabet)


def one_letter_words(size: int) -> bytes:
    text = bytearray(letters(size))
    text[9:-1:2] = b" " * len(text[9:-1:2])
    return bytes(text)


def vector(size: int) -> bytes:
    return b'"vector":[%b1]' % (b"1," * 8191)


def nested_payload(size: int) -> bytes:
    return repeated(size, b'"set":[1],"payload":{"p":[', b"[" * 100 + b"]" * 100 + b",", b"1]}")


def payload_of_integers(size: int) -> bytes:
    return repeated(size, b'"set":[1],"payload":{"p":[', b"1,", b"1]}")


def insert(collection: Any, content: Callable[[int], bytes], count: int, size: int) -> Case:
    """A body of about `size` bytes, in `count` items."""

    def case(client: Client) -> Request:
        client.create("target", collection)
        fields = content(size // count - 32)
        items = b",".join(b'{"id":%d,%b}' % (number, fields) for number in range(count))
        return Request(path_of("target", "/items"), b'{"items":[%b]}' % items)

    return case


def query(collection: Any, content: Callable[[int], bytes], size: int) -> Case:
    def case(client: Client) -> Request:
        client.create("target", collection, records.items(collection["kind"], 100, Random(1)))
        return Request(path_of("target", "/query"), b"{%b}" % content(size - 2))

    return case


def bottomless_payloads(client: Client) -> Request:
    depth = MIB // 2 - 32
    item = b'{"id":1,"text":"a","payload":{"p":%b%b}}' % (b"[" * depth, b"]" * depth)
    body = b'{"items":[%b]}' % b",".join([item] * (BODY_BYTES // MIB))
    return Request(path_of("bystander", "/items"), body, INVALID)


def nested_filter(client: Client) -> Request:
    depth = BODY_BYTES // 8 - 4
    body = b'{"filter":%b{}%b}' % (b'{"not":' * depth, b"}" * depth)
    return Request(path_of("bystander", "/scroll"), body, INVALID)


def read_payloads(rest: str, body: Any, client: Client) -> Request:
    client.create("target", settings("set", "encrypted"))
    for first in range(0, 250, 10):
        items = [{"id": it, "set": [1], "payload": payload(MIB)} for it in range(first, first + 10)]
        client.post("target", "/items", {"items": items})
    return Request(path_of("target", rest), encoded(body))


def million_hits(id_bytes: int, client: Client) -> Request:
    items = records.items("vector", 10_000, Random(1))
    items = [item | {"id": item["id"].rjust(id_bytes, "x")} for item in items]
    client.create("target", settings("vector"), items)
    queries = [{"vector": item["vector"], "k": 10_000, "exact": True} for item in items[:100]]
    return Request(path_of("target", "/query/batch"), encoded({"queries": queries}))


def audit(collection: Any, content: Callable[[Random], Any], count: int, _: Client) -> Request:
    random = Random(1)
    body = {"collection": collection, "items": [content(random) for _ in range(count)]}
    return Request("/v1/leakage/audit", encoded(body), "202")


def clustering(client: Client) -> Request:
    client.create("target", settings("vector"), records.items("vector", 10_000, Random(1)))
    return Request(path_of("target", "/cluster"), encoded({"clusters": 8}), "202")


def many_collections(client: Client) -> Request:
    for number in range(999):
        kind = records.KINDS[number % len(records.KINDS)]
        client.create(f"c{number}", settings(kind, "encrypted"), records.items(kind, 10, Random(1)))
    items = records.items("text", 10_000, Random(1))
    return Request(
        path_of("bystander", "/query/batch"),
        encoded({"queries": [{"text": it["text"]} for it in items]}),
    )


def bodies(size: int) -> dict[str, Case]:
    sets, words = settings("set", "encrypted"), settings("text", "encrypted")
    characters = words | {"shingle": CHARACTERS}
    cases = {
        "tiny integers in one set": insert(sets, tiny_integers, 1, size),
        "one-letter words in one text": insert(words, one_letter_words, 1, size),
        "one-letter words in a query": query(words, one_letter_words, size),
        "character shingles in one text": insert(characters, letters, 1, size),
        "character shingles in 10,000 texts": insert(characters, letters, 10_000, size),
        "JSON vectors": insert(settings("vector", dim=8192), vector, size // 16_420, size),
        "payloads nested 100 deep": insert(sets, nested_payload, size // MIB, size),
        "payloads of tiny integers": insert(sets, payload_of_integers, size // MIB, size),
    }
    return {f"{size // MIB} MiB of {title}": case for title, case in cases.items()}


# The largest bodies are mostly refused on sight. Those that are let in are the greater risk.
CASES: dict[str, Case] = {
    **bodies(BODY_BYTES),
    **bodies(12 * MIB),
    "one payload nested 100 deep": insert(settings("set"), nested_payload, 1, MIB),
    "64 MiB of payloads nested 500,000 deep": bottomless_payloads,
    "64 MiB of nested filters": nested_filter,
    "250 payloads of 1 MiB, by get": partial(read_payloads, "/get", {"ids": list(range(250))}),
    "250 payloads of 1 MiB, by scroll": partial(read_payloads, "/scroll", {"limit": 250}),
    "250 payloads of 1 MiB, by query": partial(
        read_payloads, "/query", {"set": [1], "k": 250, "with_payload": True}
    ),
    "1,000,000 hits with ids of 512 bytes": partial(million_hits, 512),
    "1,000,000 hits with ids of 64 bytes": partial(million_hits, 64),
    "an audit of 10,000 vectors of 1,024 coordinates": partial(
        audit, settings("vector", "noise", dim=1024), partial(records.vector_b64, dim=1024), 10_000
    ),
    "an audit of 10,000 texts of 800 words": partial(
        audit, settings("text", "noise"), lambda it: {"text": records.words(it, 800)}, 10_000
    ),
    "a clustering of 10,000 items": clustering,
    "1,000 collections with items, and 10,000 queries": many_collections,
}


def let_jobs_run(drill: Drill, client: Client, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while client.running_jobs() and time.monotonic() < deadline:
        time.sleep(0.5)
    client.cancel_jobs()
    jobs = client.get("/v1/jobs")["jobs"]
    errors = {job["error"] for job in jobs if job["state"] == "failed"}
    what = f"jobs so far: {listed(Counter(job['state'] for job in jobs))} {' '.join(errors)}"
    drill.expect(all("memory" in error for error in errors), what)


def try_one(drill: Drill, client: Client, case: Case, job_seconds: float) -> None:
    request = case(client)

    def send(_: int) -> Reply:
        return client.send("POST", request.path, request.body, discard=True)

    for count, refusals in REFUSALS.items():
        with ThreadPoolExecutor(count) as pool:
            replies = list(pool.map(send, range(count)))
        what = f"{count} at once, in {max(reply.seconds for reply in replies):.1f} s"
        drill.expect_only(what, (it.outcome for it in replies), request.outcome, *refusals)
        if request.outcome == "202":
            let_jobs_run(drill, client, job_seconds)
