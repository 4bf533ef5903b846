"""Large seeded files of JSON lines, each generated once."""

import random
import string
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import partial
from hashlib import sha256
from pathlib import Path

import numpy as np
import orjson

from ..common import CACHE, built_once
from . import real

WORDS, COPY_EVERY, AT_ONCE = 100, 10, 50_000
Person = dict[str, str]


def _file(name: str, lines: Callable[[], Iterable[bytes]]) -> Path:
    """The folder's name changes with this code, so a file is never stale."""

    def write(folder: Path) -> None:
        with (folder / "lines.jsonl").open("wb") as file:
            file.writelines(lines())

    version = sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    return built_once(CACHE / "files" / f"{name}-{version}", write) / "lines.jsonl"


def _line(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)


def flooded_kernel(copies: int) -> Path:
    """kernel, then in turn a copy of one file and a near copy of another, both of mean length."""

    def lines() -> Iterator[bytes]:
        yield (real.folder("kernel") / "base.jsonl").read_bytes()
        texts, draw = real.load("kernel").base, random.Random(4)
        mean = sum(map(len, texts)) / len(texts)
        same, near = sorted(texts, key=lambda text: abs(len(text) - mean))[:2]
        for _ in range(copies):
            words = near.split(" ")
            for at in draw.sample(range(len(words)), 2):
                words[at] = f"{draw.getrandbits(32):x}"
            yield _line({"text": same}) + _line({"text": " ".join(words)})

    return _file(f"flooded-kernel-{copies}", lines)


def documents(count: int) -> Path:
    """Made-up words with Zipf frequencies. Every tenth is another with one word changed."""

    def lines() -> Iterator[bytes]:
        draw, size = np.random.default_rng(5), 50_000
        # A row is a word and a space, padded with zeros that are deleted at the end.
        vocabulary = draw.integers(ord("a"), ord("z") + 1, (size, 10), np.uint8)
        vocabulary[np.arange(10) >= draw.integers(2, 10, (size, 1))] = 0
        vocabulary[:, -1] = ord(" ")
        weights = 1 / np.arange(1, size + 1)
        urn = draw.choice(size, 1 << 22, p=weights / weights.sum())
        for start in range(0, count, AT_ONCE):
            texts = draw.choice(urn, (min(AT_ONCE, count - start), WORDS))
            copies = np.arange(COPY_EVERY - 1, len(texts), COPY_EVERY)
            texts[copies] = texts[draw.permutation(copies) - 1]
            texts[copies, draw.integers(WORDS, size=len(copies))] = draw.choice(size, len(copies))
            for text in vocabulary.take(texts, axis=0):
                yield b'{"text":"%b"}\n' % text.tobytes().translate(None, b"\0")

    return _file(f"documents-{count}", lines)


def people(count: int) -> tuple[list[Person], list[Person]]:
    """Two lists, in which the people at even rows are the same, mistyped in the second."""

    def lines(side: int) -> Iterator[bytes]:
        models, draw = list(real.load("febrl").base), random.Random(6)
        for row in range(count):
            first = _person(models, draw)
            second = _person(models, draw) if row % 2 else _mistyped(first, draw)
            yield _line((first, second)[side])

    left, right = (_file(f"people-{count}-{side}", partial(lines, side)) for side in (0, 1))
    return _read(left), _read(right)


def _read(file: Path) -> list[Person]:
    return list(map(orjson.loads, file.read_bytes().splitlines()))


def _person(models: list[Person], draw: random.Random) -> Person:
    """Each name and street comes from another of febrl's people, so common ones stay common."""
    own = ("given_name", "surname", "street_number", "address_1", "address_2")
    born = date.fromordinal(date(1920, 1, 1).toordinal() + draw.randrange(90 * 365))
    numbers = {"date_of_birth": f"{born:%Y%m%d}", "soc_sec_id": str(draw.randrange(10**6, 10**7))}
    return draw.choice(models) | {name: draw.choice(models)[name] for name in own} | numbers


def _mistyped(person: Person, draw: random.Random) -> Person:
    copy = dict(person)
    for name in draw.choices(list(copy), k=draw.randint(1, 8)):
        value = copy[name]
        at = draw.randrange(len(value) or 1)
        before, after = value[:at], value[at:]
        key = draw.choice(string.digits if value.isdigit() else string.ascii_lowercase)
        slips = [key + after, key + after[1:], after[1:], after[:2][::-1] + after[2:]]
        copy[name] = "" if draw.random() < 0.15 else before + draw.choice(slips)
    if draw.random() < 0.1:
        copy["given_name"], copy["surname"] = copy["surname"], copy["given_name"]
    return copy
