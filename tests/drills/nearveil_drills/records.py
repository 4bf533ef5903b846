"""Settings and random content for every kind and mode."""

import base64
from random import Random
from typing import Any

Json = dict[str, Any]

KINDS = ("vector", "set", "text", "fields")
MODES = ("none", "encrypted", "randomized", "noise")
DIM = 16


def settings(kind: str, mode: str = "none", **others: Any) -> Json:
    privacy: Json = {"mode": mode}
    if mode == "noise":
        privacy |= {"epsilon": 30, "max_releases": 1_000_000, "allow_payload": True}
        privacy |= {"radius": 0.1} if kind == "vector" else {}
    required: dict[str, Json] = {"vector": {"dim": DIM}, "fields": {"fields": ["name", "town"]}}
    return {"kind": kind, "privacy": privacy} | required.get(kind, {}) | others


def words(random: Random, count: int) -> str:
    return random.randbytes(3 * count).hex(" ", 3)


def content(kind: str, random: Random) -> Json:
    """It reads back exactly as it was sent."""
    match kind:
        case "vector":
            return {"vector": [random.randint(-99, 99) for _ in range(DIM)]}
        case "set":
            return {"set": words(random, 30).split()}
        case "text":
            return {"text": words(random, 40)}
        case _:
            return {"fields": {"name": words(random, 2), "town": words(random, 2)}}


def items(kind: str, count: int, random: Random) -> list[Json]:
    """With ids from 0."""
    return [{"id": str(number)} | content(kind, random) for number in range(count)]


def vector_b64(random: Random, dim: int) -> Json:
    """Quick to make in bulk: random bits, under a top byte that keeps each f32 near 1 or -1."""
    raw = bytearray(random.randbytes(4 * dim))
    raw[3::4] = raw[3::4].translate(b"\x3f\xbf" * 128)
    return {"vector_b64": base64.b64encode(raw).decode()}
