"""Runs every operation on each kind and mode, within one budget of time."""

import os
import signal
import time

from ..common import BenchError
from ..cores import ALL
from ..ours.server import Nearveil
from ..results import Figure, Findings, Row, Table
from ..routes import general, jobs, records, requests, storage, table
from ..routes.meter import Timing, documented_routes
from ..routes.subject import CollectionSubject
from ..routes.yardsticks import NOTHING

SMALL, GRACE_SECONDS = records.BLOCK, 15
LABELS = [f"{kind}-{mode}" for kind in records.KINDS for mode in records.MODES]
STEPS = (
    storage.load,
    requests.reads,
    requests.queries,
    jobs.comparison,
    requests.writes,
    storage.upkeep,
    jobs.on_a_sample,
    jobs.audits,
    jobs.matching,
    storage.move,
)


def _measure(label: str, count: int, deadline: float) -> list[Timing]:
    kind, mode = label.split("-")
    with Nearveil(ALL) as server:
        it = CollectionSubject(server, kind, mode, count, deadline)
        try:
            for step in STEPS:
                if time.monotonic() > deadline + GRACE_SECONDS:
                    raise BenchError("its time is up")
                it.client.reconnect()
                step(it)
        except (BenchError, OSError) as error:
            print(f"{label}: the rest is left out, as {error}", flush=True)
            rest = Timing("the rest of a run", False, "constant", count, "failed", 0, NOTHING, [])
            it.meter.timings[rest.operation] = rest
        finally:
            it.client.close()
            server.STOP = signal.SIGKILL  # a cancelled operation must not hold up the next server
        return list(it.meter.timings.values())


def routes() -> Findings:
    """Every route and command at 1,000 and 1,000,000 records, beside what it should cost."""
    large = int(os.environ.get("NEARVEIL_BENCH_RECORDS", 1_000_000))
    seconds = float(os.environ.get("NEARVEIL_BENCH_SECONDS", 840))
    only = os.environ.get("NEARVEIL_BENCH_ONLY")
    chosen = only.split(",") if only else [general.LABEL, *LABELS]
    if unknown := set(chosen) - {general.LABEL, *LABELS}:
        raise BenchError(f"NEARVEIL_BENCH_ONLY takes names like set-noise, and not {min(unknown)}")
    if large <= SMALL:
        raise BenchError(f"NEARVEIL_BENCH_RECORDS must be over {SMALL}")

    end = time.monotonic() + seconds
    labels = [label for label in LABELS if label in chosen]
    for kind in {label.split("-")[0] for label in labels}:
        records.file(kind, large)  # now, so that no one collection's share pays for it
    if general.LABEL in chosen:
        table.save(general.LABEL, [general.measure(time.monotonic() + 30)])
    for done, label in enumerate(labels):
        deadline = time.monotonic() + (end - time.monotonic()) / (len(labels) - done)
        table.save(label, [_measure(label, count, deadline) for count in (SMALL, large)])

    saved = table.load()
    rows = table.rows(saved)
    yield Table(rows)
    gaps = Figure(sum(bool(row["Gaps"]) for row in rows), note=f"of {len(rows)}")
    yield Row("Rows with a gap", gaps, at_most=0)
    if saved.keys() >= {general.LABEL, *LABELS}:
        timings = [timing for passes in saved.values() for each in passes for timing in each]
        missed = documented_routes().keys() - {r for timing in timings for r in timing.routes}
        untimed = Figure(len(missed), note=", ".join(sorted(missed)))
        yield Row("Routes of `openapi.json` that are not timed", untimed, at_most=0)
