"""A server on loopback and a temporary folder, and what Linux says of its process."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .client import HOST, Client
from .drill import DrillError, wait_until


class Server:
    client: Client
    process: subprocess.Popen[bytes]

    def __init__(self, command: Sequence[str | Path], folder: Path, data: Path) -> None:
        self.command, self.folder, self.data = command, folder, data

    def start(self) -> bool:
        """False if it exits instead."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NEARVEIL_")}
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                self.command, stderr=log, env=environment | {"NO_COLOR": "1"}
            )

        def address() -> re.Match[str] | None:
            return re.search(r"listening on http://[\d.]+:(\d+)\n", self.log())

        wait_until(lambda: address() or self.process.poll() is not None, "a start", 120)
        if found := address():
            self.client = Client(int(found[1]), (self.folder / "api.key").read_text().strip())
        return found is not None

    def must_start(self) -> None:
        if not self.start():
            raise DrillError(f"the server did not start: {self.last_words()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def last_words(self) -> str:
        return self.log().strip().rpartition("\n")[2]

    def check_alive(self) -> None:
        if (code := self.process.poll()) is not None:
            raise DrillError(f"the server ended with status {code}: {self.last_words()}")

    def status(self, field: str) -> int:
        self.check_alive()
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        if found := re.search(rf"^{field}:\s*(\d+)", text, re.MULTILINE):
            return int(found[1])
        raise DrillError("the server is ending")

    def resident_mib(self) -> float:
        return self.status("VmRSS") / 1024

    def peak_mib(self) -> float:
        return self.status("VmHWM") / 1024

    def cpu_seconds(self) -> float:
        self.check_alive()
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(
    binary: Path, *flags: str, data: Path | None = None, launcher: Sequence[str] = ()
) -> Iterator[Server]:
    """Keys and logs stay out of `data`. A `launcher` must exec the command that follows it."""
    with tempfile.TemporaryDirectory(prefix="nearveil-drill-") as name:
        folder = Path(name)
        data = data or folder / "data"
        for key in ("master.key", "api.key"):
            subprocess.run([binary, "keygen", folder / key], check=True, capture_output=True)
        options = [
            f"--listen={HOST}:0",
            f"--data-dir={data}",
            f"--key-file={folder}/master.key",
            f"--api-key-file={folder}/api.key",
            f"--audit-log={folder}/audit.log",
        ]
        server = Server([*launcher, binary, "serve", *options, *flags], folder, data)
        try:
            server.must_start()
            yield server
        except DrillError:
            # If the server has died, that is the cause to report.
            server.check_alive()
            raise
        finally:
            server.kill()
