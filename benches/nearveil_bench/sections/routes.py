"""Runs every operation on each kind and mode."""

import os
import signal

from ..common import BenchError
from ..cores import ALL
from ..ours.server import Nearveil
from ..results import Figure, Findings, Row, Table
from ..routes import general, jobs, peer, records, requests, storage, table
from ..routes.meter import Timing, documented_routes
from ..routes.subject import CollectionSubject
from ..routes.yardsticks import NOTHING

SMALL = records.BLOCK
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


def _measure(label: str, count: int, timeout: float) -> list[Timing]:
    kind, mode = label.split("-")
    with Nearveil(ALL) as server:
        it = CollectionSubject(server, kind, mode, count, timeout)
        try:
            for step in STEPS:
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
    seconds = float(os.environ.get("NEARVEIL_BENCH_SECONDS", 40))
    only = os.environ.get("NEARVEIL_BENCH_ONLY")
    chosen = only.split(",") if only else [general.LABEL, peer.LABEL, *LABELS]
    if unknown := set(chosen) - {general.LABEL, peer.LABEL, *LABELS}:
        raise BenchError(f"NEARVEIL_BENCH_ONLY takes names like set-noise, and not {min(unknown)}")
    if large <= SMALL:
        raise BenchError(f"NEARVEIL_BENCH_RECORDS must be over {SMALL}")

    if general.LABEL in chosen:
        table.save(general.LABEL, [general.measure(seconds)])
    if peer.LABEL in chosen:
        table.save(peer.LABEL, [peer.measure(count, seconds) for count in (SMALL, large)])
    for label in (label for label in LABELS if label in chosen):
        table.save(label, [_measure(label, count, seconds) for count in (SMALL, large)])

    saved = table.load()
    if (theirs := saved.pop(peer.LABEL, None)) and peer.OURS in saved:
        cases = table.beside(saved[peer.OURS], theirs)
        yield Table([table.peer_row("Chroma", case) for case in cases])
        slow = sum(any(not 0 < each.ratio <= table.ALLOWED for each in case) for case in cases)
        behind = Figure(slow, note=f"of {len(cases)}")
        yield Row("Operations with a gap to Chroma", behind, at_most=0)
    rows = table.rows(saved)
    yield Table(rows)
    gaps = Figure(sum(bool(row["Gaps"]) for row in rows), note=f"of {len(rows)}")
    yield Row("Rows with a gap to their yardstick", gaps, at_most=0)
    if saved.keys() >= {general.LABEL, *LABELS}:
        timings = [timing for passes in saved.values() for each in passes for timing in each]
        missed = documented_routes().keys() - {r for timing in timings for r in timing.routes}
        untimed = Figure(len(missed), note=", ".join(sorted(missed)))
        yield Row("Routes of `openapi.json` that are not timed", untimed, at_most=0)
