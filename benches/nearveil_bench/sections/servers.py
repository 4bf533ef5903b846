"""nearveil, Redis and Chroma serving glosses-384. Each runs once, whichever sections ask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from ..common import Found
from ..data import real
from ..load import Load
from ..ours.index import asked_recall
from ..ours.server import serve
from ..peers.chroma_server import Chroma
from ..peers.redis_server import Redis
from ..results import Figure, Findings, Row
from ..service import Service
from ..timing import ROUNDS, Tuner, timed
from ..truth import vectors

LOAD_SECONDS = 1.5


@dataclass(frozen=True)
class Traffic:
    speed: Figure
    p99: Figure


@dataclass(frozen=True)
class Footprint:
    after_ingest: Figure
    restart: Figure
    serving: Figure


def _traffic(who: str, find: Callable[[int], Found], queries: Callable[[int], Load]) -> Traffic:
    tuner = Tuner(who, find, vectors.stored(real.GLOSSES))
    effort = tuner.least_effort()
    load = queries(effort)
    outcomes = [load.run(LOAD_SECONDS) for _ in range(ROUNDS)]
    speed = max(each.requests_per_second for each in outcomes)
    return Traffic(
        Figure(speed, "queries/s", who, f"recall {tuner.recall(effort):.3f}"),
        Figure(min(each.p99_ms for each in outcomes), "ms", who),
    )


def _memory(who: str, server: Service) -> Figure:
    return Figure(server.resident_bytes() / 2**20, "MiB", who)


def _restart(who: str, server: Service, ask: Callable[[], None]) -> Figure:
    server.stop()
    return Figure(timed(server.start)[1] + timed(ask)[1], "s", who)


@cache
def _nearveil() -> tuple[Figure, Traffic, Traffic, Footprint]:
    corpus = real.load(real.GLOSSES)
    with serve(corpus) as collection:

        def traffic(floats: bool) -> Traffic:
            return _traffic(
                "",
                lambda effort: collection.find(recall=asked_recall(effort)),
                lambda effort: collection.single_queries(
                    floats=floats, recall=asked_recall(effort)
                ),
            )

        ingest, server = collection.ingest(), collection.server
        loaded = _memory("", server)
        restart = _restart("", server, lambda: collection.ask(corpus.queries[0]))
        base64, floats = traffic(floats=False), traffic(floats=True)
        return ingest, base64, floats, Footprint(loaded, restart, _memory("", server))


@cache
def _redis() -> tuple[Figure, Traffic]:
    with Redis(real.load(real.GLOSSES)) as server:
        return server.ingest(), _traffic("Redis", server.find, server.single_queries)


@cache
def _chroma() -> tuple[Figure, Traffic, Footprint]:
    corpus = real.load(real.GLOSSES)
    with Chroma(corpus) as server:
        ingest = server.ingest()
        loaded = _memory("Chroma", server)
        restart = _restart("Chroma", server, lambda: server.ask(corpus.queries[0]))
        traffic = _traffic("Chroma", server.find, server.single_queries)
        return ingest, traffic, Footprint(loaded, restart, _memory("Chroma", server))


def chroma_ingest() -> Figure:
    return _chroma()[0]


def single() -> Findings:
    """One query a request on 16 connections, against Redis and Chroma."""
    (_, base64, floats, _), (_, redis), (_, chroma, _) = _nearveil(), _redis(), _chroma()
    yield Row("base64", base64.speed, redis.speed, at_least=3)
    yield Row("base64, p99", base64.p99, redis.p99, at_most=0.5)
    yield Row("JSON floats", floats.speed, chroma.speed, at_least=15)
    yield Row("JSON floats, p99", floats.p99, chroma.p99)


def ingest() -> Findings:
    """Durable ingest until the index is ready, against Redis with no persistence."""
    yield Row(real.GLOSSES, _nearveil()[0], _redis()[0], at_least=8)


def footprint() -> Findings:
    """Memory and restart time, against Chroma."""
    ours, chroma = _nearveil()[-1], _chroma()[-1]
    yield Row("resident memory, serving", ours.serving, chroma.serving, at_most=0.5)
    yield Row("resident memory, just after ingest", ours.after_ingest, chroma.after_ingest)
    yield Row("restart to first answer", ours.restart, chroma.restart, at_most=1)
