"""Texts against the MinHash libraries, and baskets against exact NumPy."""

from ..data import real
from ..ours.library import embed
from ..ours.server import serve
from ..peers import minhash, numpy_sets
from ..results import Figure, Findings, Row
from ..timing import fastest, race
from ..truth.sets import jaccard
from .quality import threshold_rows

LIKE_RECALL = 0.95


def text() -> Findings:
    """The library on kernel, against rensa, fastsketchlsh and datasketch."""
    kernel = real.load("kernel")
    for threshold, target in (0.8, 5), (0.5, 2):
        rival_ingest, rival = minhash.best_ingest(threshold), fastest(minhash.entrants(threshold))
        with embed(kernel.with_settings(threshold=threshold, keep_text=False)) as index:
            yield Row(f"text to index, for {threshold}", index.ingest, rival_ingest, at_least=3)
            ours = index.entrant(jaccard(kernel).at_least(threshold), threshold=threshold)
            yield race(f"query at {threshold}", ours, rival, target)
            yield from threshold_rows(f"query at {threshold}", ours)


def text_batch() -> Findings:
    """kernel over HTTP: durable ingest, and batches against a library of like recall."""
    kernel = real.load("kernel")
    for threshold, target in (0.8, 1.5), (0.5, 1):
        rival = fastest(
            [each for each in minhash.entrants(threshold) if each.recall >= LIKE_RECALL]
        )
        with serve(kernel.with_settings(threshold=threshold)) as collection:
            yield Row(f"durable ingest, for {threshold}", collection.ingest())
            ours = collection.entrant(jaccard(kernel).at_least(threshold), threshold=threshold)
            yield race(f"query at {threshold}", ours, rival, target)


def baskets() -> Findings:
    """The library's top 10 on retail, against exact NumPy."""
    retail = real.load("retail")
    truth = jaccard(retail).top()
    with embed(retail) as index:
        ours = index.entrant(truth)
        yield race("top 10", ours, numpy_sets.entrant(retail, truth), 10)
        yield Row("top 10: recall", Figure(ours.recall), at_least=1)
