"""Creates a collection, searches it, deduplicates it and drops it, checking each reply."""

import json
import time

from nearveil_client.api.collections import create_collection, drop_collection
from nearveil_client.api.items import upsert_items
from nearveil_client.api.jobs import get_job, get_job_rows
from nearveil_client.api.leakage import get_leakage
from nearveil_client.api.matching import start_dedup
from nearveil_client.api.search import query
from nearveil_client.models import (
    DedupRequest,
    DedupResult,
    DedupRow,
    Filter,
    NewItem,
    Payload,
    Privacy,
    Problem,
    Query,
    Settings,
    UpsertRequest,
)

from connection import connect, ok

NAME = "python-tour"
client = connect()

# Create a collection.
settings = Settings(kind="vector", dim=3, privacy=Privacy(mode="encrypted"))
assert ok(create_collection.sync(NAME, client=client, body=settings)).count == 0

# Store three items. The last is nearly a copy of the first.
items = [
    NewItem(id="a", vector=[1, 0, 0], payload=Payload.from_dict({"year": 2019})),
    NewItem(id="b", vector=[0, 1, 0], payload=Payload.from_dict({"year": 2022})),
    NewItem(id="c", vector=[1, 0.1, 0], payload=Payload.from_dict({"year": 2024})),
]
assert ok(upsert_items.sync(NAME, client=client, body=UpsertRequest(items))).inserted == 3

# Search. The filter rules out the best match.
recent = Query(vector=[1, 0, 0], filter_=Filter(field="year", gte=2020), with_payload=True)
hits = ok(query.sync(NAME, client=client, body=recent)).hits
assert [hit.id for hit in hits] == ["c", "b"]
assert hits[0].payload and hits[0].payload["year"] == 2024
print("hits:", [(hit.id, hit.score) for hit in hits])

# Ask what the collection leaks.
report = ok(get_leakage.sync(NAME, client=client))
assert report.guarantee.kind == "encryption_at_rest"
print("leakage:", report.summary)

# Run a job, and read its rows, which come as JSON lines.
job = ok(start_dedup.sync(NAME, client=client, body=DedupRequest(threshold=0.99)))
while job.state == "running":
    time.sleep(0.1)
    job = ok(get_job.sync(job.id, client=client))
assert isinstance(job.result, DedupResult) and job.result.duplicates == 1, job
lines = ok(get_job_rows.sync(job.id, client=client)).splitlines()
rows = [DedupRow.from_dict(json.loads(line)) for line in lines]
assert [(row.id, row.duplicate_of) for row in rows] == [("c", "a")]
print("duplicates:", lines)

# An error has a code for programs, and names the field at fault.
too_short = UpsertRequest([NewItem(id="d", vector=[1, 0])])
problem = upsert_items.sync(NAME, client=client, body=too_short)
assert isinstance(problem, Problem)
assert (problem.status, problem.code, problem.field) == (422, "invalid", "items[0].vector")
print("error:", problem.detail)

assert ok(drop_collection.sync(NAME, client=client)).deleted == 3
