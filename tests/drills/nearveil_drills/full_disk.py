"""Fills a small ext4 disk, by inserts and behind the server's back. It needs root."""

import errno
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from . import records
from .client import Client, path_of
from .drill import MIB, Drill, DrillError, wait_until
from .records import Json
from .server import Server, serving

DISK_BYTES = 256 * MIB
BATCH = 100
# Few of them catch a commit half way, so there are several.
INTERRUPTIONS = 10
FULL = "507 disk_full"


def system(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise DrillError(f"{command[0]} failed: {done.stderr.strip()}")


@contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="nearveil-disk-") as folder:
        image, mount = Path(folder, "image"), Path(folder, "mount")
        mount.mkdir()
        system("mkfs.ext4", "-q", "-m", "0", "-b", "4096", image, f"{DISK_BYTES // 1024}k")
        system("mount", "-o", "loop", image, mount)
        try:
            yield mount
        finally:
            system("umount", mount)


def fill(filler: Path, most_bytes: int = DISK_BYTES) -> None:
    """Grows `filler` to `most_bytes`, or until not one byte fits. It takes only milliseconds."""
    step = most_bytes
    with filler.open("ab") as file:
        while step and (size := filler.stat().st_size) < most_bytes:
            try:
                os.posix_fallocate(file.fileno(), size, step)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                step //= 2


@dataclass
class Ledger:
    """What one collection was sent, and what the server acknowledged."""

    kind: str
    mode: str
    batches: int = 0
    stored: set[str] = field(default_factory=set)
    # A refused write may have reached the disk after all, but only as a whole.
    in_doubt: list[set[str]] = field(default_factory=list)

    def item(self, name: str) -> Json:
        random = Random(name)
        payload = {"padding": random.randbytes(2000).hex()}
        return {"id": name, "payload": payload} | records.content(self.kind, random)

    def insert(self, client: Client) -> str:
        names = [f"{self.batches}-{at}" for at in range(BATCH)]
        self.batches += 1
        body = {"items": [self.item(name) for name in names]}
        reply = client.send("POST", path_of(self.kind, "/items"), body)
        if reply.is_ok:
            self.stored.update(names)
        else:
            self.in_doubt.append(set(names))
        return reply.outcome

    def delete(self, client: Client, count: int) -> str:
        names = sorted(self.stored)[:count]
        reply = client.send("POST", path_of(self.kind, "/delete"), {"ids": names})
        self.stored -= set(names)
        if not reply.is_ok:
            self.in_doubt.append(set(names))
        return reply.outcome

    def faults(self, client: Client) -> Iterator[str]:
        found = {item["id"]: item for item in client.scroll(self.kind, limit=1000)}
        if lost := self.stored - set(found):
            yield f"{len(lost)} lost"
        if extra := set(found).difference(self.stored, *self.in_doubt):
            yield f"{len(extra)} back from the dead"
        if any(0 < len(batch & set(found)) < len(batch) for batch in self.in_doubt):
            yield "half a batch"
        kept = ["payload"] if self.mode == "noise" else ["payload", self.kind]
        if any(found[name][it] != self.item(name)[it] for name in found for it in kept):
            yield "altered items"
        for name in Random(0).sample(sorted(self.stored), 10):
            query = {self.kind: self.item(name)[self.kind], "k": 1, "exact": True}
            if [hit["id"] for hit in client.post(self.kind, "/query", query)["hits"]] != [name]:
                yield "a wrong answer"


