"""A fast tokeniser for the MinHash peers, which bring none.

It is five times faster than joining Python strings, so the peers are not held back by it. It
lower-cases and splits ASCII only, which is nearly all there is in the kernel texts.
"""

import string

import numpy as np

from ..common import Array

SIZE, TEXTS_AT_ONCE, MOST_BYTES, ODD = 5, 16, 1 << 20, 0x9E3779B97F4A7C15
GAPS = (string.punctuation + string.whitespace).encode()
FOLD = bytes.maketrans(
    string.ascii_uppercase.encode() + GAPS, string.ascii_lowercase.encode() + bytes(len(GAPS))
)
POWERS, INVERSES = (
    np.cumprod(np.full(MOST_BYTES, n, np.uint64)) for n in (ODD, pow(ODD, -1, 2**64))
)


def shingle_hashes(texts: list[str]) -> list[Array]:
    """For each text, a 64-bit hash of every run of five words."""
    rows: list[Array] = []
    for at in range(0, len(texts), TEXTS_AT_ONCE):
        group = [b" " + text.encode() for text in texts[at : at + TEXTS_AT_ONCE]]
        chars = np.frombuffer(b"".join([*group, b" "]).translate(FOLD), np.uint8)
        before, last = np.flatnonzero(np.diff(chars != 0)).reshape(-1, 2).T
        # A word's polynomial hash is a difference of prefix sums, shifted back to position 0.
        sums = np.cumsum(chars * POWERS[: len(chars)])
        words = (sums[last] - sums[before]) * INVERSES[before]
        words ^= words >> 32
        runs = np.sum(
            [words[i : len(words) + i + 1 - SIZE] * POWERS[i] for i in range(SIZE)], axis=0
        )
        ends = np.searchsorted(before, np.cumsum([len(text) for text in group])).tolist()
        rows += [runs[a : max(a, b + 1 - SIZE)] for a, b in zip([0, *ends[:-1]], ends, strict=True)]
    return rows
