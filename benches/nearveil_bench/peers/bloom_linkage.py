"""clkhash, which encodes people as Bloom filters, and anonlink, which links those."""

from functools import partial
from typing import Any

from anonlink import candidate_generation, similarities, solving
from clkhash import clk, key_derivation, schema

from ..timing import best_rate

HASHES = "doubleHash", "blakeHash"
THRESHOLDS = 0.6, 0.65, 0.7, 0.75, 0.8  # of the Dice coefficient
BITS, BITS_A_PAIR = 1024, 8  # which sets about half the bits


def encode(people: list[dict[str, str]], hashing: str) -> Any:
    how = {
        "comparison": {"type": "ngram", "n": 2},
        "strategy": {"bitsPerToken": BITS_A_PAIR},
        "hash": {"type": hashing},
    }
    features = [
        {"identifier": name, "format": {"type": "string", "encoding": "utf-8"}, "hashing": how}
        for name in people[0]
    ]
    config = {"l": BITS, "kdf": {"type": "HKDF"}}
    layout = schema.from_json_dict({"version": 3, "clkConfig": config, "features": features})
    # One pair of keys for all fields lets swapped fields match, as they do in nearveil.
    keys = key_derivation.generate_key_lists("secret", 1) * len(features)
    rows = [list(person.values()) for person in people]
    return clk.hash_chunk(rows, keys, layout, validate_data=False)[0]


def link(filters: list[Any], threshold: float) -> list[tuple[int, int]]:
    dice = similarities.dice_coefficient_accelerated
    groups = solving.greedy_solve(
        candidate_generation.find_candidate_pairs(filters, dice, threshold)
    )
    return [(left, right) for (_, left), (_, right) in map(sorted, groups)]


def pairs_a_second(filters: list[Any]) -> float:
    scan = partial(similarities.dice_coefficient_accelerated, filters, max(THRESHOLDS))
    return best_rate(len(filters[0]) * len(filters[1]), scan)
