"""Seeded inputs that are unlike the real data sets."""

from dataclasses import replace

import numpy as np

from ..common import Array
from .corpus import Corpus, corpus, vector_corpus

QUERIES = 1000


def clusters(count: int, dim: int, metric: str = "cosine", *, in_order: bool = False) -> Corpus:
    """Overlapping clusters whose variance decays across directions, as in embeddings."""
    random = np.random.default_rng(dim)
    rank, groups = min(dim, 96), 200
    basis = random.standard_normal((rank, dim)) / np.sqrt(np.arange(1, rank + 1))[:, None]
    centres = random.standard_normal((groups, rank))

    def draw(members: Array) -> Array:
        vectors = np.empty((len(members), dim), np.float32)
        for start in range(0, len(members), 10_000):  # in parts, to bound the memory
            near = centres[members[start : start + 10_000]]
            points = (near + random.standard_normal(near.shape)) @ basis
            vectors[start : start + 10_000] = points + 0.3 * random.standard_normal(points.shape)
        return vectors

    queries, members = (
        draw(random.integers(groups, size=QUERIES)),
        random.integers(groups, size=count),
    )
    base = draw(np.sort(members) if in_order else members)
    return vector_corpus(f"clusters-{dim}", base, queries, metric)


def unequal_norms(count: int, dim: int) -> Corpus:
    even = clusters(count, dim, "dot")
    scales = np.random.default_rng(1).lognormal(sigma=1, size=(count, 1)).astype(np.float32)
    return replace(even, base=np.asarray(even.base) * scales)


def duplicates(count: int, dim: int) -> Corpus:
    """A third of the records are one vector, and a third are copies of 1,000 others."""
    distinct = clusters(count, dim)
    random, third = np.random.default_rng(2), count // 3
    rows = np.arange(count)
    rows[:third], rows[third : 2 * third] = 0, random.integers(1000, size=third)
    base, queries = np.asarray(distinct.base), np.array(distinct.queries)
    queries[::50] += 2 * base[0]  # so that some queries land in the flood
    return replace(distinct, base=base[random.permutation(rows)], queries=queries)


def _letters(first: int, last: int) -> list[str]:
    return [chr(code) for code in range(first, last + 1)]


# Each script's letters, and what separates its words.
ASCII = [(_letters(0x61, 0x7A), " ")]
OTHER_SCRIPTS = [
    (list("abdeilnorstuäöüéñçßﬁ"), " — "),
    (_letters(0x3B1, 0x3C9), " · "),  # Greek
    (_letters(0x430, 0x44F), ", "),  # Cyrillic
    (_letters(0x627, 0x63A), "\u060c "),  # Arabic
    (_letters(0x915, 0x928) + _letters(0x93E, 0x942), " "),  # Devanagari, with vowel marks
    (_letters(0x4E00, 0x55FF) + _letters(0x3042, 0x3093), ""),  # Han and kana
    (_letters(0xE01, 0xE2E), ""),  # Thai
]


def prose(count: int, words: range, scripts: list[tuple[list[str], str]]) -> Corpus:
    """Texts of made-up words with Zipf frequencies. Queries are edited, upper-cased copies."""
    random = np.random.default_rng(3)
    vocabularies = [
        np.array(["".join(random.choice(letters, random.integers(2, 9))) for _ in range(5000)])
        for letters, _ in scripts
    ]

    def draw(length: int) -> Array:
        return np.asarray(random.zipf(1.1, length) % 5000)

    def spell(row: int, text: Array) -> str:
        script = row % len(scripts)
        return scripts[script][1].join(vocabularies[script][text].tolist())

    def edited(text: Array) -> Array:
        changes = random.random(len(text)) < random.uniform(0, 0.08)
        return np.where(changes, draw(len(text)), text)

    texts = [draw(int(random.integers(words.start, words.stop))) for _ in range(count)]
    base = [spell(row, text) for row, text in enumerate(texts)]
    queries = [
        spell(row, edited(text)).upper() for row, text in enumerate(texts[: count // 10][:QUERIES])
    ]
    return corpus("prose", base, queries, kind="text")
