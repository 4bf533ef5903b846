"""Runs a light mixed load for 20 minutes, and looks for anything that grows."""

import time
from collections import Counter
from contextlib import suppress
from statistics import median

from .drill import MIB, Drill, DrillError, listed
from .server import Server, serving
from .workload import COLLECTIONS, Workload

SECONDS = 1200
PURGE_AFTER_SECONDS = 30
# Of one core, for the server and this script together.
CPU_SHARE = 0.17
# How far the median of the late window may lie above that of the early one: a share, and an amount.
SLACK = {
    "resident MiB": (0.05, 4),
    "descriptors": (0, 4),
    "threads": (0, 4),
    "disk MiB": (0.1, 1),
}


def disk_mib(server: Server) -> float:
    while True:
        # A purge may remove a folder under the walk.
        with suppress(FileNotFoundError):
            return sum(path.stat().st_blocks for path in server.data.rglob("*")) * 512 / MIB


def measure(server: Server) -> dict[str, float]:
    return {
        "resident MiB": server.resident_mib(),
        # The server hides /proc/PID/fd from all but root.
        "descriptors": server.client.metrics()["process_open_fds"],
        "threads": server.status("Threads"),
        "disk MiB": disk_mib(server),
    }


def warm_up(workload: Workload) -> None:
    """Builds what is only built on first use, and fills the record of jobs, which is bounded."""
    client = workload.client
    for collection in COLLECTIONS:
        for step in workload.steps:
            step(collection)
    kept_jobs = client.get("/v1/info")["limits"]["kept_jobs"]
    while len(client.get("/v1/jobs")["jobs"]) < kept_jobs:
        workload.match(workload.random.choice(COLLECTIONS))


def run(drill: Drill) -> None:
    seconds = drill.seconds or SECONDS
    with serving(drill.binary, f"--purge-after={PURGE_AFTER_SECONDS}") as server:
        workload = Workload(server.client)
        warm_up(workload)
        random, steps = workload.random, workload.steps | workload.rare_steps
        taken, errors = Counter[str](), Counter[str]()
        fifths: list[list[dict[str, float]]] = [[] for _ in range(5)]
        started, cpu_before = time.monotonic(), server.cpu_seconds() + time.process_time()
        cpu, next_sample = 0.0, 0.0
        while (elapsed := time.monotonic() - started) < seconds:
            if elapsed >= next_sample:
                fifths[int(5 * elapsed / seconds)].append(measure(server))
                next_sample = elapsed + min(3, seconds / 50)
            cpu = server.cpu_seconds() + time.process_time() - cpu_before
            if cpu > CPU_SHARE * elapsed:
                time.sleep(0.05)
                continue
            [step] = random.choices(list(steps), list(steps.values()))
            server.client.keeps_alive = random.random() < 0.5
            taken[step.__name__] += 1
            try:
                step(random.choice(COLLECTIONS))
            except DrillError as error:
                errors[str(error)] += 1

        drill.note(f"{taken.total():,} steps: {listed(taken)}")
        purges = sum(n for name, n in server.client.metrics().items() if "purges_total" in name)
        drill.note(f"{purges:,.0f} purges; {cpu / seconds:.0%} of one core in all")
        drill.expect(not errors, f"wrong replies: {listed(errors)}")
        complaints = [line for line in server.log().splitlines() if " INFO " not in line]
        drill.expect(not complaints, f"{len(complaints)} complaints in the log {complaints[:3]}")
        if not all(fifths):
            raise DrillError("the run was too short to measure")
        # The first fifth is left out, as the allocator and the cycle of purges settle in it.
        for name, (share, amount) in SLACK.items():
            medians = [median(sample[name] for sample in fifth) for fifth in fifths]
            most = medians[1] * (1 + share) + amount
            course = ", ".join(f"{value:.1f}" for value in medians)
            drill.expect(medians[4] <= most, f"{name} by fifths: {course} (at most {most:.1f})")
