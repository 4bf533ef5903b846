"""The modes and buckets beyond the defaults, and sketching on the client."""

from dataclasses import replace

from ..cores import ALL
from ..data import real
from ..data.corpus import Corpus
from ..ours.library import embed
from ..ours.server import serve
from ..peers.faiss_indexes import lsh_dials
from ..results import Figure, Findings, Row
from ..timing import fastest, race, reaching
from ..truth import vectors
from .quality import lossy_rows


def mechanism_quality() -> Findings:
    """Recall in randomized mode, under the reference mechanisms, and with the denoiser."""
    glosses, febrl = real.load(real.GLOSSES).sample(20_000), real.load("febrl").sample(5000)
    fashion = real.load("fashion-784").sample(20_000).with_settings(metric="cosine")
    people = febrl.with_settings(typical_size=70)
    cases: list[tuple[Corpus, tuple[float | None, float | None]]] = [
        *(
            (people.in_mode("randomized", theta=theta), (recall, None))
            for theta, recall in {0: 0.37, 1: 0.32, 4: 0.21, 16: 0.12}.items()
        ),
        (glosses.in_mode("randomized"), (1, 1)),
        (glosses.in_mode("randomized", block=2), (0.71, 1)),
        (febrl.in_mode("noise", epsilon=4, mechanism="laplace"), (0.01, 0.02)),
        (febrl.in_mode("noise", epsilon=8, mechanism="laplace"), (0.05, 0.34)),
        (febrl.in_mode("noise", epsilon=8, mechanism="gaussian"), (None, None)),
        (glosses.in_mode("noise", epsilon=32, radius=0.1, mechanism="hash"), (0.04, 0.07)),
        (fashion.in_mode("noise", epsilon=32, radius=0.1), (0.54, 0.86)),
    ]
    for corpus, references in cases:
        yield from lossy_rows(corpus, references)


def classic() -> Findings:
    """Hyperplane and p-stable buckets, against FAISS IndexLSH with refinement."""
    glosses, truth = real.load(real.GLOSSES), vectors.stored(real.GLOSSES)
    rival = fastest(reaching(lsh_dials(glosses, truth)))
    for buckets in "hyperplane", "p_stable":
        corpus = glosses.with_settings(buckets=buckets)
        with embed(corpus) as index:
            yield race(f"{buckets}, library query", index.dial(truth).at(), rival, 1)
        with serve(corpus, ALL) as collection:
            collection.ingest()
            recall = Figure(truth.recall(collection.find()))
            yield Row(f"{buckets}, default recall@10", recall, at_least=0.95)


def client() -> Findings:
    """Sketching on the client, against the same mode on the server."""
    kernel, glosses = real.load("kernel"), real.load(real.GLOSSES)
    signatures = kernel.with_settings(keep="signature", keep_text=False)
    for corpus in (
        signatures.in_mode("encrypted"),
        kernel.in_mode("noise", epsilon=20),
        real.load("retail").with_settings(keep="signature").in_mode("encrypted"),
        glosses.in_mode("randomized"),
        glosses.in_mode("noise", epsilon=8, radius=0.1),
    ):
        with embed(corpus) as index:
            on_client, on_server = (
                Figure(index.sketching_speed(side), "records/s") for side in ("client", "server")
            )
        case = f"{corpus.name}, {corpus.settings['privacy']['mode']}"
        yield Row(case, on_client, replace(on_server, who="server"), at_least=0.5)
