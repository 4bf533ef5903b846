"""Inserts until the indexes have no more room, and then makes room again."""

from collections import Counter
from random import Random

from .. import records
from ..client import Client, Reply, path_of
from ..drill import Drill, DrillError, listed, wait_until
from ..records import Json

BATCH = 1000
DIM = 1024
# Far more than fit under the cap.
MOST_ITEMS = 2_000_000
FULL, BUSY = "507 memory_full", "503 overloaded"


def content(kind: str, number: int) -> Json:
    random = Random(number)
    return (
        records.vector_b64(random, DIM)
        if kind == "vector"
        else {"text": records.words(random, 200)}
    )


def fill_and_empty(drill: Drill, client: Client, kind: str) -> None:
    outcomes = Counter[str]()

    def patiently(rest: str, body: Json) -> Reply:
        """Tries again after a 503, as a client should."""
        replies = []

        def is_answered() -> bool:
            replies.append(client.send("POST", path_of("target", rest), body))
            outcomes[replies[-1].outcome] += 1
            return replies[-1].outcome != BUSY

        wait_until(is_answered, f"a reply to {rest} other than 503", 60)
        return replies[-1]

    def insert(first: int) -> Reply:
        items = [{"id": it} | content(kind, it) for it in range(first, first + BATCH)]
        return patiently("/items", {"items": items})

    def check_query(what: str, number: int, options: Json, may_refuse: bool = False) -> None:
        reply = patiently("/query", content(kind, number) | options)
        is_right = reply.is_ok and reply.json()["hits"][0]["id"] == str(number)
        is_refused = may_refuse and reply.outcome == FULL
        drill.expect(is_right or is_refused, f"{what}: {reply.outcome} in {reply.seconds:.2f} s")

    settings = records.settings(kind, "encrypted") | ({"dim": DIM} if kind == "vector" else {})
    client.create("target", settings)
    count = 0
    while (reply := insert(count)).is_ok:
        if (count := count + BATCH) > MOST_ITEMS:
            raise DrillError(f"{count:,} items were taken, and none refused")
    drill.expect(reply.outcome == FULL, f"after {count:,} items: {reply.outcome}")
    check_query("a threshold query", 1, {"threshold": 0.9})
    # On text, this one builds another index, for which there may be no room.
    check_query("a top-k query", 2, {"k": 10}, may_refuse=kind == "text")

    # A purge holds the survivors twice, so the first, with nearly all of them, is the hardest.
    for first, end in ((0, BATCH), (BATCH, count // 2)):
        for at in range(first, end, BATCH):
            patiently("/delete", {"ids": list(range(at, min(at + BATCH, end)))})
        reply, left = patiently("/purge", {}), client.get(path_of("target"))["count"]
        what = f"a purge down to {left:,} items: {reply.outcome} in {reply.seconds:.1f} s"
        drill.expect(reply.is_ok and left == count - end, what)
    drill.expect_only("another insert", [insert(count).outcome], "200")
    check_query("a top-k query", count, {"k": 10})
    drill.expect(set(outcomes) <= {"200", FULL, BUSY}, f"in all: {listed(outcomes)}")
