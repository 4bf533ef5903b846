"""Linking two lists of people, against clkhash with anonlink and against scanning all pairs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..cores import MEASURED, pinned
from ..data import files, real
from ..data.corpus import Corpus
from ..ours import command
from ..ours.library import embed
from ..ours.server import Collection, Nearveil, serve
from ..peers import bloom_linkage
from ..results import Figure, Findings, Row
from ..service import HOST, encode
from ..timing import ROUNDS, timed
from ..truth import pairs

FEBRL_THRESHOLD, EPSILONS = 0.4, (1, 2, 3, 4, 6, 8, 16)
PEOPLE, THRESHOLD, CHECKED, SCANNED = 1_000_000, 0.5, 2000, 200_000
Links = list[tuple[int, int]]
PARTS = "base", "queries"


def _f1(links: Links) -> float:
    """Of links between febrl's ids, which are equal for the same person."""
    return 2 * sum(a == b for a, b in links) / (len(links) + len(real.load("febrl").base))


def _as_ids(links: Links) -> Links:
    left, right = (real.column("febrl", part, "id") for part in PARTS)
    return [(left[a], right[b]) for a, b in links]


def _sides(server: Nearveil, corpus: Corpus) -> tuple[Collection, Collection]:
    """Empty collections that can be compared: for the corpus's records, and for its queries."""
    other = replace(corpus, base=corpus.queries).with_settings(sketch_like="left")
    return Collection(server, corpus, "left"), Collection(server, other, "right")


def _link(left: Collection, **options: object) -> tuple[Links, float]:
    job, seconds = left.job("link", {"with": "right"} | options)
    rows, reading = timed(partial(left.server.rows, job))
    return [(int(row["id"]), int(row["other_id"])) for row in rows], seconds + reading


def _in_library(corpus: Corpus) -> tuple[float, float]:
    """F1, and seconds. Like the peers, it has records in memory and keeps only sketches."""
    with embed(corpus.with_settings(keep="signature")) as library:
        links, seconds = library.link(FEBRL_THRESHOLD)
    return _f1(_as_ids(links)), seconds


def _on_server(corpus: Corpus) -> tuple[float, float]:
    """F1, and seconds."""
    with Nearveil() as server:
        sides = _sides(server, corpus)
        storing = sum(timed(partial(side.write, side.batches()))[1] for side in sides)
        links, seconds = _link(sides[0], threshold=FEBRL_THRESHOLD)
    return _f1(_as_ids(links)), storing + seconds


def _on_client(corpus: Corpus) -> tuple[float, float]:
    corpus, storing = corpus.with_settings(sketched_by="client"), 0.0
    with Nearveil() as server:
        secret, settings, sketches = (server.folder / n for n in ("secret", "settings", "sketches"))
        command.run("keygen", secret)
        settings.write_bytes(encode(corpus.settings))
        sides, url = _sides(server, corpus), ["--url", f"http://{HOST}:{server.port}"]
        for side, part in zip(sides, PARTS, strict=True):
            file = real.folder("febrl") / f"{part}.jsonl"
            how = "--secret-file", secret, "--settings", settings
            storing += command.run("sketch", side.name, file, *how, *url, output=sketches).seconds
            storing += command.run("import", side.name, sketches, *url).seconds
        links, seconds = _link(sides[0], threshold=FEBRL_THRESHOLD)
    return _f1(links), storing + seconds


def _filters(hashing: str = bloom_linkage.HASHES[0]) -> list[Any]:
    corpus = real.load("febrl")
    return [bloom_linkage.encode(list(side), hashing) for side in (corpus.base, corpus.queries)]


def _anonlink(hashing: str) -> tuple[float, float]:
    with pinned(MEASURED):
        filters, encoding = timed(partial(_filters, hashing))
        runs = [timed(partial(bloom_linkage.link, filters, t)) for t in bloom_linkage.THRESHOLDS]
    f1, linking = max(((_f1(_as_ids(links)), s) for links, s in runs), key=lambda r: (r[0], -r[1]))
    return f1, encoding + linking


def febrl() -> Findings:
    """febrl from records to links, against clkhash with anonlink."""
    corpus = real.load("febrl").with_settings(threshold=FEBRL_THRESHOLD).in_mode("encrypted")

    def best(who: str, run: Callable[[], tuple[float, float]]) -> tuple[float, Figure]:
        """The worst F1 and the best speed of a few rounds."""
        f1, seconds = map(min, zip(*(run() for _ in range(ROUNDS)), strict=True))
        rate = (len(corpus.base) + len(corpus.queries)) / seconds
        return f1, Figure(rate, "records/s", who, f"{seconds:.3f} s, F1 {f1:.4f}")

    rivals = [best("clkhash, anonlink", partial(_anonlink, h))[1] for h in bloom_linkage.HASHES]
    ways = {
        "library": _in_library,
        "server, stored durably": _on_server,
        "client sketches, stored durably": _on_client,
    }
    for way, run in ways.items():
        f1, speed = best("", partial(run, corpus))
        yield Row(f"{way}: F1", Figure(f1), at_least=0.995)
        yield Row(f"{way}: speed", speed, max(rivals, key=lambda r: r.value), 10)


def under_noise() -> Findings:
    """F1 of linking febrl, against epsilon."""
    for epsilon in EPSILONS:
        f1, _ = _on_client(real.load("febrl").in_mode("noise", epsilon=epsilon))
        yield Row(f"epsilon {epsilon}: F1", Figure(f1))


def generated_people() -> tuple[Corpus, Corpus]:
    """All the people, and the part whose true pairs are computed."""
    left, right = files.people(PEOPLE)
    corpus = replace(real.load("febrl"), name="people", base=left, queries=right)
    corpus = corpus.with_settings(threshold=THRESHOLD).in_mode("encrypted")
    return corpus, replace(corpus, base=right, queries=left[:CHECKED])


def _all_pairs_time(checked: Corpus) -> Figure:
    part = checked.sample(SCANNED).with_settings(keep="signature")
    with serve(part) as collection:
        collection.ingest()
        scan = partial(collection.find, exact=True, threshold=THRESHOLD)
        own = len(part.base) * len(part.queries) / min(timed(scan)[1] for _ in range(ROUNDS))
    rate, who = max((own, "signature scan"), (bloom_linkage.pairs_a_second(_filters()), "anonlink"))
    return Figure(PEOPLE**2 / rate, "s", who, f"extrapolated from {rate / 1e6:,.0f}M pairs/s")


def million() -> Findings:
    """The link job on a million generated people a side, against scanning all pairs."""
    corpus, checked = generated_people()
    truth = pairs.across(checked, THRESHOLD)
    with Nearveil() as server:
        sides = _sides(server, corpus)
        for side in sides:
            yield Row(f"durable ingest, {side.name} side", side.ingest())
        links, seconds = _link(sides[0], threshold=THRESHOLD, one_to_one=False)
    found = np.array([link for link in links if link[0] < CHECKED])
    recall = Figure(pairs.share_in(truth, found), note=f"{len(truth):,} true pairs")
    yield Row("pair recall", recall, at_least=0.98)
    yield Row("precision", Figure(pairs.share_in(found, truth)), at_least=1)
    time = Figure(seconds, "s", note=f"{len(links):,} pairs")
    yield Row("the job, and reading its rows", time, _all_pairs_time(checked), at_most=0.2)
