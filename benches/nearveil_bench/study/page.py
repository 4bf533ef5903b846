"""Writes docs/study.md, by filling page.md with tables of the figures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from itertools import product as combinations
from pathlib import Path

from ..common import REPOSITORY
from . import baselines, claims, plots, product, samples
from .findings import Estimate, Part
from .samples import DATA, FAMILIES, LSH, MINHASH, RADIUS, noise
from .sketches import BITS

PAGE = REPOSITORY / "docs/study.md"
Rows = Iterator[Sequence[object]]  # the first is the header


def _table(rows: Iterable[Sequence[object]]) -> str:
    header, *body = rows
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def _equal_bits(sketches: Part) -> Rows:
    yield "Data", "SimHash", "MinHash", "Bits a slot", "Exact cosine", "Exact Jaccard"
    for data in DATA:
        hashed = map(Estimate.of, claims.equal_bits_map(sketches, data))
        exact = (Estimate.of(sketches.runs(data, each, "unhashed", "map")) for each in FAMILIES)
        yield data, *hashed, claims.best_slot_bits(sketches, data), *exact


def _accuracy(accuracy: Part) -> Rows:
    columns = list(combinations(DATA, FAMILIES))
    yield "Mode", *map(", ".join, columns)
    for mode in samples.MODES:
        yield mode, *(Estimate.of(accuracy.runs(*column, mode, "recall")) for column in columns)


def _noiseless_attacks(attacks: Part) -> Rows:
    metrics = product.ATTACKS | product.LEAKS
    yield "Data", "Family", *metrics.values()
    modes = [mode for mode in product.ATTACKED if mode in samples.NOISELESS]
    for case in combinations(DATA, FAMILIES):
        means = ((attacks.runs(*case, m, each, "value").mean() for m in modes) for each in metrics)
        yield *case, *(" / ".join(f"{mean:.2f}" for mean in pair) for pair in means)


def _comparisons(accuracy: Part, attacks: Part) -> Rows:
    sides = "LSH / MinHash at {}", "Change"
    yield "Measure", "Data", *(side.format(basis) for basis in claims.BASES for side in sides)
    for (metric, name), data in combinations((product.ATTACKS | product.LEAKS).items(), DATA):
        reduction = claims.LESS_LEAKAGE if metric in product.LEAKS else claims.RESISTANCE
        cells = []
        for basis in claims.BASES:
            lsh, minhash = claims.compared(accuracy, attacks, data, metric, basis)
            # A ratio to something that may be zero says nothing.
            change = "n/a"
            if Estimate.of(lsh).low > 0:
                change = Estimate.of_change(minhash, lsh).percent()
            met = claims.is_met(lsh, minhash, reduction)
            cells += [
                f"{lsh.mean():.3f} / {minhash.mean():.3f}",
                f"**{change}**" if met else change,
            ]
        yield name, data, *cells


def _baselines(sketches: Part, accuracy: Part) -> Rows:
    epsilons = baselines.EPSILONS
    yield "Data", "Mechanism", "Neighbours", *(f"Epsilon {epsilon}" for epsilon in epsilons)
    neighbours = {LSH: f"within {RADIUS}", MINHASH: "one element"}
    for (data, family), mechanism in product.REFERENCE.items():
        served = {family: "nearveil's default", mechanism: f"The paper's, as `{mechanism}`"}
        for case, name in served.items():
            runs = (accuracy.runs(data, case, noise(epsilon), "recall") for epsilon in epsilons)
            yield data, name, neighbours[family], *map(Estimate.of, runs)
        for each in baselines.BASELINES:
            if each.data == data:
                runs = (baselines.best(sketches, each, epsilon) for epsilon in epsilons)
                yield data, f"Re-implemented: {each.name}", each.neighbours, *map(Estimate.of, runs)


def _costs(speed: Part) -> Rows:
    yield "Data", "Family", "Mode", "Recall@10", "Median latency, ms", "Index, MiB"
    for case in combinations(product.TIMED_DATA, FAMILIES, product.TIMED_MODES):
        values = (speed.runs(*case, product.SIZES[-1], each)[0] for each in ("recall", "ms", "mib"))
        yield *case, *(f"{value:.2f}" for value in values)


def write(sketches: Part, accuracy: Part, attacks: Part, speed: Part) -> None:
    folder = PAGE.parent / "plots"
    plots.accuracy_by_epsilon(accuracy, folder / "study-accuracy.svg")
    plots.attack_success(accuracy, attacks, folder / "study-attacks.svg", by_recall=False)
    plots.attack_success(accuracy, attacks, folder / "study-attacks-recall.svg", by_recall=True)
    plots.cost_by_size(speed, folder / "study-cost.svg")

    verdicts = map(astuple, claims.verdicts(sketches, accuracy, attacks, speed))
    ranges = {data: claims.shared_recall(accuracy, data) for data in DATA}
    steps = {"NumPy": sketches, "Accuracy": accuracy, "Attacks": attacks, "Latency, memory": speed}
    taken = ((name, f"{part.cpu_seconds:.0f}", part.circumstances) for name, part in steps.items())
    template = Path(__file__).with_name("page.md").read_text()
    text = template.format(
        samples=samples,
        bits=BITS,
        noiseless_runs=product.NOISELESS_AUDITS,
        largest=product.SIZES[-1],
        seconds=product.LATENCY_SECONDS,
        load=speed.runs("machine", "load")[0],
        verdicts=_table([("Claim", "Verdict", "Evidence"), *verdicts]),
        equal_bits=_table(_equal_bits(sketches)),
        accuracy=_table(_accuracy(accuracy)),
        noiseless=_table(_noiseless_attacks(attacks)),
        comparisons=_table(_comparisons(accuracy, attacks)),
        ranges=", ".join(
            f"{low:.2f} to {high:.2f} on {data}" if low <= high else f"none on {data}"
            for data, (low, high) in ranges.items()
        ),
        baselines=_table(_baselines(sketches, accuracy)),
        costs=_table(_costs(speed)),
        steps=_table([("Step", "CPU seconds", "Measured"), *taken]),
    )
    PAGE.write_text(text)
    print(f"wrote {PAGE}")
