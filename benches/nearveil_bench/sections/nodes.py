"""Nodes on PostgreSQL, against one node on sled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..common import Json
from ..cores import ALL, CLIENT
from ..data import real
from ..data.corpus import Corpus
from ..load import Load
from ..ours.nodes import Node, Postgres, nodes
from ..ours.server import Collection, serve
from ..results import Figure, Findings, Row
from ..timing import ROUNDS, Entrant, race, timed
from ..truth import vectors
from ..truth.answers import Truth
from ..truth.sets import jaccard

LOAD_SECONDS = 1.5
RECALL_ALLOWANCE = 0.01


def _cases() -> Iterator[tuple[Corpus, Truth, Json]]:
    """With the options of their queries."""
    yield real.load(real.GLOSSES).in_mode("encrypted"), vectors.stored(real.GLOSSES), {}
    kernel = real.load("kernel")
    near_duplicates = jaccard(kernel).at_least(0.8)
    yield (
        kernel.in_mode("encrypted").with_settings(threshold=0.8),
        near_duplicates,
        {"threshold": 0.8},
    )


def _singly(batched: Entrant, load: Load, connections: int) -> Entrant:
    return replace(batched, speed=lambda: load.run(LOAD_SECONDS, connections).requests_per_second)


def _best_ingest(who: str, collection: Collection) -> Figure:
    """The collection is filled last, and alone is kept."""
    figures = []
    for _ in range(ROUNDS - 1):
        trial = Collection(collection.server, collection.corpus, "trial")
        figures.append(trial.ingest())
        trial.server.call("DELETE", trial.path)
    return replace(max(*figures, collection.ingest(), key=lambda it: it.value), who=who)


def replica() -> Findings:
    """One node on PostgreSQL: single queries, batches and ingest."""
    for corpus, truth, options in _cases():
        with serve(corpus) as sled, Postgres(CLIENT) as database, Node(database, "1/1") as node:
            ours = Collection(node, corpus)
            ingests = _best_ingest("", ours), _best_ingest("sled", sled)
            yield Row(f"{corpus.name}, ingest", *ingests, 0.5)
            batched = ours.entrant(truth, **options), sled.entrant(truth, "sled", **options)
            yield race(f"{corpus.name}, batches", *batched, 0.9)
            loads = [each.single_queries(floats=False, **options) for each in (ours, sled)]
            for connections, target in [(16, 0.5), (1, None)]:
                singly = list(map(partial(_singly, connections=connections), batched, loads))
                yield race(
                    f"{corpus.name}, singly, {connections} at a time", singly[0], singly[1], target
                )


def _index_memory(who: str, collection: Collection) -> Figure:
    series = f'nearveil_collection_index_memory_bytes{{collection="{collection.name}"}} '
    metrics = collection.server.exchange("GET", "/metrics")[1].decode()
    return Figure(float(metrics.split(series)[1].split()[0]) / 2**20, "MiB", who)


def shards() -> Findings:
    """Two shards of two replicas: recall and memory, and what a record costs."""
    for corpus, truth, options in _cases():
        with serve(corpus, ALL) as sled:
            sled.ingest()
            recall = Figure(truth.recall(sled.find(**options)), who="sled")
            memory = _index_memory("sled", sled)
        with Postgres(ALL) as database, nodes(database, ["1/2", "2/2"] * 2, ALL) as four:
            views = [Collection(node, corpus) for node in four]
            log = "SELECT pg_current_wal_lsn() - '0/0'"
            log_before, records = database.number(log), len(corpus.base)
            views[0].ingest()
            for view in views:
                view.wait_until_ready()
                view.find(**options)
            recalls = [truth.recall(view.find(**options)) for view in views]
            case = corpus.name
            yield Row(
                f"{case}: recall through the worst node",
                Figure(min(recalls)),
                recall,
                1 - RECALL_ALLOWANCE,
            )
            fullest = max((_index_memory("", view) for view in views), key=lambda it: it.value)
            yield Row(f"{case}: index of the fullest node", fullest, memory, at_most=0.6)
            tables = database.number("SELECT pg_total_relation_size('nearveil_rows')")
            yield Row(f"{case}: table and index, a record", Figure(tables / records, "bytes"))
            written = database.number(log) - log_before
            yield Row(f"{case}: write-ahead log, a record", Figure(written / records, "bytes"))
            speed = views[0].speed(**options)
            yield Row(f"{case}: batches, with all on two cores", Figure(speed, "queries/s"))
            speed = (
                views[0]
                .single_queries(floats=False, **options)
                .run(LOAD_SECONDS)
                .requests_per_second
            )
            yield Row(f"{case}: singly, with all on two cores", Figure(speed, "queries/s"))
            four[0].stop()
            _, seconds = timed(four[0].start)
            yield Row(
                f"{case}: a node's start",
                Figure(records / 2 / seconds, "records/s", note=f"{seconds:.2f} s"),
            )
