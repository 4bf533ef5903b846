"""The homomorphic comparison between three processes: its accuracy, and its speed."""

import random
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import orjson

from ..cargo import executable
from ..common import BenchError, Json
from ..cores import ALL, MEASURED, Cores, on_cores, pinned
from ..data import real
from ..ours.server import Nearveil
from ..peers import paillier
from ..results import Figure, Findings, Row
from ..service import HOST
from ..timing import ROUNDS, timed
from ..truth.elements import shingles

EPSILON, BINS, DUMMIES = 2, 256, 68
REQUESTERS, ITEMS = 8, 25
PATH = "/v1/collections/sets"
Set = frozenset[str]


class Anonymizer(Nearveil):
    def command(self) -> Sequence[object]:
        return [*super().command(), "--anonymizer"]


@dataclass
class Parties:
    supporter: Nearveil
    anonymizer: Anonymizer
    cores: Cores

    def compare(
        self, own: Set, others: list[Set], universe: Set | None
    ) -> tuple[list[Json], float]:
        """Russell-Rao if there is a universe. The seconds are the command's, start to end."""
        items = [{"id": at, "set": list(other)} for at, other in enumerate(others)]
        self.supporter.call("POST", f"{PATH}/items", {"items": items})
        own_file, universe_file = (self.supporter.folder / name for name in ("own", "universe"))
        own_file.write_text("\n".join(own))
        arguments: list[object] = [executable("bin", "nearveil"), "compare", own_file]
        arguments += ["--collection", "sets", *(f"--id={at}" for at in range(len(others)))]
        for flag, party in ("--supporter", self.supporter), ("--anonymizer", self.anonymizer):
            arguments += [flag, f"http://{HOST}:{party.port}"]
        if universe:
            universe_file.write_text("\n".join(universe))
            arguments += ["--measure", "russell-rao", "--universe", universe_file]
        lines, seconds = timed(partial(subprocess.check_output, on_cores(self.cores, arguments)))
        return list(map(orjson.loads, lines.splitlines())), seconds


@contextmanager
def _parties(cores: Cores) -> Iterator[Parties]:
    with Nearveil(cores) as supporter, Anonymizer(cores) as anonymizer:
        compare = {"epsilon": EPSILON, "budget": 1e6}
        settings = {"kind": "set", "privacy": {"mode": "encrypted"}, "compare": compare}
        supporter.call("PUT", PATH, settings)
        yield Parties(supporter, anonymizer, cores)


def _baskets() -> list[Set]:
    return [frozenset(map(str, basket)) for basket in real.load("retail").base]


def _files() -> list[Set]:
    texts = list(real.load("kernel").base)[:6000]
    sets = (frozenset(map(" ".join, shingles(text, 5))) for text in texts)
    return [each for each in sets if len(each) >= 100]


def _accuracy(parties: Parties, name: str, sets: list[Set], whole_universe: Set | None) -> Findings:
    draw, held, widths = random.Random(1), {"Jaccard": 0, "Russell-Rao": 0}, []
    for own in draw.sample(sets, REQUESTERS):
        # Most pairs share nothing, so the most alike are taken, and some made up to be nearer.
        others = sorted(sets, key=lambda it: -len(own & it) / len(own | it))[: ITEMS - 5]
        for fifths in range(1, 6):
            kept = draw.sample(sorted(own), len(own) * fifths // 6)
            others.append(draw.choice(others[1:]) | frozenset(kept))
        universe = whole_universe or own.union(*others)
        for measure, declared in ("Jaccard", None), ("Russell-Rao", universe):
            results = parties.compare(own, others, declared)[0]
            for other, result in zip(others, results, strict=True):
                low, high = result["interval"]
                held[measure] += low <= len(own & other) / len(declared or own | other) <= high
                if not declared:
                    widths.append(max(result["similarity"] - low, high - result["similarity"]))
    for measure, count in held.items():
        share = Figure(count / len(widths), note=f"{len(widths)} pairs")
        yield Row(f"{name}, {measure}: within the interval", share, at_least=0.93)
    widest = 0.1 if min(map(len, sets)) >= 100 else None
    yield Row(f"{name}, Jaccard: widest side of an interval", Figure(max(widths)), at_most=widest)


def accuracy() -> Findings:
    """How often a comparison's interval holds the plain value, on baskets and shingle sets."""
    baskets = _baskets()
    with _parties(ALL) as parties:
        yield from _accuracy(parties, "retail", baskets, frozenset().union(*baskets))
        yield from _accuracy(parties, "kernel", _files(), None)


def speed() -> Findings:
    """A comparison from end to end, against python-paillier, and on one core and two."""
    baskets, peer = _baskets(), paillier.Paillier()
    universe, (own, other) = frozenset().union(*baskets), sorted(baskets, key=len)[-2:]
    seed = secrets.token_bytes(16)
    bins = [paillier.minima(each, seed, BINS) for each in (own, other)]
    equal = [a for a, b in zip(*bins, strict=True) if a == b]
    plain = len(equal) - equal.count(paillier.EMPTY), equal.count(paillier.EMPTY)

    def best(parties: Parties, declared: Set | None) -> float:
        return min(parties.compare(own, [other], declared)[1] for _ in range(ROUNDS))

    with _parties(MEASURED) as parties:
        ours, on_one = best(parties, None), best(parties, universe)
    with pinned(MEASURED):
        counts, theirs = timed(partial(peer.counts, bins[0], bins[1], DUMMIES))
    if counts != plain:
        raise BenchError("python-paillier's counts are wrong")
    rate = Figure(1 / ours, "a second", note=f"{ours * 1000:.0f} ms")
    rival = Figure(1 / theirs, "a second", "python-paillier", f"{theirs:.1f} s")
    yield Row(f"Jaccard over {BINS} bins", rate, rival, at_least=10)
    with _parties(ALL) as parties:
        on_all = Figure(best(parties, universe), "s", f"{len(ALL)} cores")
    yield Row(
        f"Russell-Rao over {len(universe):,}", on_all, Figure(on_one, "s", "one core"), at_most=0.7
    )
