"""What the release binary gives: accuracy over HTTP, the audit's attacks, latency and memory."""

import os
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from ..cargo import executable
from ..common import CACHE, BenchError
from ..cores import ALL
from ..data import real
from ..ours.index import environment
from ..ours.server import Collection, Nearveil, serve
from ..service import encode
from . import baselines
from .findings import Part
from .samples import (
    DATA,
    LSH,
    MINHASH,
    MODES,
    NOISY,
    RUNS,
    SPARSE,
    Sample,
    draw,
    in_mode,
    noise,
)

# The paper's own mechanisms, which the server has, by the data and family that they are tried on.
REFERENCE = {(real.GLOSSES, LSH): "hash", (SPARSE, MINHASH): "laplace"}
# The audit attacks what is stored once opened, which `encrypted` does not change.
ATTACKED = [mode for mode in MODES if mode != "encrypted"]
NOISELESS_AUDITS = 3  # runs, to save time: no verdict rests on them
ATTACKS = {
    "linkage_top1": "Linkage",
    "linkage_half_top1": "Linkage from half",
    "membership_auc": "Membership AUC",
    "attribute_accuracy": "Attribute accuracy",
}
LEAKS = {"label_information": "Label bits", "mutual_information_lower": "Identity bits"}
TIMED_DATA, TIMED_MODES, SIZES = [real.GLOSSES, SPARSE], ["none", noise(8)], [1500, 4500, 13_500]
LATENCY_SECONDS = 0.2


def accuracy(part: Part) -> None:
    with Nearveil(ALL) as server:
        for data in DATA:
            for run in range(RUNS):
                _search(server, draw(data, run), part)


def _search(server: Nearveil, sample: Sample, part: Part) -> None:
    for family, records in sample.forms.items():
        cases = {(family, mode): in_mode(records, mode) for mode in MODES}
        if mechanism := REFERENCE.get((sample.data, family)):
            if family == LSH:  # the mechanism makes its own kind of bucket
                records = records.with_settings(buckets="p_stable")
            for mode in map(noise, baselines.EPSILONS):
                cases[mechanism, mode] = in_mode(records, mode, mechanism=mechanism)
        bodies: list[bytes] = []
        for case, corpus in cases.items():
            collection = Collection(server, corpus)
            bodies = bodies or collection.batches()
            collection.write(bodies)
            collection.wait_until_ready()
            part.add(sample.data, *case, **sample.accuracy(collection.find()))
            server.call("DELETE", collection.path)


def attacks(part: Part) -> None:
    with TemporaryDirectory(prefix="study-", dir=CACHE) as folder:
        for data in DATA:
            for run in range(RUNS):
                modes = ATTACKED if run < NOISELESS_AUDITS else NOISY
                _audit(draw(data, run), modes, Path(folder), part)


def _audit(sample: Sample, modes: list[str], folder: Path, part: Part) -> None:
    lines, settings = folder / "sample.jsonl", folder / "settings.json"
    options = ["--settings", str(settings), "--json", "--only", "linkage,membership,attribute"]
    command = [str(executable("bin", "nearveil")), "audit", str(lines), *options]
    for family, records in sample.forms.items():
        labelled = zip(records.base, sample.labels, strict=True)
        items = (records.content(record) | {"label": str(label)} for record, label in labelled)
        lines.write_bytes(b"".join(encode(item) + b"\n" for item in items))
        for mode in modes:
            settings.write_bytes(encode(in_mode(records, mode).settings))
            done = subprocess.run(command, env=environment(), capture_output=True, text=True)
            if done.returncode:
                raise BenchError(f"the audit of {sample.data} in {mode} failed: {done.stderr}")
            metrics = {metric["name"]: metric for metric in orjson.loads(done.stdout)["metrics"]}
            for name in ATTACKS | LEAKS:
                value, chance = metrics[name]["value"], metrics[name]["baseline"]
                part.add(sample.data, family, mode, name, value=value, chance=chance)


def speed(part: Part) -> None:
    part.add("machine", load=os.getloadavg()[0])
    for data in TIMED_DATA:
        for size in SIZES:
            sample = draw(data, 0, size)
            for family, records in sample.forms.items():
                for mode in TIMED_MODES:
                    with serve(in_mode(records, mode)) as collection:
                        collection.ingest()
                        part.add(
                            *(data, family, mode, size),
                            recall=sample.truth.recall(collection.find()),
                            ms=collection.single_queries().run(LATENCY_SECONDS, 1).p50_ms,
                            mib=_index_bytes(collection.server) / 2**20,
                        )


def _index_bytes(server: Nearveil) -> float:
    metrics = server.exchange("GET", "/metrics")[1].decode()
    return float(re.findall(r"nearveil_collection_index_memory_bytes\{.*\} (\S+)", metrics)[0])
