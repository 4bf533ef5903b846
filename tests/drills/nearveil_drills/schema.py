"""Checks replies against the served OpenAPI spec: to ordinary use, and to schemathesis's input."""

import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from typing import Any

import requests
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks
from schemathesis.specs.openapi.schemas import OpenApiSchema

from . import comparison, schema_hooks
from .client import HOST, PATIENCE_SECONDS, Client, Reply, encoded
from .drill import Drill, DrillError, listed
from .server import Server, serving
from .workload import COLLECTIONS, Workload

SEED = 1
EXAMPLES = 40
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@cache
def spec(port: int) -> OpenApiSchema:
    return schemathesis.openapi.from_url(f"http://{HOST}:{port}/openapi.json")


class CheckedClient(Client):
    """Raises on a reply that is outside the spec."""

    def send(self, method: str, path: str, body: Any = b"", discard: bool = False) -> Reply:
        url = f"http://{HOST}:{self.port}{path}"
        response = requests.request(
            method, url, data=encoded(body), headers=self.headers, timeout=PATIENCE_SECONDS
        )
        operation = spec(self.port).find_operation_by_path(method, path)
        if operation is None:
            raise DrillError(f"the spec lacks {method} {path}")
        names = re.findall(r"{(\w+)}", operation.path)
        case = operation.Case(path_parameters=dict.fromkeys(names, "_"))
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as failures:
            raise DrillError(f"{method} {path}: {failures.exceptions[0]}") from None
        return Reply(response.status_code, response.content, response.elapsed.total_seconds())


def replies(client: Client) -> Counter[tuple[str, str]]:
    """The server's own counts, by operation and status."""
    counts = Counter[tuple[str, str]]()
    for name, count in client.metrics().items():
        if name.startswith("nearveil_http_requests_total"):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', name))
            counts[f"{labels['method']} {labels['route']}", labels["status"]] = int(count)
    return counts


def unserved(client: Client, counts: Counter[tuple[str, str]]) -> list[str]:
    """The operations of the spec that have had no 2xx."""
    paths = client.get("/openapi.json")["paths"]
    operations = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    return sorted(operations - {operation for operation, status in counts if status[0] == "2"})


def use_every_route(drill: Drill, client: Client) -> None:
    """Random input seldom makes a valid sample or snapshot, or reaches every kind and mode."""
    workload = Workload(CheckedClient(client.port, client.key))
    for step in workload.steps | workload.rare_steps:
        with drill.part():
            for collection in COLLECTIONS if step in workload.steps else ["vector-noise"]:
                step(collection)
    with serving(drill.binary, "--anonymizer") as anonymizer:
        key_holder = CheckedClient(anonymizer.client.port, anonymizer.client.key)
        comparison.prepare(workload.client)
        comparison.compare(workload.client, key_holder)
        counts = replies(client) + replies(key_holder)
    missing = unserved(client, counts)
    drill.expect(not missing, f"{counts.total():,} replies; operations with no 2xx: {missing}")


def generate_input(drill: Drill, server: Server) -> None:
    client = server.client
    schema_hooks.prepare(client)
    before = replies(client)
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "--no-color", "run"),
        f"http://{HOST}:{client.port}/openapi.json",
        f"--header=Authorization: Bearer {client.key}",
        f"--checks={','.join(check.__name__ for check in CHECKS)}",
        f"--seed={SEED}",
        f"--max-examples={EXAMPLES}",
        "--phases=examples,coverage,fuzzing",
        "--generation-database=none",
        "--suppress-health-check=all",
    ]
    jobs = " ".join(job["id"] for job in client.get("/v1/jobs")["jobs"])
    hooks = {"SCHEMATHESIS_HOOKS": schema_hooks.__name__, schema_hooks.JOBS_VARIABLE: jobs}
    done = subprocess.run(
        command, cwd=server.folder, env=os.environ | hooks, capture_output=True, text=True
    )
    if done.returncode != 0:
        print(done.stdout, done.stderr)
    drill.expect(done.returncode == 0, f"schemathesis: {done.stdout.strip().splitlines()[-1:]}")
    server.check_alive()
    counts, statuses = replies(client) - before, Counter[str]()
    for (_, status), count in counts.items():
        statuses[status] += count
    drill.expect(max(statuses) < "500", f"{counts.total():,} replies: {listed(statuses)}")
    missing = unserved(client, counts)
    drill.expect(
        not any("/query" in it or "/items" in it for it in missing),
        f"it reached items and queries; operations with no 2xx: {missing}",
    )


def run(drill: Drill) -> None:
    # Both `requests` here and schemathesis would otherwise obey a proxy's variables.
    os.environ["no_proxy"] = HOST
    with serving(drill.binary) as server:
        with drill.part("ordinary use"):
            use_every_route(drill, server.client)
        with drill.part("generated input"):
            generate_input(drill, server)
