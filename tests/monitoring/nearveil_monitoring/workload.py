"""A server with something to show in every panel."""

from random import Random

from nearveil_drills import records
from nearveil_drills.client import Client, path_of
from nearveil_drills.server import Server

COLLECTIONS = {
    "plain": records.settings("text"),
    "sealed": records.settings("vector", "encrypted"),
    "noisy": records.settings("vector", "noise"),
}
DAMAGED = "damaged"


def prepare(server: Server, random: Random) -> None:
    """Restarts it, to find a collection damaged."""
    server.client.create(DAMAGED, records.settings("set"))
    server.kill()
    for name in server.data.glob("collections/*/name"):
        if name.read_text() == DAMAGED:
            (name.parent / "1/manifest.json").write_text("{")
    server.must_start()

    client = server.client
    for collection, settings in COLLECTIONS.items():
        client.create(collection, settings, records.items(settings["kind"], 500, random))
    audit = {
        "collection": COLLECTIONS["noisy"],
        "items": records.items("vector", 200, random),
        "only": ["linkage"],
        "publish_to": "noisy",
    }
    client.ended(client.must("POST", "/v1/leakage/audit", audit).json())


def send_round(client: Client, random: Random) -> None:
    for collection, settings in COLLECTIONS.items():
        client.post(collection, "/query", records.content(settings["kind"], random))
    client.send("GET", path_of("missing"))
    client.send("POST", path_of(DAMAGED, "/query"), {"id": "0"})
