"""How speed depends on the cores, on other work, and on the SIMD level."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..common import BenchError, Json
from ..cores import CLIENT, MEASURED
from ..data import real
from ..data.corpus import Corpus
from ..load import Outcome
from ..ours.library import embed
from ..ours.server import Collection, serve
from ..results import Figure, Findings, Row
from ..timing import race
from ..truth import vectors
from ..truth.answers import Truth
from ..truth.sets import jaccard

TWO_CORES = MEASURED + CLIENT
IDLE_SECONDS = 2


def cores() -> Findings:
    """Two cores against one, and query latency during a bulk load and a retrain."""
    corpus, truth = real.load(real.GLOSSES), vectors.stored(real.GLOSSES)
    with serve(corpus, TWO_CORES) as two, serve(corpus) as one:
        batches, queries = two.batches(), two.single_queries()
        start = len(batches) // 3
        two.write(batches[:start])
        two.wait_until_ready()
        loading = queries.during(lambda: _in_spare_time(lambda: two.write(batches[start:])))
        two.wait_until_ready()
        idle = queries.run(IDLE_SECONDS)
        yield Row("p99 during a bulk load", _p99(loading), _p99(idle, "idle"), at_most=5)

        _provoke_retrain(two, batches)
        training = queries.during(two.wait_until_ready)
        yield Row("p99 during a retrain", _p99(training), _p99(idle, "idle"), at_most=5)

        one.ingest()
        yield race(
            "batch query on two cores", two.dial(truth).at(), one.dial(truth, "one core").at(), 1.8
        )


def _in_spare_time(work: Callable[[], None]) -> None:
    """A client that held up the load generator would add its own time to the server's latency."""

    def step_back() -> None:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # for this thread alone

    with ThreadPoolExecutor(1, initializer=step_back) as pool:
        pool.submit(work).result()


def _p99(outcome: Outcome, who: str = "") -> Figure:
    note = f"{outcome.requests:,} queries, {outcome.requests_per_second:,.0f} a second"
    return Figure(outcome.p99_ms, "ms", who, note)


def _provoke_retrain(collection: Collection, batches: list[bytes]) -> None:
    """Replaces records until enough have changed."""
    for each in batches:
        collection.write([each])
        if not collection.is_ready():
            return
    raise BenchError("replacing every record did not start a retrain")


def avx2() -> Findings:
    """The library capped at AVX2, against AVX-512, with the same queries."""
    for name in [*real.VECTORS, "kernel", "retail"]:
        corpus = real.load(name)
        truth, options = _usual_search(corpus)
        with embed(corpus, simd="avx2") as capped, embed(corpus, simd="avx512") as full:
            if (capped.simd, full.simd) != ("avx2", "avx512"):
                raise BenchError(f"needs avx2 and avx512, but got {capped.simd} and {full.simd}")
            ours, rival = (
                capped.entrant(truth, **options),
                full.entrant(truth, "AVX-512", **options),
            )
            yield race(f"{name}, query", ours, rival, 0.6)
            yield Row(
                f"{name}, recall", Figure(ours.recall), Figure(rival.recall, who="AVX-512"), 0.99
            )
            yield Row(f"{name}, ingest", capped.ingest, replace(full.ingest, who="AVX-512"), 0.6)


def _usual_search(corpus: Corpus) -> tuple[Truth, Json]:
    if corpus.kind == "text":
        return jaccard(corpus).at_least(0.5), {"threshold": 0.5}
    return jaccard(corpus).top() if corpus.kind == "set" else vectors.stored(corpus.name), {}
