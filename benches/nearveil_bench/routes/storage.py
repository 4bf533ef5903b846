"""The operations that read or write all that a collection stores."""

from functools import partial

from ..common import BenchError
from . import records, yardsticks
from .subject import COLLECTIONS, MAIN, CollectionSubject


def load(it: CollectionSubject) -> None:
    spares = [f"{COLLECTIONS}/spare-{at}" for at in range(3)]
    it.write("create", [("PUT", path, it.settings) for path in spares], by_kind=False)
    wrapped = it.meter.cost("create", "route")
    it.run(["create", "spare", "--settings", it.settings_file()], wrapped, by_kind=False)
    for path in [*spares, f"{COLLECTIONS}/spare"]:
        it.send(("DELETE", path))

    comparable = it.kind == "set" and not it.lossy
    compare = {"compare": {"epsilon": 2, "budget": 1e6}} if comparable else {}
    it.send(("PUT", MAIN, it.settings | compare))
    file = records.file(it.kind, it.count)
    should = yardsticks.parse(records.first_lines(it.kind), it.count)
    should += yardsticks.flush(file.stat().st_size) + it.assignment(it.count)
    if not it.meter.time(
        "import", partial(it.fill, "POST", MAIN, "import", file), should, "linear"
    ):
        raise BenchError("the collection was not filled")


def upkeep(it: CollectionSubject) -> None:
    size = it.stored_bytes()
    copy = yardsticks.copy(size)
    purge = it.prepared(("POST", f"{MAIN}/purge"))
    it.meter.time("purge", purge, copy + yardsticks.flush(size), "linear")

    it.client.close()
    it.server.stop()
    key, new_key = it.folder / "key", it.folder / "new-key"
    files: list[object] = ["--data-dir", it.folder / "data", "--key-file", key]
    it.run(["verify", *files], copy, "linear")
    it.command("keygen", new_key)
    it.run(["rotate-key", new_key, *files], yardsticks.flush(0), by_kind=False)
    if it.meter.timings["`nearveil rotate-key`"].outcome == "done":
        new_key.replace(key)

    def start() -> bool:
        it.server.start()
        it.until_indexed(MAIN)
        return True

    if not it.meter.time("restart", start, it.launch + copy + it.index, "linear"):
        raise BenchError("the server did not start again")


def move(it: CollectionSubject) -> None:
    """Last, since the collection is gone if its restore is cancelled."""
    file = it.folder / "snapshot"
    save = partial(it.client.send, "GET", f"{MAIN}/snapshot", save_to=file)
    saved = it.meter.time(
        "snapshot", save, lambda _: it.trip + yardsticks.copy(file.stat().st_size), "linear"
    )
    overwrite = yardsticks.flush(it.stored_bytes())
    dropped = it.meter.time("drop", it.prepared(("DELETE", MAIN)), overwrite, "linear")
    if not (saved and dropped):
        raise BenchError("there is nothing to restore")
    size = file.stat().st_size
    should = yardsticks.copy(size) + yardsticks.flush(size) + it.index
    it.meter.time("restore", partial(it.fill, "PUT", MAIN, "snapshot", file), should, "linear")
