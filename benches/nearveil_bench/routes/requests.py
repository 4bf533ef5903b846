"""The routes that answer at once, on a full collection."""

from itertools import islice

from ..common import Json
from ..service import encode
from . import records, yardsticks
from .meter import Growth
from .subject import COLLECTIONS, MAIN, Call, CollectionSubject
from .yardsticks import NOTHING, Cost

MANY, THRESHOLD, STRICT = 100, 0.8, 0.95
TENTH = {"field": "year", "eq": 2020}


def _post(route: str, bodies: list[Json]) -> list[Call]:
    return [("POST", f"{MAIN}/{route}", body) for body in bodies]


def _search(it: CollectionSubject, *, top: bool) -> tuple[Cost, Growth]:
    """The work of one query, as the index is designed."""
    if it.kind == "vector":
        return yardsticks.scan(4 * records.DIM * it.count**0.5), "sqrt"
    # Bands serve only thresholds, and not small sets; rare shingles serve any query of a text.
    if it.lossy or it.kind == "set" or (top and it.kind == "fields"):
        return yardsticks.scan(records.ELEMENTS[it.kind] * it.count), "linear"
    return NOTHING, "constant"


def _spread(it: CollectionSubject, count: int) -> list[str]:
    return [str(row * it.count // count) for row in range(count)]


def reads(it: CollectionSubject) -> None:
    for name, path in (
        ("describe", MAIN),
        ("list", COLLECTIONS),
        ("leakage", f"{MAIN}/leakage"),
        ("metrics", "/metrics"),
    ):
        it.read(name, [("GET", path)], by_kind=False)
    it.run(["list"], it.meter.cost("list", "route"), by_kind=False)
    it.run(["leakage", "main"], it.meter.cost("leakage", "route"), by_kind=False)

    ids = _spread(it, records.BLOCK)
    it.read("get one", [("GET", f"{MAIN}/items/{each}") for each in ids], by_kind=False)
    it.read(f"get {MANY}", _post("get", [{"ids": ids[at::10]} for at in range(10)]))
    it.read(f"scroll {MANY}", _post("scroll", [{"limit": MANY}]))
    [filtered] = _post("scroll", [{"limit": MANY, "filter": TENTH}])
    payloads = yardsticks.parse([encode(records.payload(row)) for row in range(1000)], it.count)
    first = it.prepared(filtered)
    it.meter.time("first filter on a field", first, it.trip + payloads, "linear", by_kind=False)
    it.read(f"scroll {MANY}, filtered", [filtered])
    it.read("explain", _post("explain", [{"a": it.contents[0], "b": it.contents[1]}]))


def queries(it: CollectionSubject) -> None:
    def asking(**options: object) -> list[Call]:
        return _post("query", [content | options for content in it.contents])

    work, growth = _search(it, top=True)
    it.read("query, top 10", asking(), work, growth)
    it.read("query, threshold", asking(threshold=THRESHOLD), *_search(it, top=False))
    it.read("query, filtered", asking(filter=TENTH), work, growth)
    by_id = _post("query", [{"id": each} for each in _spread(it, records.BLOCK)])
    it.read("query, by id", by_id, work, growth)
    everything = yardsticks.scan(4 * records.ELEMENTS[it.kind] * it.count)
    it.read("query, exact", asking(exact=True), everything, "linear")
    batches = [{"queries": it.contents[at : at + 20]} for at in range(0, records.BLOCK, 20)]
    it.read("batch of 20", _post("query/batch", batches), work * 20, growth)
    (file := it.folder / "query.jsonl").write_bytes(encode(it.contents[0]))
    wrapped = it.meter.cost("query, top 10", "route")
    it.run(["query", "main", file], wrapped, growth, by_kind=False)


def writes(it: CollectionSubject) -> None:
    """Few enough that a collection of 1,000 stays near that size."""
    unseen = records.unseen(it.kind)

    def batches(count: int, size: int, **options: object) -> list[Call]:
        bodies = [{"items": list(islice(unseen, size))} | options for _ in range(count)]
        return _post("items", bodies)

    it.write("upsert one", batches(15, 1))
    it.write(f"upsert {MANY}", batches(3, MANY))
    it.write("unless_similar", batches(15, 1, unless_similar=STRICT), *_search(it, top=False))
    paths = [f"{MAIN}/items/{each}" for each in _spread(it, 15)]
    it.write(
        "set payload",
        [("PUT", f"{path}/payload", records.payload(0)) for path in paths],
        by_kind=False,
    )
    it.write("delete one", [("DELETE", path) for path in paths[1:]], by_kind=False)
    added = [[f"new-{15 + at * MANY + row}" for row in range(MANY)] for at in range(3)]
    it.write(f"delete {MANY}", _post("delete", [{"ids": ids} for ids in added]), by_kind=False)
    # The first of these also indexes the field, which the median leaves out.
    shelves = [{"filter": {"field": "shelf", "eq": shelf}} for shelf in range(501, 506)]
    ids = yardsticks.parse([b'{"id":"123456"}'] * 100, it.count // 1000)
    it.write("delete 0.1% by filter", _post("delete", shelves), ids, "linear", by_kind=False)
