"""The routes and commands that depend on no collection."""

import secrets
from collections.abc import Sequence

from ..cores import ALL
from ..ours.server import Nearveil
from . import yardsticks
from .meter import Timing
from .subject import Call, Subject

LABEL, KEYS = "general", 9


class Guarded(Nearveil):
    """Only a server with an admin key makes scoped keys."""

    def __init__(self) -> None:
        super().__init__(ALL)
        self.api_key = secrets.token_hex(32)
        (self.folder / "admin").touch(0o600)
        (self.folder / "admin").write_text(self.api_key)

    def command(self) -> Sequence[object]:
        return [*super().command(), "--api-key-file", self.folder / "admin"]


def measure(timeout: float) -> list[Timing]:
    with Guarded() as server:
        it = Subject(server, LABEL, 0, timeout, server.api_key)
        for name, path in ("health", "/healthz"), ("ready", "/readyz"), ("info", "/v1/info"):
            it.read(name, [("GET", path)], by_kind=False)
        create: Call = ("POST", "/v1/keys", {"scopes": ["query"]})
        it.write("create a key", [create] * KEYS, by_kind=False)
        it.read("list keys", [("GET", "/v1/keys")], by_kind=False)
        keys = it.send(("GET", "/v1/keys")).json()["keys"]
        it.write("revoke a key", [("DELETE", f"/v1/keys/{k['id']}") for k in keys], by_kind=False)
        it.run(["health"], it.trip, by_kind=False)
        it.run(["keygen", it.folder / "another"], yardsticks.flush(0), by_kind=False)
        # It starts a server, and creates and fills a collection in each mode.
        it.run(["demo"], it.launch + yardsticks.flush(0) * 8, by_kind=False)
        it.client.close()
        return list(it.meter.timings.values())
