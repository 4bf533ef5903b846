"""Checks of the files in docker/ that need nothing running."""

import json
import os
from pathlib import Path
from typing import Any

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from nearveil_drills.drill import Drill

from . import dashboard

DOCKER = Path(__file__).parents[3] / "docker"
DASHBOARD = DOCKER / "grafana/dashboards/nearveil.json"
RULE_TESTS = Path(__file__).parents[1] / "alerts.yml"


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


def rules() -> list[Any]:
    groups = read_yaml(DOCKER / "prometheus/alerts.yml")["groups"]
    return [rule for group in groups for rule in group["rules"]]


def check_dashboard(drill: Drill) -> None:
    built = dashboard.as_json()
    if os.environ.get("NEARVEIL_UPDATE_DASHBOARD"):
        DASHBOARD.write_text(built)
    drill.expect(
        DASHBOARD.read_text() == built,
        "the dashboard is what the SDK builds (NEARVEIL_UPDATE_DASHBOARD=1 rewrites it)",
    )
    register_default_plugins()
    saved = json.loads(DASHBOARD.read_text())
    read_back = json.loads(json.dumps(Dashboard.from_json(saved), cls=JSONEncoder))
    drill.expect(read_back == saved, "the SDK's models read it back with nothing lost")


def check_compose(drill: Drill) -> None:
    services = read_yaml(DOCKER / "compose.yaml")["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    drill.expect_only("published addresses", (it.split(":")[0] for it in ports), "127.0.0.1")
    for name, secret, config in [
        ("prometheus", "metrics.key", "prometheus/prometheus.yml"),
        ("grafana", "grafana.password", "grafana/grafana.ini"),
    ]:
        is_read = f"/run/secrets/{secret}" in (DOCKER / config).read_text()
        drill.expect(services[name]["secrets"] == [secret] and is_read, f"{name} has only {secret}")


def check_rules_have_tests(drill: Drill) -> None:
    cases = [case for test in read_yaml(RULE_TESTS)["tests"] for case in test["alert_rule_test"]]
    fired = {case["alertname"] for case in cases if case["exp_alerts"]}
    drill.expect(fired == {rule["alert"] for rule in rules()}, "every alert fires in a unit test")
