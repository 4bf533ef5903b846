"""Requests to a server on loopback."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any

from .drill import DrillError, wait_until

HOST = "127.0.0.1"
PATIENCE_SECONDS = 300
# The server closes a connection that has been silent for 30 seconds.
REUSE_SECONDS = 15


def encoded(body: Any) -> bytes:
    return body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()


def path_of(collection: str, rest: str = "") -> str:
    return f"/v1/collections/{collection}{rest}"


@dataclass
class Reply:
    # 0 if the connection broke, and then the body says how.
    status: int
    body: bytes
    seconds: float

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def outcome(self) -> str:
        """Such as `200` or `507 disk_full`."""
        if self.status == 0:
            return f"no reply ({self.body.decode()})"
        return str(self.status) if self.is_ok else f"{self.status} {self.json()['code']}"

    def json(self) -> Any:
        return json.loads(self.body)


class Client:
    """Threads may share one, unless it `keeps_alive`."""

    def __init__(self, port: int, key: str) -> None:
        self.port, self.key = port, key
        self.headers = {"Authorization": f"Bearer {key}"}
        self.keeps_alive = False
        self.kept, self.kept_used_at = self.connection(), 0.0

    def connection(self) -> HTTPConnection:
        return HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)

    def send(self, method: str, path: str, body: Any = b"", discard: bool = False) -> Reply:
        """With `discard`, the body of a success is read and not kept."""
        body, started = encoded(body), time.monotonic()
        if self.keeps_alive:
            if started - self.kept_used_at > REUSE_SECONDS:
                self.kept.close()
            self.kept_used_at = started
        connection = self.kept if self.keeps_alive else self.connection()
        try:
            connection.request(method, path, body, self.headers)
            response = connection.getresponse()
            while discard and response.status < 300 and response.read(1 << 20):
                pass
            status, content = response.status, response.read()
        except (OSError, HTTPException) as error:
            status, content = 0, type(error).__name__.encode()
        if status == 0 or not self.keeps_alive:
            connection.close()
        return Reply(status, content, time.monotonic() - started)

    def must(self, method: str, path: str, body: Any = b"") -> Reply:
        reply = self.send(method, path, body)
        if not reply.is_ok:
            raise DrillError(f"{method} {path} got {reply.status}: {reply.body[:300].decode()}")
        return reply

    def get(self, path: str) -> Any:
        return self.must("GET", path).json()

    def post(self, collection: str, rest: str, body: Any = b"") -> Any:
        return self.must("POST", path_of(collection, rest), body).json()

    def create(self, collection: str, settings: Any, items: list[Any] | None = None) -> None:
        self.must("PUT", path_of(collection), settings)
        if items:
            self.post(collection, "/items", {"items": items})

    def scroll(self, collection: str, **options: Any) -> Iterator[Any]:
        while True:
            page = self.post(collection, "/scroll", options)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            options["cursor"] = page["next_cursor"]

    def wait_for_training(self, collection: str) -> None:
        path = path_of(collection)
        wait_until(lambda: self.get(path)["index"]["state"] == "ready", "training", 300)

    def ended(self, job: Any) -> Any:
        path = f"/v1/jobs/{job['id']}"
        wait_until(lambda: self.get(path)["state"] != "running", "a job to end", 300)
        return self.get(path)

    def running_jobs(self) -> list[str]:
        return [job["id"] for job in self.get("/v1/jobs")["jobs"] if job["state"] == "running"]

    def cancel_jobs(self) -> None:
        for job in reversed(self.running_jobs()):
            self.must("DELETE", f"/v1/jobs/{job}")

    def metrics(self) -> dict[str, float]:
        """By name and labels, as they are written."""
        lines = self.must("GET", "/metrics").body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}
