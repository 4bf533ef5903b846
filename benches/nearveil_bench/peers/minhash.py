"""MinHash libraries on the kernel texts: 128 slots, timed from the raw text.

They return candidates unverified, and are scored on what they return.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import datasketch
import FastSketchLSH
import numpy as np
import orjson
import rensa

from ..cores import MEASURED, pinned
from ..data import real
from ..results import Figure, ingest_rate
from ..timing import Entrant, best_rate, timed
from ..truth.sets import jaccard
from .shingles import shingle_hashes

SLOTS = 128
Query = Callable[[Any], list[list[int]]]


@dataclass(frozen=True)
class Peer:
    name: str
    sketch: Callable[[list[str]], Any]
    index: Callable[[Any, float], Query]  # from sketches and a threshold


def _tokens(texts: list[str]) -> Iterator[list[bytes]]:
    return (row.view("V8").tolist() for row in shingle_hashes(texts))


def _index_datasketch(sketches: Any, threshold: float) -> Query:
    index = datasketch.MinHashLSH(threshold, SLOTS)
    for row, sketch in enumerate(sketches):
        index.insert(row, sketch)
    return lambda queries: list(map(index.query, queries))


def _rensa_index(threshold: float) -> Any:
    return rensa.RMinHashLSH(threshold, SLOTS, 8 if threshold >= 0.8 else 32)  # as it benchmarks


def _index_rensa(sketches: Any, threshold: float) -> Query:
    index = _rensa_index(threshold)
    index.insert_many(sketches)
    return lambda queries: list(index.query_all(queries))


def _index_fastsketch(sketches: Any, threshold: float) -> Query:
    index = FastSketchLSH.LSH(SLOTS, 16 if threshold >= 0.8 else 32)  # as in its README
    index.insert(sketches)
    return lambda queries: list(index.query(queries))


PEERS = (
    Peer(
        "datasketch",
        lambda texts: datasketch.MinHash.bulk(_tokens(texts), num_perm=SLOTS, hashfunc=zlib.crc32),
        _index_datasketch,
    ),
    Peer(
        "rensa",
        lambda texts: rensa.RMinHash.from_token_sets(_tokens(texts), SLOTS, 1),
        _index_rensa,
    ),
    Peer(
        "fastsketchlsh",
        lambda texts: FastSketchLSH.FastSimilaritySketch(SLOTS).batch(shingle_hashes(texts), True),
        _index_fastsketch,
    ),
)


def _rensa_matrix(texts: list[str]) -> Any:
    """rensa's fastest way in. It serves deduplication, but not queries that return ids."""
    rows = shingle_hashes(texts)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.uint64)
    sketch = rensa.RMinHash.digest_matrix_from_flat_token_hashes_rho
    return sketch(np.concatenate(rows), starts, SLOTS, 1)


def _index_rensa_prehashed(texts: list[str], threshold: float) -> None:
    _rensa_index(threshold).insert_matrix(_rensa_matrix(texts))


def rensa_flags(file: Path, threshold: float) -> list[bool]:
    """For each JSON line, whether rensa takes it to have a near-duplicate, before or after it."""
    with file.open("rb", buffering=1 << 20) as lines:
        matrix = _rensa_matrix([orjson.loads(line)["text"] for line in lines])
    return list(_rensa_index(threshold).query_duplicate_flags_matrix_one_shot(matrix))


@cache
def _sketches(peer: Peer) -> tuple[Any, float]:
    texts = list(real.load("kernel").base)
    with pinned(MEASURED):
        return timed(partial(peer.sketch, texts))


@cache
def _built(peer: Peer, threshold: float) -> tuple[Query, float]:
    sketches, sketch_seconds = _sketches(peer)
    with pinned(MEASURED):
        query, seconds = timed(partial(peer.index, sketches, threshold))
    return query, sketch_seconds + seconds


def best_ingest(threshold: float) -> Figure:
    texts = list(real.load("kernel").base)
    rate = best_rate(len(texts), partial(_index_rensa_prehashed, texts, threshold))
    runs = [(_built(peer, threshold)[1], peer.name) for peer in PEERS]
    return ingest_rate(len(texts), *min(*runs, (len(texts) / rate, "rensa")))


def entrants(threshold: float) -> list[Entrant]:
    kernel = real.load("kernel")
    queries, truth = list(kernel.queries), jaccard(kernel).at_least(threshold)

    def entrant(peer: Peer) -> Entrant:
        query, _ = _built(peer, threshold)

        def find() -> list[list[int]]:
            return query(peer.sketch(queries))

        found, speed = find(), partial(best_rate, len(queries), find)
        return Entrant(peer.name, truth.recall(found), speed, truth.precision(found))

    return list(map(entrant, PEERS))
