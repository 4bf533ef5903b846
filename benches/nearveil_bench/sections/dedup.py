"""Deduplication: of a file by the command, of a collection by a job, and on the way in."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..common import Array, Json
from ..cores import CLIENT, MEASURED, pinned
from ..data import files, real
from ..ours import command
from ..ours.server import serve
from ..peers.minhash import rensa_flags
from ..results import Figure, Findings, Row, ingest_rate
from ..service import encode
from ..timing import ROUNDS, timed
from ..truth import pairs

THRESHOLD, COSINE = 0.8, 0.9
COPIES, SCALES, SMALL_CORPUS = 100_000, (500_000, 5_000_000), 6000


def _quality(case: str, rows: list[Json], truth: Array, precision: float = 1) -> Iterator[Row]:
    kept_as = {int(row["id"]): int(row["duplicate_of"]) for row in rows}
    if any("via" in row for row in rows):
        found = [kept_as.get(a, a) == kept_as.get(b, b) for a, b in truth.tolist()]
    else:
        found = [a in kept_as or b in kept_as for a, b in truth.tolist()]
    recall = Figure(sum(found) / len(found), note=f"{len(truth):,} true pairs")
    yield Row(f"{case}: pair recall", recall, at_least=0.99)
    matches = np.sort(
        [[int(row["id"]), int(row["via" if "via" in row else "duplicate_of"])] for row in rows]
    )
    true = Figure(pairs.share_in(matches, truth), note=f"{len(rows):,} dropped")
    yield Row(f"{case}: precision", true, at_least=precision)


def kernel_file() -> Findings:
    """`nearveil dedup` on kernel against rensa and the exact join, and with floods of copies."""
    kernel, file = real.load("kernel"), real.folder("kernel") / "base.jsonl"
    count, truth = len(kernel.base), pairs.within(kernel, THRESHOLD)
    flooded = files.flooded_kernel(COPIES)
    yield from _quality("kernel", command.dedup(file, THRESHOLD)[0], truth)
    yield from _quality(
        "kernel, connected", command.dedup(file, THRESHOLD, "--connected")[0], truth
    )

    rounds = []
    for _ in range(ROUNDS):
        with pinned(MEASURED):
            flags, seconds = timed(partial(rensa_flags, file, THRESHOLD))
        rows, cost = command.dedup(flooded, THRESHOLD)
        rounds.append((command.dedup(file, THRESHOLD)[1].seconds, seconds, cost.seconds))
    ours, theirs, with_copies = map(min, zip(*rounds, strict=True))
    yield Row("kernel: speed", ingest_rate(count, ours), ingest_rate(count, theirs, "rensa"), 2)

    flagged, paired = np.flatnonzero(flags), np.unique(truth)
    right = len(np.intersect1d(flagged, paired))
    caught = Figure(right / len(paired), who="rensa", note=f"precision {right / len(flagged):.3f}")
    named = {row[key] for row in command.dedup(file, THRESHOLD, "--connected")[0] for key in row}
    ours_caught = Figure(float(np.isin(paired, list(named)).mean()))
    yield Row("kernel: records with a true duplicate that are found", ours_caught, caught)

    case = f"with {COPIES:,} identical and {COPIES:,} near copies"
    each = Figure(with_copies / (count + 2 * COPIES) * 1e6, "µs", note=f"{with_copies:.2f} s")
    yield Row(
        f"{case}: time a record", each, Figure(ours / count * 1e6, "µs", "without"), at_most=3
    )
    dropped = sum(row["id"] >= count for row in rows) / (2 * COPIES)
    yield Row(f"{case}: share of them dropped", Figure(dropped), at_least=0.99)


def scaling() -> Findings:
    """How the time and memory of `nearveil dedup` grow from 500,000 to 5 million documents."""
    times, memories = [], []
    for count in SCALES:
        rows, cost = command.dedup(files.documents(count), THRESHOLD)
        who, dropped = f"{count:,}", len(rows) / (count // files.COPY_EVERY)
        yield Row(f"{who}: dropped, over the copies planted", Figure(dropped), None, 0.99, 1)
        times.append(Figure(cost.seconds / count * 1e6, "µs", who, f"{cost.seconds:.1f} s"))
        memories.append(Figure(cost.peak_bytes / count, "bytes", who))
    yield Row("time a document", times[-1], times[0], at_most=1.5)
    yield Row("memory a document", memories[-1], memories[0], at_most=1.2)


def jobs() -> Findings:
    """The dedup job on glosses-384 and retail, against the exact join."""
    # A vector's score may come from a 16-bit copy, which can lift a pair over the threshold.
    for corpus, threshold, precision in (
        (real.load(real.GLOSSES), COSINE, 0.99),
        (real.load("retail").with_settings(threshold=THRESHOLD), THRESHOLD, 1),
    ):
        truth = pairs.within(corpus, threshold)
        with serve(corpus) as collection:
            collection.ingest()
            for grouping in "kept", "connected":
                case = f"{corpus.name} at {threshold}, {grouping}"
                job, seconds = collection.job(
                    "dedup", {"threshold": threshold, "grouping": grouping}
                )
                yield Row(f"{case}: speed", ingest_rate(len(corpus.base), seconds))
                yield from _quality(case, collection.server.rows(job), truth, precision)


def unless_similar() -> Findings:
    """A batch checked against a small corpus and against one ten times as large."""
    kernel, figures = real.load("kernel").with_settings(threshold=THRESHOLD), []
    ids = list(range(len(kernel.base), len(kernel.base) + len(kernel.queries)))
    items = [{"id": id_, "text": text} for id_, text in zip(ids, kernel.queries, strict=True)]
    body = encode({"items": items, "unless_similar": THRESHOLD})
    for corpus in kernel.sample(SMALL_CORPUS), kernel:
        with serve(corpus) as collection, pinned(CLIENT):
            collection.ingest()
            write, rounds = partial(collection.server.call, "POST", f"{collection.path}/items"), []
            for _ in range(ROUNDS):
                reply, seconds = timed(partial(write, body))
                rounds.append(seconds)
                collection.delete(ids)
        who, note = f"{len(corpus.base):,} stored", f"{len(reply['duplicates'])} turned away"
        figures.append(Figure(min(rounds) * 1000, "ms", who, note))
    yield Row(f"a batch of {len(ids):,}", figures[1], figures[0], at_most=1.5)
