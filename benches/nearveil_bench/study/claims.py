"""The paper's headline claims, each judged from the figures."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..data import real
from .findings import Estimate, Part
from .product import ATTACKS, LEAKS, SIZES
from .samples import DATA, DENSE, EPSILONS, FAMILIES, LSH, MINHASH, NOISY, SPARSE
from .sketches import BITS, SLOT_BITS

MAP_GAIN, RESISTANCE, LESS_LEAKAGE = 0.075, 0.10, 0.12
EQUAL_EPSILON, EQUAL_RECALL = BASES = "equal epsilon", "equal recall"
RECALL_POINTS = 5


@dataclass(frozen=True)
class Verdict:
    claim: str
    outcome: str
    evidence: str


def best_slot_bits(sketches: Part, data: str) -> int:
    return max(SLOT_BITS, key=lambda bits: sketches.runs(data, MINHASH, bits, "map").mean())


def equal_bits_map(sketches: Part, data: str) -> tuple[Array, Array]:
    """SimHash's runs, and those of the best way to spend the bits on MinHash."""
    minhash = sketches.runs(data, MINHASH, best_slot_bits(sketches, data), "map")
    return sketches.runs(data, LSH, BITS, "map"), minhash


def dense_map(sketches: Part) -> Verdict:
    gains = {data: Estimate.of_change(*equal_bits_map(sketches, data)) for data in DENSE}
    if not all(gain.low > 0 for gain in gains.values()):
        outcome = _share(gain.low > 0 for gain in gains.values())
    elif any(gain.low > MAP_GAIN for gain in gains.values()):
        outcome = "Held in direction; the gap is larger"
    else:
        outcome = "Held"
    figures = ", ".join(f"{gain.percent()} on {data}" for data, gain in gains.items())
    claim = f"LSH has up to {MAP_GAIN:.1%} better mAP on dense data"
    return Verdict(claim, outcome, f"At {BITS:,} bits: {figures}")


def dense_speed(speed: Part) -> Verdict:
    lsh, minhash = (
        np.array([speed.runs(real.GLOSSES, family, "none", size, "ms")[0] for size in SIZES])
        for family in FAMILIES
    )
    evidence = (
        f"Faster at {sum(lsh < minhash)} of {len(SIZES)} sizes. At {SIZES[-1]:,} records, "
        f"{lsh[-1]:.2f} ms against {minhash[-1]:.2f} ms, in one run"
    )
    return Verdict("LSH answers faster on dense data", _share(lsh < minhash), evidence)


def sparse_accuracy(sketches: Part, accuracy: Part) -> list[Verdict]:
    lsh, minhash = equal_bits_map(sketches, SPARSE)
    gain = Estimate.of_change(minhash, lsh)
    leads = (by_epsilon(accuracy, SPARSE, family, "map") for family in (MINHASH, LSH))
    ahead = [Estimate.of(runs).low > 0 for runs in np.subtract(*leads)]
    claim = "MinHash is more accurate on sparse sets"
    noisy = f"Better mAP at {sum(ahead)} of {len(EPSILONS)} epsilons"
    return [
        Verdict(claim, _share([gain.low > 0]), f"At {BITS:,} bits: mAP {gain.percent()}"),
        Verdict(f"{claim} under noise, at {EQUAL_EPSILON}", _share(ahead), noisy),
    ]


def by_epsilon(part: Part, data: str, family: str, *metric: str) -> Array:
    """A row for each epsilon, and a column for each run."""
    return np.array([part.runs(data, family, mode, *metric) for mode in NOISY])


def exposure(attacks: Part, data: str, family: str, metric: str) -> Array:
    """Bits leaked, or how far an attack gets from guessing towards certainty."""
    value = by_epsilon(attacks, data, family, metric, "value")
    if metric in LEAKS:
        return value
    chance = by_epsilon(attacks, data, family, metric, "chance")
    return np.asarray((value - chance) / (1 - chance))


def shared_recall(accuracy: Part, data: str) -> tuple[float, float]:
    """The range of recall that both families cover under noise. It may be empty."""
    means = [by_epsilon(accuracy, data, family, "recall").mean(axis=1) for family in FAMILIES]
    return max(each.min() for each in means), min(each.max() for each in means)


def compared(accuracy: Part, attacks: Part, data: str, metric: str, basis: str) -> list[Array]:
    """For each family, every run's mean exposure over the epsilons or over the shared recall."""
    if basis == EQUAL_EPSILON:
        return [exposure(attacks, data, family, metric).mean(axis=0) for family in FAMILIES]
    low, high = shared_recall(accuracy, data)
    recalls = np.linspace(low, high, RECALL_POINTS) if low <= high else np.array([np.nan])

    def at_recalls(family: str) -> Array:
        reached = np.maximum.accumulate(by_epsilon(accuracy, data, family, "recall"))
        curves = zip(reached.T, exposure(attacks, data, family, metric).T, strict=True)
        return np.array([np.interp(recalls, *curve).mean() for curve in curves])

    return list(map(at_recalls, FAMILIES))


def is_met(lsh: Array, minhash: Array, reduction: float) -> bool:
    """MinHash's mean is lower by the claimed share, and the interval excludes no difference."""
    lower = Estimate.of(minhash - lsh).high < 0
    return bool(lower and minhash.mean() <= (1 - reduction) * lsh.mean())


def _privacy(
    claim: str, metrics: Iterable[str], reduction: float, accuracy: Part, attacks: Part
) -> list[Verdict]:
    verdicts = []
    for basis in BASES:
        every = [compared(accuracy, attacks, data, m, basis) for m in metrics for data in DATA]
        pairs = [pair for pair in every if not np.isnan(pair).any()]
        met = [is_met(lsh, minhash, reduction) for lsh, minhash in pairs]
        worse = sum(Estimate.of(minhash - lsh).low > 0 for lsh, minhash in pairs)
        evidence = f"Met in {sum(met)} of {len(met)} comparisons. MinHash was worse in {worse}"
        verdicts.append(Verdict(f"{claim}, at {basis}", _share(met), evidence))
    return verdicts


def _share(outcomes: Iterable[bool]) -> str:
    met = list(outcomes)
    if not met:
        return "Not measured"
    if all(met):
        return "Held"
    if 2 * sum(met) > len(met):
        return "Held in most cases"
    return "Did not hold in general" if any(met) else "Did not hold"


def verdicts(sketches: Part, accuracy: Part, attacks: Part, speed: Part) -> list[Verdict]:
    resists = f"MinHash resists attacks {RESISTANCE:.0%} better"
    leaks = f"MinHash leaks {LESS_LEAKAGE:.0%} less"
    return [
        dense_map(sketches),
        dense_speed(speed),
        *sparse_accuracy(sketches, accuracy),
        *_privacy(resists, ATTACKS, RESISTANCE, accuracy, attacks),
        *_privacy(leaks, LEAKS, LESS_LEAKAGE, accuracy, attacks),
    ]
