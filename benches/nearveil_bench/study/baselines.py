"""Published private sketches, re-implemented from their descriptions, for comparison only.

None is its authors' code, and none is fit to protect data: the noise is seeded and floating-point.
Each yields scores for several sizes of sketch, of which the page shows the best. Queries get no
noise, as in the server.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special, stats

from ..common import Array
from ..data import real
from ..data.corpus import Corpus
from .findings import Part
from .samples import LSH, MINHASH, RADIUS, SPARSE, Sample, typical_size
from .sketches import incidence, matches, minima, signs

EPSILONS = [2, 4, 8, 16]
DELTA = 1e-6
Trials = Iterator[tuple[int, Array]]  # an epsilon, and a score for each query and record


def _changed(slots: int, chance: float) -> int:
    """The most slots in which neighbours differ, except with probability DELTA."""
    return max(1, int(stats.binom.isf(DELTA, slots, chance)))


def _respond(symbols: Array, alphabet: int, epsilon: float, rng: np.random.Generator) -> Array:
    """Generalised randomized response."""
    replaced = rng.random(symbols.shape, np.float32) < alphabet / (np.exp(epsilon) + alphabet - 1)
    return np.where(replaced, rng.integers(alphabet, size=symbols.shape, dtype=np.uint8), symbols)


def _flip(bits: Array, epsilon: Array | float, rng: np.random.Generator) -> Array:
    return np.where(rng.random(bits.shape, np.float32) < special.expit(epsilon), bits, -bits)


def sign_oporp(points: Corpus, rng: np.random.Generator) -> Trials:
    """The signs of sums of coordinates, flipped less often the further a sum is from zero."""
    dim = points.settings["dim"]
    for bins in dim // 2, dim:
        projection = np.zeros((dim, bins), np.float32)
        projection[np.arange(dim), rng.permutation(dim) % bins] = rng.choice([-1, 1], dim)
        asked, sums = np.asarray(points.queries) @ projection, np.asarray(points.base) @ projection
        for epsilon in EPSILONS:
            stored = _flip(np.sign(sums), epsilon * np.ceil(np.abs(sums) / RADIUS), rng)
            yield epsilon, asked @ stored.T


def lsh_response(points: Corpus, rng: np.random.Generator) -> Trials:
    """SimHash, with the budget shared among the bits that a neighbour may change."""
    for bits in 16, 64, 256, 1024:
        asked, stored = signs(points, bits, rng)
        changed = _changed(bits, 2 * np.arcsin(RADIUS / 2) / np.pi)
        for epsilon in EPSILONS:
            yield epsilon, asked @ _flip(stored, epsilon / changed, rng).T


def oph_rand(sets: Corpus, rng: np.random.Generator) -> Trials:
    """One-permutation hashing: a response in each occupied bin, and a random symbol elsewhere."""
    entries, count = incidence(sets).tocoo(), len(sets.queries)
    for bins, alphabet in (256, 4), (256, 16), (1024, 16), (256, 256), (1024, 256):
        hashes = rng.integers(2**62, size=entries.shape[1])[entries.col]
        least = np.full((entries.shape[0], bins), 2**62)
        np.minimum.at(least, (entries.row, hashes % bins), hashes)
        occupied, symbols = least < 2**62, (least // bins % alphabet).astype(np.uint8)
        queries, slots = np.nonzero(occupied[:count])  # a query's empty bins say nothing
        owners = sparse.csr_array((np.ones(len(slots), np.int16), (queries, np.arange(len(slots)))))
        for epsilon in EPSILONS:
            answers = _respond(symbols[count:], alphabet, epsilon, rng)
            filler = rng.integers(alphabet, size=answers.shape, dtype=np.uint8)
            stored = np.where(occupied[count:], answers, filler)
            yield epsilon, owners @ (stored.T[slots] == symbols[queries, slots, None])


def _short_minhashes(
    sets: Corpus, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, int, int]]:
    """Symbols of queries and records, their alphabet, and the slots that one element may change.

    The last holds only for sets of at least the mean size, which favours these mechanisms.
    """
    least = minima(sets, 64, rng)
    for slots, alphabet in (1, 256), (2, 256), (2, 16), (4, 4), (4, 16), (16, 4), (64, 2):
        asked, stored = ((side[:, :slots] % alphabet).astype(np.uint8) for side in least)
        yield asked, stored, alphabet, _changed(slots, (1 - 1 / alphabet) / typical_size(sets))


def minhash_response(sets: Corpus, rng: np.random.Generator) -> Trials:
    """RRMinHash. DP-MH is the same with an alphabet that is a power of two, as all are here."""
    for asked, stored, alphabet, changed in _short_minhashes(sets, rng):
        for epsilon in EPSILONS:
            yield epsilon, matches(asked, _respond(stored, alphabet, epsilon / changed, rng))


def noisy_minhash(sets: Corpus, rng: np.random.Generator) -> Trials:
    """Laplace noise on each symbol, ranked by squared distance."""
    for asked, stored, alphabet, changed in _short_minhashes(sets, rng):
        for epsilon in EPSILONS:
            noisy = stored + rng.laplace(0, changed * (alphabet - 1) / epsilon, stored.shape)
            yield epsilon, 2.0 * asked @ noisy.T - np.square(noisy).sum(axis=1)


@dataclass(frozen=True)
class Baseline:
    name: str
    data: str
    family: str
    neighbours: str
    trials: Callable[[Corpus, np.random.Generator], Trials]


_LARGE = "one element, of a set of at least the mean size"
BASELINES = [
    Baseline(
        "Smooth DP-SignOPORP (Li and Li)",
        real.GLOSSES,
        LSH,
        f"one coordinate, by {RADIUS}",
        sign_oporp,
    ),
    Baseline(
        "LSH with randomized response (Fernandes et al.)",
        real.GLOSSES,
        LSH,
        f"within {RADIUS}",
        lsh_response,
    ),
    Baseline("DP-OPH-rand (Li and Li)", SPARSE, MINHASH, "one element", oph_rand),
    Baseline(
        "RRMinHash (Aumüller et al.), DP-MH (Li and Li)", SPARSE, MINHASH, _LARGE, minhash_response
    ),
    Baseline("NoisyMinHash (Aumüller et al.)", SPARSE, MINHASH, _LARGE, noisy_minhash),
]


def measure(sample: Sample, rng: np.random.Generator, part: Part) -> None:
    for baseline in BASELINES:
        if baseline.data == sample.data:
            trials = baseline.trials(sample.forms[baseline.family], rng)
            for at, (epsilon, scores) in enumerate(trials):
                size = at // len(EPSILONS)
                part.add(baseline.name, epsilon, size, recall=sample.ranked(scores)["recall"])


def best(part: Part, baseline: Baseline, epsilon: int) -> Array:
    """The runs of the size of sketch with the highest mean recall."""
    return max(part.under(baseline.name, epsilon), key=lambda runs: float(runs.mean()))
