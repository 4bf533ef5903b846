"""Generated records of each kind, and the settings of the collections that hold them."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ..common import CACHE, Array, Json, built_once
from ..service import encode

KINDS = ("vector", "set", "text", "fields")
MODES = ("none", "encrypted", "randomized", "noise")
DIM, CENTRES, VOCABULARY, BLOCK, COPY_EVERY = 64, 1000, 50_000, 1000, 20
FIELDS = ("given_name", "surname", "street", "town", "postcode")
WORDS = {"set": 20, "text": 40, "fields": len(FIELDS)}
ELEMENTS = {"vector": DIM, "set": 20, "text": 36, "fields": 40}  # coordinates, shingles or pairs


def settings(kind: str, mode: str) -> Json:
    privacy: Json = {"mode": mode}
    if mode == "noise":
        privacy |= {"epsilon": 16, "allow_payload": True}
        privacy |= {"radius": 0.02} if kind == "vector" else {}
    shapes: dict[str, Json] = {"vector": {"dim": DIM}, "fields": {"fields": FIELDS}}
    return {"kind": kind, "privacy": privacy} | shapes.get(kind, {})


@cache
def _centres() -> Array:
    return np.random.default_rng(0).normal(size=(CENTRES, DIM))


@cache
def _vocabulary() -> Array:
    letters = np.random.default_rng(0).integers(97, 123, (VOCABULARY, 9), np.uint8)
    words = [row[: 4 + at % 6].tobytes().decode() for at, row in enumerate(letters)]
    return np.array(words, object)


def contents(kind: str, block: int) -> list[Any]:
    """A block of records, of which every twentieth is nearly a copy of the one before."""
    draw = np.random.default_rng([KINDS.index(kind), block + 1])
    if kind == "vector":
        vectors = draw.choice(_centres(), BLOCK) + draw.normal(0, 0.7, (BLOCK, DIM))
        vectors[1::COPY_EVERY, 1:] = vectors[::COPY_EVERY, 1:]
        return list((vectors / 10).round(3))
    # Zipf's law without its ten commonest words, which would be in most records.
    ranks = 10 * (VOCABULARY / 10) ** draw.random((BLOCK, WORDS[kind]))
    words = _vocabulary()[ranks.astype(int)]
    words[1::COPY_EVERY] = words[::COPY_EVERY]
    words[1::COPY_EVERY, -1] += "s"
    if kind == "fields":
        return [dict(zip(FIELDS, row, strict=True)) for row in words.tolist()]
    return list(map(" ".join if kind == "text" else list, words.tolist()))


def payload(row: int) -> Json:
    return {"year": 2015 + row % 10, "shelf": row % 1000}


def _items(kind: str, count: int) -> Iterator[Json]:
    for start in range(0, count, BLOCK):
        for row, content in enumerate(contents(kind, start // BLOCK)[: count - start], start):
            yield {"id": str(row), kind: content, "payload": payload(row)}


def _write(kind: str, count: int, folder: Path) -> None:
    with (folder / "items.jsonl").open("wb") as out:
        out.writelines(encode(item) + b"\n" for item in _items(kind, count))


def file(kind: str, count: int) -> Path:
    """An item on each line. A shorter file is the start of a longer one."""
    folder = CACHE / "routes" / f"{kind}-{count}"
    return built_once(folder, partial(_write, kind, count)) / "items.jsonl"


@cache
def first_lines(kind: str) -> list[bytes]:
    with file(kind, BLOCK).open("rb") as lines:
        return list(lines)


def stored(kind: str) -> list[Json]:
    """The content fields of items that every collection holds."""
    return [{kind: orjson.loads(line)[kind]} for line in first_lines(kind)]


def unseen(kind: str) -> Iterator[Json]:
    """Items that no file holds."""
    for row, content in enumerate(contents(kind, -1)):
        yield {"id": f"new-{row}", kind: content, "payload": payload(row)}
