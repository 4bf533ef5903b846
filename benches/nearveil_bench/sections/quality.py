"""The answers' quality, over HTTP and with default settings."""

from collections.abc import Iterator

import numpy as np

from ..cores import ALL
from ..data import real
from ..data.corpus import Corpus
from ..data.filters import filters, payloads
from ..ours.server import serve
from ..results import Figure, Findings, Row
from ..timing import RECALL, Entrant
from ..truth import vectors
from ..truth.answers import Truth
from ..truth.sets import jaccard

EXACT_MODES = ("none", "encrypted")
THRESHOLDS = (0.8, 0.5)
NOISE_ALLOWANCE = 0.04
# What a prototype of each mechanism reached on a sample of this kind, by epsilon: recall@10, and
# the share of queries whose nearest record is in the top 10.
NOISE_REFERENCE = {
    real.GLOSSES: {4: (0.23, 0.47), 8: (0.49, 0.89), 16: (0.68, 0.99), 32: (0.80, 1.0)},
    "febrl": {4: (0.14, 0.98), 8: (0.26, 1.0)},
    "kernel": {24: (0.35, 0.69)},
    "retail": {8: (0.51, 0.84)},
}


def vector_quality() -> Findings:
    """Recall@10 of vectors: plain, filtered, and after deleting half."""
    for name in real.VECTORS:
        corpus = real.load(name)
        gone, kept = np.array_split(np.random.default_rng(2).permutation(len(corpus.base)), 2)
        filtered = [(each, vectors.nearest(corpus, among=each.rows)) for each in filters(name)]
        halved = vectors.nearest(corpus, among=kept)
        for mode in EXACT_MODES:
            with serve(corpus.in_mode(mode), ALL) as collection:
                case = f"{name}, {mode}"
                collection.ingest(payloads(name))
                yield _recall(case, vectors.stored(name).recall(collection.find()))
                for each, truth in filtered:
                    found = collection.find(filter=each.json)
                    yield _recall(f"{case}, {each.name}", truth.recall(found))
                collection.delete(gone.tolist())
                yield _recall(f"{case}, just after deleting half", halved.recall(collection.find()))
                collection.wait_until_ready()
                yield _recall(f"{case}, half deleted, ready", halved.recall(collection.find()))


def _recall(case: str, recall: float, at_least: float = RECALL) -> Row:
    return Row(f"{case}: recall@10", Figure(recall), at_least=at_least)


def threshold_rows(case: str, entrant: Entrant) -> Iterator[Row]:
    """A threshold search must find nearly every match, and nothing else."""
    assert entrant.precision is not None
    yield Row(f"{case}: recall", Figure(entrant.recall), at_least=0.99)
    yield Row(f"{case}: precision", Figure(entrant.precision), at_least=1)


def set_quality() -> Findings:
    """Near-duplicate texts, top-10 baskets and record linkage."""
    kernel, retail, febrl = real.load("kernel"), real.load("retail"), real.load("febrl")
    near_duplicates, baskets = jaccard(kernel), jaccard(retail).top()
    row_of = {person: row for row, person in enumerate(real.column("febrl", "base", "id"))}
    links = Truth([{row_of[person]} for person in real.column("febrl", "queries", "id")], 1)
    for mode in EXACT_MODES:
        for threshold in THRESHOLDS:
            with serve(kernel.in_mode(mode).with_settings(threshold=threshold), ALL) as collection:
                collection.ingest()
                ours = collection.entrant(near_duplicates.at_least(threshold), threshold=threshold)
                yield from threshold_rows(f"kernel, {mode}, at {threshold}", ours)
        yield _recall(f"retail, {mode}", baskets.recall(_answers(retail.in_mode(mode))), 1)
        linked = links.recall(_answers(febrl.in_mode(mode), k=1))
        yield Row(f"febrl, {mode}: first hit is the same person", Figure(linked), at_least=0.99)


def _answers(corpus: Corpus, **options: object) -> list[list[int]]:
    with serve(corpus, ALL) as collection:
        collection.ingest()
        return collection.find(**options)


def noise_quality() -> Findings:
    """What noise mode still finds, against the figures that its mechanisms should reach."""
    three_words = {"unit": "word", "size": 3}
    samples = {
        real.GLOSSES: real.load(real.GLOSSES).sample(20_000),
        "febrl": real.load("febrl").sample(5000),
        "kernel": real.load("kernel").sample(10_000).with_settings(shingle=three_words),
        "retail": real.load("retail").sample(20_000),
    }
    for name, sample in samples.items():
        radius = {"radius": 0.1} if sample.kind == "vector" else {}
        for epsilon, references in NOISE_REFERENCE[name].items():
            yield from lossy_rows(sample.in_mode("noise", epsilon=epsilon, **radius), references)


def lossy_rows(sample: Corpus, references: tuple[float | None, float | None]) -> Iterator[Row]:
    """Recall@10, and the share of queries whose nearest record is in the top 10."""
    privacy = sample.settings["privacy"]
    shown = (f"{key} {privacy[key]}" for key in privacy if key not in ("mode", "radius"))
    case, found = ", ".join([sample.name, privacy["mode"], *shown]), _answers(sample)
    measures = {"recall@10": 10, "nearest in the top 10": 1}
    for (measure, k), reference in zip(measures.items(), references, strict=True):
        truth = vectors.nearest(sample, k) if sample.kind == "vector" else jaccard(sample).top(k)
        floor = None if reference is None else max(0, round(reference - NOISE_ALLOWANCE, 2))
        yield Row(f"{case}: {measure}", Figure(truth.recall(found)), at_least=floor or None)
