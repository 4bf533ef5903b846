"""Offers ten times the measured capacity for five minutes, whatever the server answers."""

import asyncio
import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random
from statistics import median

from . import records
from .client import HOST, Client, encoded, path_of
from .drill import Drill, listed
from .server import Server, serving

SECONDS = 300
FACTOR = 10
ITEMS, DIM = 50_000, 128
# Batches are made heavy enough for this, so that offering ten times as many costs little.
BATCHES_A_SECOND = 30
WRITE_EVERY = 20
PATIENCE_SECONDS = 30
SHED = "503 with Retry-After"

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def request(client: Client, method: str, path: str, body: bytes = b"") -> bytes:
    head = f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {client.key}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Stream:
    """Requests of one sort, and what became of them."""

    port: int
    keeps_alive: bool = True
    outcomes: Counter[str] = field(default_factory=Counter)
    latencies: dict[str, list[float]] = field(default_factory=dict)
    # With when each was last used, newest last.
    idle: list[tuple[float, Connection]] = field(default_factory=list)

    async def send(self, raw: bytes) -> None:
        started = time.monotonic()
        try:
            outcome = await asyncio.wait_for(self.exchange(raw), PATIENCE_SECONDS)
        except (OSError, EOFError) as error:
            outcome = f"no reply ({type(error).__name__})"
        self.outcomes[outcome] += 1
        self.latencies.setdefault(outcome, []).append(time.monotonic() - started)

    async def exchange(self, raw: bytes) -> str:
        # The server may be about to close one that has been idle for long.
        self.close(idle_seconds=10)
        reader, writer = (
            self.idle.pop()[1] if self.idle else await asyncio.open_connection(HOST, self.port)
        )
        writer.write(raw)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        if self.keeps_alive:
            self.idle.append((time.monotonic(), (reader, writer)))
        else:
            writer.close()
        status = head.split()[1].decode()
        return SHED if status == "503" and b"\r\nretry-after:" in head else status

    def close(self, idle_seconds: float = 0) -> None:
        while self.idle and time.monotonic() - self.idle[0][0] >= idle_seconds:
            self.idle.pop(0)[1][1].close()

    async def offer(self, requests: list[bytes], rate: float, seconds: float) -> float:
        """Sends by the clock. Returns the rate that it achieved, once all are answered."""
        started, count = time.monotonic(), int(rate * seconds)
        async with asyncio.TaskGroup() as group:
            for number, raw in zip(range(count), itertools.cycle(requests)):
                await asyncio.sleep(started + (number + 1) / rate - time.monotonic())
                group.create_task(self.send(raw))
            achieved = count / (time.monotonic() - started)
        self.close()
        return achieved

    def latency(self, outcome: str) -> str:
        times = sorted(1000 * seconds for seconds in self.latencies[outcome])
        p99 = times[len(times) * 99 // 100]
        return f"median {median(times):,.1f} ms, p99 {p99:,.1f} ms, most {times[-1]:,.1f} ms"


async def capacity(drill: Drill, when: str, port: int, raw: bytes) -> float:
    """Requests a second, from a few clients that each wait for their reply."""
    stream, started = Stream(port), time.monotonic()

    async def keep_busy() -> None:
        while time.monotonic() - started < 5:
            await stream.send(raw)

    await asyncio.gather(*(keep_busy() for _ in range(8)))
    rate = stream.outcomes["200"] / (time.monotonic() - started)
    stream.close()
    what = f"capacity {when} is {rate:.1f} batches a second"
    drill.expect_only(what, stream.outcomes.elements(), "200")
    return rate


async def resident_mib(server: Server, seconds: int) -> list[float]:
    """One for each second."""
    samples = []
    for _ in range(seconds):
        await asyncio.sleep(1)
        samples.append(server.resident_mib())
    return samples


def batch(size: int) -> bytes:
    return encoded({"queries": [{"id": number, "exact": True} for number in range(size)]})


def prepare(client: Client) -> tuple[int, list[bytes]]:
    """Returns the size for a batch of queries, and requests that each replace an item."""
    random = Random(1)

    def items(first: int, count: int) -> bytes:
        ids = range(first, first + count)
        return encoded({"items": [{"id": it} | records.vector_b64(random, DIM) for it in ids]})

    client.create("load", records.settings("vector", "encrypted", dim=DIM))
    for first in range(0, ITEMS, 5000):
        client.post("load", "/items", items(first, 5000))
    client.wait_for_training("load")
    trial = min(
        client.must("POST", path_of("load", "/query/batch"), batch(100)).seconds for _ in range(3)
    )
    writes = [request(client, "POST", path_of("load", "/items"), items(it, 1)) for it in range(500)]
    return max(1, round(100 / trial / BATCHES_A_SECOND)), writes


async def overload(drill: Drill, server: Server, seconds: int) -> None:
    client, port = server.client, server.client.port
    size, replacements = prepare(client)
    search = request(client, "POST", path_of("load", "/query/batch"), batch(size))
    drill.note(f"a batch is {size} exact queries of {ITEMS:,} vectors of {DIM} coordinates")
    before = await capacity(drill, "before", port, search)

    searches, writes, health = Stream(port), Stream(port), Stream(port, keeps_alive=False)
    started = time.monotonic()
    offered, _, _, memory = await asyncio.gather(
        searches.offer([search], FACTOR * before, seconds),
        writes.offer(replacements, FACTOR * before / WRITE_EVERY, seconds),
        health.offer([request(client, "GET", "/healthz")], 10, seconds),
        resident_mib(server, seconds),
    )
    elapsed = time.monotonic() - started

    what = f"offered {offered:.0f} batches a second for {seconds} s"
    drill.expect(offered >= 0.98 * FACTOR * before, what)
    drill.expect(set(searches.outcomes) == {"200", SHED}, f"batches: {listed(searches.outcomes)}")
    drill.expect_only("writes", writes.outcomes.elements(), "200", SHED)
    drill.expect_only("/healthz, on new connections", health.outcomes.elements(), "200")
    for name, stream in {"batches": searches, "writes": writes, "/healthz": health}.items():
        for outcome in sorted(stream.outcomes):
            drill.note(f"{name}, {outcome}: {stream.latency(outcome)}")
    goodput = searches.outcomes["200"] / elapsed
    what = f"goodput is {goodput:.1f} batches a second, {goodput / before:.0%} of capacity"
    drill.expect(goodput >= before / 2, what)
    window = seconds // 5
    first, last = median(memory[:window]), median(memory[-window:])
    what = f"{first:.0f} MiB resident in the first {window} s, and {last:.0f} in the last"
    drill.expect(last <= 1.05 * first + 8, f"{what}; peak {server.peak_mib():.0f}")

    drill.note(f"the last reply came {elapsed - seconds:.1f} s after the load ended")
    after = await capacity(drill, "after", port, search)
    drill.expect(after >= 0.7 * before, f"it recovers {after / before:.0%} of its capacity")


def run(drill: Drill) -> None:
    with serving(drill.binary) as server:
        asyncio.run(overload(drill, server, drill.seconds or SECONDS))
