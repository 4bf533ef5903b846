"""Steers most generated requests to things that exist, so that they get past the first refusal."""

import os
from random import Random
from typing import Any

import schemathesis

from . import records
from .client import Client
from .workload import COLLECTIONS, IDS, kind_of

JOBS_VARIABLE = "NEARVEIL_DRILL_JOBS"
# A generated filter can delete everything, so deletes get a collection of their own.
EXPENDABLE = "set-expendable"
CONTENT_FIELDS = {*records.KINDS, "vector_b64", "sketch"}

random = Random(1)


def prepare(client: Client) -> None:
    client.create(EXPENDABLE, records.settings("set"), records.items("set", IDS, Random(1)))


def with_content(record: Any, collection: str, *dropped: str) -> Any:
    """Its other fields stay as they were generated."""
    if not isinstance(record, dict):
        return record
    others = {name: it for name, it in record.items() if name not in {*CONTENT_FIELDS, *dropped}}
    return others | records.content(kind_of(collection), random)


def steered_body(body: Any, route: str, collection: str) -> Any:
    if not isinstance(body, dict):
        return body
    match route, body:
        case "query", _:
            return with_content(body, collection, "id")
        case "batch", {"queries": list(queries)}:
            return body | {"queries": [with_content(it, collection, "id") for it in queries]}
        case "items", {"items": list(items)}:
            return body | {"items": [with_content(it, collection) for it in items]}
        case "explain", _:
            return body | {side: with_content(body.get(side), collection, "id") for side in "ab"}
        case "link", _:
            return body | {"with": f"{collection}-twin"}
        case _:
            return body


def before_call(context: Any, case: Any, kwargs: Any) -> None:
    path, parameters = case.operation.path, case.path_parameters
    if random.random() < 0.15:
        return
    if case.headers:
        case.headers.pop("Nearveil-Collection-Key", None)
    if path.startswith("/v1/jobs/"):
        parameters["id"] = random.choice(os.environ[JOBS_VARIABLE].split())
    route = path.rpartition("/")[2]
    makes_or_drops = route in ("{collection}", "snapshot") and case.method != "GET"
    if "{collection}" not in path or makes_or_drops:
        return
    collection = EXPENDABLE if route == "delete" else random.choice(COLLECTIONS)
    parameters["collection"] = collection
    if "{id}" in path:
        parameters["id"] = str(random.randrange(IDS))
    if random.random() < 0.7:
        case.body = steered_body(case.body, route, collection)


# The drill's own process imports this too, but sends nothing through schemathesis.
schemathesis.hook(before_call)
