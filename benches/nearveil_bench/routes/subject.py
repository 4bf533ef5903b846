"""A server under test, and the ways to call it: requests, jobs and commands."""

import subprocess
import time
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path

from ..cargo import executable
from ..common import BenchError, Json
from ..ours.index import environment
from ..ours.server import Nearveil
from ..service import HOST, encode
from . import records, yardsticks
from .client import Client, Exchange
from .meter import Growth, Meter, OverdueError
from .yardsticks import NOTHING, Cost

COLLECTIONS = "/v1/collections"
MAIN = f"{COLLECTIONS}/main"
Call = tuple[str, str] | tuple[str, str, Json]


def _poll(condition: Callable[[], bool]) -> None:
    """More finely than `wait_until`, as some waits are under a millisecond."""
    start = time.monotonic()
    while not condition():
        time.sleep(min((time.monotonic() - start) / 20, 0.05))


class Subject:
    def __init__(
        self, server: Nearveil, label: str, count: int, timeout: float, api_key: str = ""
    ) -> None:
        self.server, self.count, self.folder = server, count, server.folder
        self.url = f"http://{HOST}:{server.port}"
        self.client = Client(server.port, {"Authorization": f"Bearer {api_key}"} if api_key else {})
        self.meter = Meter(label, self.client, count, timeout)
        self.trip = yardsticks.typical("trip", self.prepared(("GET", "/healthz")), 300)
        self.launch = yardsticks.typical("launch", partial(self.command, "--version"))

    def prepared(self, call: Call) -> Callable[[], Exchange]:
        body = encode(call[2]) if len(call) == 3 else b""
        return partial(self.client.send, call[0], call[1], body)

    def send(self, call: Call) -> Exchange:
        return self.prepared(call)()

    def read(
        self,
        operation: str,
        calls: Iterable[Call],
        work: Cost = NOTHING,
        growth: Growth = "constant",
        *,
        by_kind: bool = True,
    ) -> None:
        """Times requests in rotation, beside a round trip, their JSON and any other work."""

        def should(exchange: Exchange) -> Cost:
            return self.trip + yardsticks.json_of(exchange) + work

        self.meter.time(
            operation, cycle(map(self.prepared, calls)), should, growth, by_kind=by_kind
        )

    def write(
        self,
        operation: str,
        calls: Iterable[Call],
        work: Cost = NOTHING,
        growth: Growth = "constant",
        *,
        by_kind: bool = True,
    ) -> None:
        """Times requests that can be sent only once, and must reach the disk."""

        def should(exchange: Exchange) -> Cost:
            durable = yardsticks.flush(len(exchange.request))
            return self.trip + yardsticks.json_of(exchange) + durable + work

        self.meter.time(operation, map(self.prepared, calls), should, growth, by_kind=by_kind)

    def until_indexed(self, path: str) -> None:
        _poll(lambda: self.send(("GET", path)).json()["index"]["state"] == "ready")

    def fill(self, method: str, path: str, route: str, file: Path) -> bool:
        self.client.send(method, f"{path}/{route}", file)
        self.until_indexed(path)
        return True

    def job(self, route: str, body: Json) -> Json:
        path = f"/v1/jobs/{self.send(('POST', route, body)).json()['id']}"
        try:
            _poll(lambda: b'"state":"running"' not in self.send(("GET", path)).reply)
        except OverdueError:
            self.send(("DELETE", path))
            raise
        job: Json = self.send(("GET", path)).json()
        if job["state"] != "done":
            raise BenchError(f"the job failed: {job.get('error')}")
        return job

    def command(self, *arguments: object) -> bool:
        words = [str(executable("bin", "nearveil")), *map(str, arguments)]
        # An import keeps its place in the state folder, which must not be the user's.
        variables = environment() | {"NEARVEIL_URL": self.url, "XDG_STATE_HOME": str(self.folder)}
        done = subprocess.run(
            words, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        if done.returncode:
            raise BenchError(f"nearveil {arguments[0]} failed: {done.stderr[-300:]}")
        return True

    def run(
        self,
        arguments: list[object],
        work: Cost,
        growth: Growth = "constant",
        *,
        records: int | None = None,
        by_kind: bool = True,
    ) -> None:
        """Times a command, beside starting the binary and the work that it wraps."""
        name, run = f"`nearveil {arguments[0]}`", partial(self.command, *arguments)
        self.meter.time(name, run, self.launch + work, growth, records=records, by_kind=by_kind)


class CollectionSubject(Subject):
    """Its collection `main` is of one kind and mode."""

    def __init__(self, server: Nearveil, kind: str, mode: str, count: int, timeout: float) -> None:
        super().__init__(server, f"{kind}-{mode}", count, timeout)
        self.kind, self.mode, self.settings = kind, mode, records.settings(kind, mode)
        self.lossy = mode in ("randomized", "noise")
        self.lossy_sets = self.lossy and kind != "vector"
        self.contents = records.stored(kind)

    def settings_file(self, **changes: object) -> Path:
        (file := self.folder / "settings.json").write_bytes(encode(self.settings | changes))
        return file

    def stored_bytes(self) -> int:
        files = (file for file in (self.folder / "data").rglob("*") if file.is_file())
        return sum(min(s.st_size, s.st_blocks * 512) for s in map(Path.stat, files))

    def assignment(self, count: int) -> Cost:
        """Finding each vector's nearest among √n centres."""
        return yardsticks.pairs(count**1.5) if self.kind == "vector" else NOTHING

    @cached_property
    def index(self) -> Cost:
        return self.meter.cost("import", "index")