class Scene:
    def __init__(self, drill: Drill, server: Server, disk: Path) -> None:
        self.drill, self.server, self.filler = drill, server, disk / "filler"
        self.ledgers = [
            Ledger("vector", "encrypted"),
            Ledger("text", "none"),
            Ledger("set", "noise"),
        ]
        for ledger in self.ledgers:
            server.client.create(ledger.kind, records.settings(ledger.kind, ledger.mode))
        drill.expect_only("first inserts", self.insert() + self.insert(), "200")

    def insert(self) -> list[str]:
        return [ledger.insert(self.server.client) for ledger in self.ledgers]

    def check_data(self, when: str) -> None:
        faults = [
            f"{ledger.kind}: {fault}"
            for ledger in self.ledgers
            for fault in ledger.faults(self.server.client)
        ]
        count = sum(len(ledger.stored) for ledger in self.ledgers)
        verdict = ", ".join(faults) or "all read back, and queries are right"
        self.drill.expect(not faults, f"{when}, of {count:,} acknowledged items: {verdict}")

    def check_full(self, *refusals_of_deletes: str) -> None:
        self.drill.expect_only("inserts", self.insert(), FULL)
        self.check_data("while full")
        client = self.server.client
        deletes = [ledger.delete(client, 10) for _ in range(3) for ledger in self.ledgers]
        self.drill.expect_only("deletes", deletes, "200", *refusals_of_deletes)
        self.check_data("after the deletes")

    def free_space(self) -> None:
        self.filler.unlink()
        seconds = wait_until(lambda: set(self.insert()) == {"200"}, "writes to resume")
        self.drill.note(f"writes resumed {seconds:.1f} s after space was freed, with no restart")
        self.check_data("with space again")
        self.server.kill()
        self.server.must_start()
        self.check_data("after kill -9 and a start")

    def restart_while_full(self) -> None:
        self.server.kill()
        fill(self.filler)
        if self.server.start():
            self.drill.note("it starts on the full disk")
            self.check_full(FULL)
            self.free_space()
            return
        words = self.server.last_words()
        is_clear = self.server.process.returncode == 1 and ("full" in words or "space" in words)
        self.drill.expect(is_clear, f"a start on the full disk is refused: {words}")
        self.filler.unlink()
        self.server.must_start()
        self.check_data("after a start with space again")
        wait_until(lambda: set(self.insert()) == {"200"}, "writes to resume")

    def write_until_refused(self, ledger: Ledger, stop: threading.Event) -> str:
        while (outcome := ledger.insert(self.server.client)) == "200" and not stop.is_set():
            pass
        return outcome

    def fill_during_writes(self, delay: float) -> None:
        stop = threading.Event()
        with ThreadPoolExecutor(len(self.ledgers)) as pool:
            writers = [pool.submit(self.write_until_refused, it, stop) for it in self.ledgers]
            time.sleep(delay)
            try:
                fill(self.filler)
            finally:
                stop.set()
        self.drill.expect_only("writes in flight", (it.result() for it in writers), "200", FULL)
        fill(self.filler)


@contextmanager
def scene(drill: Drill, title: str) -> Iterator[Scene]:
    with drill.part(title), small_disk() as disk, serving(drill.binary, data=disk / "data") as it:
        yield Scene(drill, it, disk)


def run(drill: Drill) -> None:
    if os.geteuid() != 0:
        raise DrillError("this drill mounts a disk image, so it must be run as root")

    with scene(drill, "filled by inserts") as it:
        fill(it.filler, DISK_BYTES // 3)
        while "200" in it.insert():
            pass
        it.check_full()
        purges = [it.server.client.send("POST", path_of(at.kind, "/purge")) for at in it.ledgers]
        drill.expect_only("purges", (reply.outcome for reply in purges), "200")
        it.free_space()

    with scene(drill, "filled by another file while idle") as it:
        # A purge with nothing to erase needs no space.
        drill.expect_only("deletes", [at.delete(it.server.client, 10) for at in it.ledgers], "200")
        fill(it.filler)
        it.check_full(FULL)
        others = [
            it.server.client.send("PUT", path_of("new"), records.settings("set")),
            it.server.client.send("POST", path_of("text", "/purge")),
            it.server.client.send("POST", "/v1/keys", {"scopes": ["read"]}),
        ]
        drill.expect_only("a collection, a purge, a key", (at.outcome for at in others), FULL)
        it.free_space()

    with scene(drill, "restarted while full") as it:
        it.restart_while_full()

    random = Random(1)
    for number in range(1, INTERRUPTIONS + 1):
        with scene(drill, f"filled in the middle of writes, round {number}") as it:
            it.fill_during_writes(random.uniform(0.05, 0.3))
            it.check_full(FULL)
            if number % 2:
                it.free_space()
            else:
                it.restart_while_full()
