"""`nearveil import` in each format, against the batch API."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..common import BenchError
from ..cores import CLIENT, pinned
from ..data import real
from ..data.corpus import Corpus
from ..ours import command
from ..ours.server import WRITE_BATCH, Collection, Nearveil
from ..results import Figure, Findings, Row, ingest_rate
from ..service import HOST, encode
from ..timing import timed

RECORDS, TIMES = 50_000, 2
ENDINGS = {
    real.GLOSSES: ("npy", "parquet", "jsonl", "csv"),
    "kernel": ("jsonl", "jsonl.zst", "parquet", "csv"),
}


def _best_seconds(server: Nearveil, corpus: Corpus, fill: Callable[[Collection], object]) -> float:
    times = []
    for _ in range(TIMES):
        copy = Collection(server, corpus, "copy")
        times.append(timed(partial(fill, copy))[1])
        if server.call("DELETE", copy.path)["deleted"] != len(corpus.base):
            raise BenchError("records are missing")
    return min(times)


def _batches_of_numbers(corpus: Corpus) -> list[bytes]:
    items = [{"id": row, "vector": vector} for row, vector in enumerate(corpus.base)]
    return [
        encode({"items": items[at : at + WRITE_BATCH]}) for at in range(0, RECORDS, WRITE_BATCH)
    ]


def _formats(server: Nearveil, corpus: Corpus, endings: tuple[str, ...]) -> Findings:
    source, count = Collection(server, corpus), len(corpus.base)
    source.ingest()
    run = partial(command.run, cores=CLIENT)
    url = "--url", f"http://{HOST}:{server.port}"

    def api_rate(batches: list[bytes], who: str) -> Figure:
        with pinned(CLIENT):
            seconds = _best_seconds(server, corpus, lambda copy: copy.write(batches))
        return ingest_rate(count, seconds, who)

    rivals = dict.fromkeys(endings, api_rate(source.batches(), "batch API"))
    if corpus.settings["kind"] == "vector":
        as_numbers = api_rate(_batches_of_numbers(corpus), "batch API, as numbers")
        rivals |= {"jsonl": as_numbers, "csv": as_numbers}

    def load(file: Path, copy: Collection) -> None:
        run("import", copy.name, file, *url)

    for ending in endings:
        file = server.folder / f"file.{ending}"
        exporting = run("export", source.name, "--output", file, *url).seconds
        yield Row(f"{corpus.name}, export to .{ending}", ingest_rate(count, exporting))
        seconds = _best_seconds(server, corpus, partial(load, file))
        yield Row(
            f"{corpus.name}, import from .{ending}",
            ingest_rate(count, seconds),
            rivals[ending],
            0.8,
        )


def importing() -> Findings:
    """Import and export of vectors and texts in each format, against the batch API."""
    for name, endings in ENDINGS.items():
        with Nearveil() as server:
            yield from _formats(
                server, real.load(name).sample(RECORDS).in_mode("encrypted"), endings
            )
