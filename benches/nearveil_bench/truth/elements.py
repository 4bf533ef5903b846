"""The elements of a set, a text or a record of fields, as the API defines them.

Written from the definition, plainly and without hashing, so that it checks the server's tokeniser.
"""

import unicodedata
from collections.abc import Hashable, Set
from typing import Any

import regex

from ..common import Json

_UNSPACED = "".join(
    rf"\p{{Script={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
)
_IN_WORD = r"[\p{L}\p{N}\p{M}]"
_WORD = regex.compile(rf"[{_IN_WORD}--[{_UNSPACED}]]+|{_IN_WORD}", regex.VERSION1)


def words(text: str) -> list[str]:
    """Runs of letters, digits and marks. In a script without spaces, each character."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def shingles(text: str, size: int) -> set[tuple[str, ...]]:
    found = words(text)
    return set(zip(*(found[at:] for at in range(min(size, len(found)))), strict=False))


def bigrams(fields: dict[str, str]) -> set[str]:
    padded = [f" {' '.join(found)} " for found in map(words, fields.values()) if found]
    return {text[at : at + 2] for text in padded for at in range(len(text) - 1)}


def shingle_size(settings: Json) -> int:
    return int(settings.get("shingle", {}).get("size", 5))


def elements(record: Any, settings: Json) -> Set[Hashable]:
    if settings["kind"] == "text":
        return shingles(record, shingle_size(settings))
    return bigrams(record) if settings["kind"] == "fields" else set(record)
