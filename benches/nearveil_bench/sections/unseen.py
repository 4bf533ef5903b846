"""Generated inputs that the index was not tuned on."""

from collections.abc import Callable, Iterator
from functools import partial

from ..data import generated
from ..data.corpus import Corpus
from ..ours.server import Collection, serve
from ..results import Figure, Findings, Row
from ..truth import vectors
from ..truth.sets import Jaccard
from .quality import THRESHOLDS, threshold_rows

ASKED_RECALLS, ALLOWANCE = (0.9, 0.95, 0.99), 0.01
SORTED = "sorted by cluster, in ten stages"
INPUTS: dict[str, Callable[[], Corpus]] = {
    "100 records": partial(generated.clusters, 100, 128),
    "10,000 records": partial(generated.clusters, 10_000, 128),
    "2 dimensions": partial(generated.clusters, 100_000, 2, "l2"),
    "100 dimensions": partial(generated.clusters, 100_000, 100),
    "1,536 dimensions": partial(generated.clusters, 30_000, 1536),
    "3,072 dimensions": partial(generated.clusters, 20_000, 3072),
    "`dot`, unequal norms": partial(generated.unequal_norms, 100_000, 128),
    SORTED: partial(generated.clusters, 100_000, 128, in_order=True),
    "many duplicates": partial(generated.duplicates, 100_000, 128),
    "texts of 1-12 words": partial(generated.prose, 50_000, range(1, 13), generated.ASCII),
    "texts of 50,000 words": partial(generated.prose, 200, range(40_000, 60_000), generated.ASCII),
    "prose in seven scripts": partial(
        generated.prose, 10_000, range(50, 400), generated.OTHER_SCRIPTS
    ),
}
SCALES = (100_000, 1_000_000, 5_000_000)


def unseen() -> Findings:
    """Odd sizes, dimensions, orders and texts: the asked recall must hold."""
    for case, make in INPUTS.items():
        yield from _examine(case, make(), stages=10 if case == SORTED else 1)


def scaling() -> Findings:
    """How time and memory grow from 100,000 to 5 million vectors."""
    for count in SCALES:
        yield from _examine(f"{count:,} records", generated.clusters(count, 128))


def _examine(case: str, corpus: Corpus, stages: int = 1) -> Iterator[Row]:
    with serve(corpus) as collection:
        server = collection.server
        empty = server.resident_bytes()
        yield Row(f"{case}: ingest", collection.ingest(stages=stages))
        yield from (_vector_rows if corpus.kind == "vector" else _text_rows)(case, collection)
        # A restart leaves out what the allocator kept from the ingest.
        server.stop()
        server.start()
        collection.find()
        grown = (server.resident_bytes() - empty) / len(corpus.base)
        yield Row(f"{case}: memory a record", Figure(grown, "bytes"))


def _vector_rows(case: str, collection: Collection) -> Iterator[Row]:
    truth = vectors.nearest(collection.corpus)
    for asked in ASKED_RECALLS:
        ours = collection.entrant(truth, recall=asked)
        figure = Figure(ours.recall, note=f"{ours.speed():,.0f} queries/s")
        yield Row(f"{case}: recall, asked {asked}", figure, at_least=round(asked - ALLOWANCE, 2))


def _text_rows(case: str, collection: Collection) -> Iterator[Row]:
    scores = Jaccard(collection.corpus)
    for threshold in THRESHOLDS:
        ours = collection.entrant(scores.at_least(threshold), threshold=threshold)
        yield from threshold_rows(f"{case}, at {threshold}", ours)
        yield Row(f"{case}, at {threshold}: speed", Figure(ours.speed(), "queries/s"))
