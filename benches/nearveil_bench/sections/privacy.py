"""What the private modes cost in speed."""

from dataclasses import replace

from ..data import real
from ..ours.library import embed
from ..ours.server import serve
from ..peers.faiss_indexes import lsh_dials
from ..results import Findings, Row
from ..timing import fastest, race, reaching
from ..truth import vectors
from ..truth.answers import Truth
from ..truth.sets import jaccard
from .servers import chroma_ingest


def encrypted() -> Findings:
    """`encrypted` against `none`, over HTTP."""
    glosses = real.load(real.GLOSSES)
    with serve(glosses.in_mode("encrypted")) as sealed, serve(glosses) as plain:
        truth = vectors.stored(glosses.name)
        yield Row(
            f"{glosses.name}, ingest", sealed.ingest(), replace(plain.ingest(), who="none"), 0.7
        )
        rival = plain.dial(truth, "none").at()
        yield race(f"{glosses.name}, batch query", sealed.dial(truth).at(), rival, 0.95)

    kernel = real.load("kernel").with_settings(threshold=0.8)
    with serve(kernel.in_mode("encrypted")) as sealed, serve(kernel) as plain:
        truth = jaccard(real.load("kernel")).at_least(0.8)
        yield Row("kernel, ingest", sealed.ingest(), replace(plain.ingest(), who="none"), 0.5)
        rival = plain.entrant(truth, "none", threshold=0.8)
        yield race("kernel, batch query at 0.8", sealed.entrant(truth, threshold=0.8), rival, 0.5)


def noise() -> Findings:
    """`noise` at epsilon 8, against FAISS IndexLSH on clean data and Chroma's ingest."""
    clean = real.load(real.GLOSSES)
    noisy = clean.in_mode("noise", epsilon=8, radius=0.1)
    rival = fastest(reaching(lsh_dials(clean, vectors.stored(clean.name))))
    with embed(noisy) as index:
        exact = Truth(list(map(set, index.find(exact=True))), 10)
        yield race(
            "library query, finding 0.95 of what `exact` finds", index.dial(exact).at(), rival, 3
        )
    with serve(noisy) as collection:
        ingest = collection.ingest()
    yield Row("durable ingest over HTTP", ingest, chroma_ingest(), at_least=5)
