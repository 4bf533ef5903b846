"""Checks the monitoring in docker/ against a real server. Run it through .ci/monitoring."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random
from string import Template
from typing import Any

from nearveil_drills.client import HOST, Client
from nearveil_drills.drill import Drill, wait_until
from nearveil_drills.server import Server, serving

from . import files, prometheus, workload
from .prometheus import Prometheus

SCRAPES = 5


def promtool(drill: Drill, *arguments: str | Path, text: bytes = b"") -> None:
    status = subprocess.run(["promtool", *arguments], input=text).returncode
    drill.expect(status == 0, f"promtool {arguments[0]} {arguments[1]}")


def make_metrics_key(drill: Drill, server: Server) -> Path:
    script = shutil.copy(files.DOCKER / "make-metrics-key", server.folder)
    secrets = server.folder / "secrets"
    secrets.mkdir()
    (secrets / "admin.key").write_text(server.client.key)
    subprocess.run([script, f"http://{HOST}:{server.client.port}"], check=True)
    scraper = Client(server.client.port, (secrets / "metrics.key").read_text().strip())
    paths = ["/v1/keys", "/v1/collections/plain/items/0"]
    outcomes = (scraper.send("GET", path).outcome for path in paths)
    drill.expect_only("the metrics key on other routes", outcomes, "403 forbidden")
    return secrets / "metrics.key"


def load_while_scraped(client: Client, scraper: Prometheus, random: Random) -> None:
    def is_scraped_enough() -> bool:
        workload.send_round(client, random)
        return bool(scraper.series_with_data(f"sum_over_time(up[1m]) >= {SCRAPES}"))

    wait_until(is_scraped_enough, f"{SCRAPES} scrapes", 60)


def resolve_variables(drill: Drill, board: Any, scraper: Prometheus) -> dict[str, str]:
    """As Grafana would when the dashboard is first opened."""
    values = {"__rate_interval": "4s"}
    for variable in board["templating"]["list"]:
        if query := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
            choices = scraper.label_values(query[2], Template(query[1]).substitute(values))
            drill.expect(bool(choices), f"${variable['name']} offers {choices}")
            values[variable["name"]] = variable.get("allValue") or choices[0]
    return values


def check_panels(drill: Drill, scraper: Prometheus) -> None:
    board = json.loads(files.DASHBOARD.read_text())
    values = resolve_variables(drill, board, scraper)
    for panel in (it for it in board["panels"] if it["type"] != "row"):
        for target in panel["targets"]:
            found = scraper.series_with_data(Template(target["expr"]).substitute(values))
            legend = target["legendFormat"]
            needed = set(re.findall(r"{{(\w+)}}", legend))
            drill.expect(
                bool(found) and all(needed <= labels.keys() for labels in found),
                f"{panel['title']}: {len(found)} series for {legend}",
            )


def check_rules(drill: Drill, scraper: Prometheus) -> None:
    """The unit tests invent their series, so they would not notice one that was renamed."""
    expressions = " ".join(rule["expr"] for rule in files.rules())
    selectors = re.findall(r"\b(?:nearveil_|process_|up\b)\w*(?:{.*?})?", expressions)
    # The workload does not provoke every status.
    for selector in sorted({re.sub(r'status=~?".*?"', 'status!=""', it) for it in selectors}):
        drill.expect(bool(scraper.series_with_data(selector)), f"the rules' {selector} exists")
    firing = scraper.series_with_data('ALERTS{alertstate="firing"}')
    drill.expect_only("firing", (it["alertname"] for it in firing), "NearveilCollectionDamaged")


def main() -> int:
    drill, random = Drill(Path(sys.argv[1]), seconds=None), Random(0)
    with drill.part("The files"):
        files.check_dashboard(drill)
        files.check_compose(drill)
        files.check_rules_have_tests(drill)
        promtool(drill, "test", "rules", files.RULE_TESTS)
    with drill.part("A server under load"), serving(drill.binary) as server:
        workload.prepare(server, random)
        key_file = make_metrics_key(drill, server)
        config = prometheus.configure(server.folder, server.client.port, key_file)
        promtool(drill, "check", "config", config)
        with prometheus.running(config) as scraper:
            load_while_scraped(server.client, scraper, random)
            check_panels(drill, scraper)
            check_rules(drill, scraper)
        promtool(drill, "check", "metrics", text=server.client.must("GET", "/metrics").body)
    print(f"{drill.met} met, {drill.failed} failed")
    return 1 if drill.failed else 0


sys.exit(main())
