"""Tries every limit, the largest legal requests and full indexes, under a 1 GiB memory cap."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from .. import records
from ..client import Client, path_of
from ..drill import MIB, Drill, wait_until
from ..server import serving
from . import cgroup, edges, filling, worst_cases

CAP_MIB = 1024
JOB_SECONDS = 60


@dataclass
class Cap:
    drill: Drill
    flags: Sequence[str] = ()
    launcher: Sequence[str] = ()

    @contextmanager
    def server(self, title: str) -> Iterator[Client]:
        """A new one for each part, so that its peak is that part's own."""
        drill = self.drill
        with drill.part(title), serving(drill.binary, *self.flags, launcher=self.launcher) as it:
            client = it.client
            items = records.items("text", 10, Random(1))
            client.create("bystander", records.settings("text"), items)
            yield client
            # Padded, as small requests are exempt from the budget.
            query = {"text": items[3]["text"] + " " * MIB}
            path = path_of("bystander", "/query")
            wait_until(lambda: client.send("POST", path, query).is_ok, "the server to serve again")
            is_right = client.post("bystander", "/query", query)["hits"][0]["id"] == "3"
            what = f"still serving, after a peak of {it.peak_mib():,.0f} MiB"
            drill.expect(is_right and it.peak_mib() < CAP_MIB, what)

    def try_everything(self) -> None:
        with self.server("just past each limit") as client:
            edges.try_all(self.drill, client, CAP_MIB * MIB)
        for title, case in worst_cases.CASES.items():
            with self.server(title) as client:
                worst_cases.try_one(self.drill, client, case, self.drill.seconds or JOB_SECONDS)
        for kind in ("vector", "text"):
            with self.server(f"a {kind} collection, filled") as client:
                filling.fill_and_empty(self.drill, client, kind)


def run(drill: Drill) -> None:
    print(f"=== with --memory-limit {CAP_MIB}MiB")
    Cap(drill, flags=[f"--memory-limit={CAP_MIB}MiB"]).try_everything()
    try:
        with cgroup.capped(CAP_MIB * MIB) as launcher:
            print(f"=== in a control group of {CAP_MIB} MiB, with no flag")
            Cap(drill, launcher=launcher).try_everything()
    except cgroup.UnavailableError as error:
        print(f"=== NOT TRIED in a control group: {error}")
