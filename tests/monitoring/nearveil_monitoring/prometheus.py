"""A Prometheus on loopback, with the configuration in docker/."""

import math
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml
from nearveil_drills.client import HOST, Client
from nearveil_drills.drill import wait_until

from .files import DOCKER, read_yaml


def configure(folder: Path, port: int, key_file: Path) -> Path:
    """A copy that differs only in its target, the path of its key, and its pace."""
    path = Path(shutil.copytree(DOCKER / "prometheus", folder / "prometheus")) / "prometheus.yml"
    config = read_yaml(path)
    config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"] = [f"{HOST}:{port}"]
    job["authorization"]["credentials_file"] = str(key_file)
    path.write_text(yaml.safe_dump(config))
    return path


class Prometheus:
    def __init__(self, port: int) -> None:
        self.client = Client(port, key="")

    def ask(self, route: str, parameters: dict[str, Any]) -> Any:
        return self.client.get(f"/api/v1/{route}?{urlencode(parameters)}")["data"]

    def label_values(self, label: str, selector: str) -> list[str]:
        return list(self.ask(f"label/{label}/values", {"match[]": selector}))

    def series_with_data(self, expression: str) -> list[dict[str, str]]:
        """The labels of each series that had a number, and not NaN, in the last minute."""
        now = time.time()
        window = {"query": expression, "start": now - 60, "end": now, "step": 1}
        return [
            series["metric"]
            for series in self.ask("query_range", window)["result"]
            if any(math.isfinite(float(value)) for _, value in series["values"])
        ]


@contextmanager
def running(config: Path) -> Iterator[Prometheus]:
    # Given port 0, it would not say which it got.
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={config.parent}/data",
        f"--web.listen-address={HOST}:{port}",
        "--log.level=warn",
    ]
    with subprocess.Popen(["prometheus", *flags]) as process:
        try:
            prometheus = Prometheus(port)
            wait_until(lambda: prometheus.client.send("GET", "/-/ready").is_ok, "Prometheus")
            yield prometheus
        finally:
            process.kill()
