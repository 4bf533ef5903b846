"""What jobs should cost on this machine, measured without nearveil."""

import hashlib
import os
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import orjson
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ..common import CACHE
from ..peers import paillier
from . import records
from .client import Exchange

LARGEST_PROBE = 64 << 20  # costs of more bytes are scaled up from this many


@dataclass(frozen=True)
class Cost:
    seconds: float
    names: tuple[str, ...] = ()

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, tuple(dict.fromkeys(self.names + other.names)))

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.seconds * times, self.names)


NOTHING = Cost(0)


def typical(name: str, action: Callable[[], object], times: int = 5) -> Cost:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return Cost(statistics.median(once() for _ in range(times)), (name,))


def json_of(exchange: Exchange) -> Cost:
    """Parsing the request, and writing the reply."""
    cost = typical("JSON", lambda: orjson.loads(exchange.request or b"0"))
    lines = exchange.reply.splitlines()
    values = [orjson.loads(line) if line[:1] == b"{" else line.decode() for line in lines]
    return cost + typical("JSON", lambda: orjson.dumps(values))


def parse(lines: list[bytes], count: int) -> Cost:
    """Parsing `count` lines like these."""
    return typical("JSON", lambda: all(map(orjson.loads, lines))) * (count / len(lines))


def _scaled(probe: Callable[[int], Cost], size: float) -> Cost:
    probed = max(8, min(int(size), LARGEST_PROBE))
    return probe(probed) * (max(size, 8) / probed)


@cache
def _flush(size: int) -> Cost:
    data = b"\1" * size
    with tempfile.TemporaryFile(dir=CACHE, buffering=0) as file:

        def append() -> None:
            file.write(data)
            os.fsync(file.fileno())

        return typical("flush", append, 21 if size < 1 << 20 else 3)


@cache
def _hash(size: int) -> Cost:
    data = bytearray(b"\1") * size
    return typical("copy", lambda: hashlib.sha256(bytes(data)).digest())


@cache
def _scan(size: int) -> Cost:
    return typical("scan", np.ones(size // 8, np.uint64).max)


def flush(size: float) -> Cost:
    return _scaled(_flush, size)


def copy(size: float) -> Cost:
    return _scaled(_hash, size)


def scan(size: float) -> Cost:
    return _scaled(_scan, size)


@cache
def _pair() -> Cost:
    vectors = np.ones((2000, records.DIM), np.float32)
    others = vectors.T.copy()
    return typical("pairs", lambda: (vectors @ others).argmax(1)) * len(vectors) ** -2


def pairs(count: float) -> Cost:
    return _pair() * count


@cache
def clustering(count: int) -> Cost:
    blocks = [records.contents("vector", at) for at in range(-(-count // records.BLOCK))]
    vectors = np.concatenate(blocks, dtype=np.float32)[:count]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def cluster() -> object:
        distances = 1 - squareform(vectors @ vectors.T, checks=False)
        return hierarchy.linkage(distances.clip(0), "average")

    return typical("SciPy", cluster, times=1)


@cache
def comparison() -> Cost:
    """Scaled up from a sixteenth of the 256 bins and their dummies, as the peer is slow."""
    peer, bins = paillier.Paillier(), paillier.minima(range(20), secrets.token_bytes(16), 16)
    return typical("python-paillier", lambda: peer.counts(bins, bins, 4), times=1) * 16
