"""Jobs, comparisons, and the commands that work through a whole file."""

from functools import partial

from ..common import Json
from ..cores import ALL
from ..sections.comparison import Anonymizer
from ..service import HOST
from . import records, yardsticks
from .meter import Growth
from .subject import COLLECTIONS, MAIN, CollectionSubject
from .yardsticks import Cost, typical

SAMPLE, COPY = f"{COLLECTIONS}/sample", f"{COLLECTIONS}/copy"
SAMPLE_RECORDS = 10_000  # the most that can be clustered
AUDITED = (200, 1000)  # beside the small collection, and beside the large one
COMPARISON_ROUTES = [
    ("POST", "/v1/anonymizer/sessions"),
    ("POST", f"{MAIN}/compare"),
    ("POST", f"{MAIN}/compare/answer"),
    ("POST", "/v1/anonymizer/decrypt"),
]


def _threshold(it: CollectionSubject) -> float:
    return 0.95 if it.kind == "vector" else 0.8


def _sample_size(it: CollectionSubject) -> int:
    return min(it.count, SAMPLE_RECORDS)


def on_a_sample(it: CollectionSubject) -> None:
    """Clustering at its limit, and the commands that wrap a route, beside that route."""
    count = _sample_size(it)
    file = records.file(it.kind, count)
    shared = {} if it.kind == "vector" and not it.lossy else {"sketch_like": "main"}
    for path in SAMPLE, COPY:
        it.send(("PUT", path, it.settings | shared))
    imported = typical("route", partial(it.client.send, "POST", f"{SAMPLE}/import", file), 1)
    it.until_indexed(SAMPLE)
    it.run(["import", "copy", file], imported, "linear", records=count, by_kind=False)
    it.until_indexed(COPY)
    scrolled = typical("route", it.prepared(("POST", f"{SAMPLE}/scroll", {"limit": count})), 1)
    it.run(["export", "sample"], scrolled, "linear", records=count, by_kind=False)

    it.command("keygen", secret := it.folder / "secret")
    flags = ["--secret-file", secret, "--settings", it.settings_file(sketched_by="client")]
    it.run(["sketch", "sample", file, *flags], imported, "linear", records=count)

    cluster = partial(it.job, f"{SAMPLE}/cluster", {"clusters": 50})
    job = it.meter.time(
        "cluster", cluster, yardsticks.clustering(count), "quadratic", records=count
    )
    if job:
        _job_routes(it, f"/v1/jobs/{job['id']}", count)

    name, growth = "link, two samples", _matching_growth(it)
    link = partial(it.job, f"{SAMPLE}/link", {"with": "copy", "threshold": _threshold(it)})
    should = yardsticks.pairs(count**2) if it.lossy_sets else _matching(it, count) * 2
    it.meter.time(name, link, should, growth, records=count)
    if it.mode != "none":  # the command does the same in every mode
        return
    arguments: list[object] = ["link", "sample", "copy", "--threshold", _threshold(it)]
    it.run(arguments, it.meter.cost(name, "route"), growth, records=count, by_kind=False)


def _job_routes(it: CollectionSubject, path: str, count: int) -> None:
    it.meter.records = count  # a job's size is its own, and not the main collection's
    it.read("job", [("GET", path)], growth="linear", by_kind=False)
    it.read("job rows", [("GET", f"{path}/rows")], growth="linear", by_kind=False)
    it.read("list jobs", [("GET", "/v1/jobs")], by_kind=False)
    running = it.send(("POST", f"{SAMPLE}/cluster", {"clusters": 50})).json()
    it.write("cancel a job", [("DELETE", f"/v1/jobs/{running['id']}")], by_kind=False)
    it.meter.records = it.count


def _matching_growth(it: CollectionSubject) -> Growth:
    return "quadratic" if it.lossy_sets else "linear"


def _matching(it: CollectionSubject, count: int) -> Cost:
    """Indexing the records, and for vectors looking each up."""
    return it.index * (count / it.count) + it.assignment(count)


def matching(it: CollectionSubject) -> None:
    body = {"threshold": _threshold(it)}
    if it.lossy_sets:
        count = _sample_size(it)
        dedup, should = partial(it.job, f"{SAMPLE}/dedup", body), yardsticks.pairs(count**2 / 2)
        it.meter.time("dedup", dedup, should, "quadratic", records=count)
        return
    should = _matching(it, it.count)
    link = partial(it.job, f"{MAIN}/link", body | {"with": "sample"})
    it.meter.time("link, with a sample", link, should, "linear")
    it.meter.time("dedup", partial(it.job, f"{MAIN}/dedup", body), should, "linear")
    if it.mode == "none":  # the command has no modes
        file = records.file(it.kind, it.count)
        it.run(["dedup", file, "--threshold", _threshold(it)], should, "linear")


def audits(it: CollectionSubject) -> None:
    count = AUDITED[it.count > records.BLOCK]
    body = {"collection": it.settings, "items": it.contents[:count]}
    one_pass = it.index * (count / it.count) + yardsticks.pairs(count**2)

    def each_row(job: Json) -> Cost:
        rows = it.send(("GET", f"/v1/jobs/{job['id']}/rows")).reply.splitlines()
        return one_pass * len(rows)

    audit = partial(it.job, "/v1/leakage/audit", body)
    it.meter.time("audit", audit, each_row, "quadratic", records=count)
    if it.mode == "noise":  # only it has an epsilon to tune
        privacy = {k: v for k, v in it.settings["privacy"].items() if k != "epsilon"}
        goal = {"collection": it.settings | {"privacy": privacy}, "min_recall": 0.5}
        tune = partial(it.job, "/v1/leakage/tune", body | goal)
        it.meter.time("tune", tune, each_row, "quadratic", records=count)
        arguments = ["audit", records.file(it.kind, count), "--settings", it.settings_file()]
        it.run(
            arguments, it.meter.cost("audit", "route"), "quadratic", records=count, by_kind=False
        )


def comparison(it: CollectionSubject) -> None:
    """Its four routes need a requester's cryptography, so the command calls them."""
    if it.kind != "set" or it.lossy:
        return
    (file := it.folder / "own").write_text("\n".join(it.contents[0]["set"]))
    with Anonymizer(ALL) as anonymizer:
        flags = ["--collection", "main", "--id", 0, "--anonymizer"]

        def compare() -> bool:
            it.client.called.update(COMPARISON_ROUTES)
            return it.command("compare", file, *flags, f"http://{HOST}:{anonymizer.port}")

        it.meter.time("`nearveil compare`", compare, yardsticks.comparison())
