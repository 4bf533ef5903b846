"""Vector queries against the fastest library in process."""

from ..data import real
from ..data.filters import filters, payloads
from ..ours.library import embed
from ..ours.server import serve
from ..peers import qdrant, vector_libraries
from ..results import Findings, Plot
from ..timing import RECALL, Dial, Entrant, fastest, race, reaching
from ..truth import vectors

REPORTED = ((10, 0.9), (10, RECALL), (10, 0.99), (100, RECALL))  # k and recall
PLOTTED = (0.8, 0.9, RECALL, 0.99)


def _best_peer(name: str, k: int = 10, recall: float = RECALL) -> Entrant:
    return fastest(reaching(vector_libraries.dials(name, k), recall))


def library() -> Findings:
    """The library against rabitqlib, Qdrant's engine and FAISS."""
    for name in real.VECTORS:
        with embed(real.load(name)) as index:
            ours = {k: index.dial(vectors.stored(name, k)) for k, _ in REPORTED}
            for k, recall in REPORTED:
                case, target = f"{name}, recall@{k} of {recall}", (k, recall) == (10, RECALL)
                peer = _best_peer(name, k, recall)
                yield race(case, ours[k].at(recall), peer, 2 if target else None)
            yield _plot(name, [ours[10], *vector_libraries.dials(name, 10)])


def _plot(name: str, dials: list[Dial]) -> Plot:
    curves = {}
    for product in dict.fromkeys(dial.name for dial in dials):
        ways = [dial for dial in dials if dial.name == product]
        best = [fastest(able) for recall in PLOTTED if (able := reaching(ways, recall))]
        curves[product or "nearveil"] = [(each.recall, each.trial_speed) for each in best]
    return Plot(name, curves)


def batch() -> Findings:
    """Batches of base64 queries over HTTP, against the fastest library in process."""
    for name in real.VECTORS:
        with serve(real.load(name)) as collection:
            collection.ingest()
            yield race(name, collection.dial(vectors.stored(name)).at(), _best_peer(name), 1.5)


def filtered() -> Findings:
    """Filtered queries, against unfiltered ones and against Qdrant's engine."""
    corpus = real.load(real.GLOSSES)
    with embed(corpus, payloads(corpus.name)) as index:
        unfiltered = index.dial(vectors.stored(corpus.name), "unfiltered").at()
        for each in filters(corpus.name):
            truth = vectors.nearest(corpus, among=each.rows)
            ours = index.dial(truth, filter=each.json).at()
            yield race(each.name, ours, unfiltered, 1 / 8)
            yield race(each.name, ours, fastest(reaching(qdrant.dials(corpus, truth, each))), 2)
