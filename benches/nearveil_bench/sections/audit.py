"""Audits and tunings of real data, as jobs of a server on one core."""

from typing import Any

from ..common import Json
from ..data import real
from ..data.corpus import Corpus
from ..ours.server import Nearveil, serve
from ..results import Figure, Findings, Row
from ..truth import vectors
from ..truth.sets import jaccard

SAMPLE, HELD_OUT = 10_000, 1000
RECALL_ALLOWANCE = 0.03
# What a prototype's attacks reached on glosses, by epsilon: re-identification (1.0 to one decimal),
# and the cosine of a reconstruction (at epsilon 8 from 5,000 records, and otherwise 20,000).
ATTACK_REFERENCE = {4: (0.98, 0.51), 8: (0.98, 0.67), 16: (0.98, 0.85), 32: (0.98, 0.95)}


def _items(corpus: Corpus) -> list[Json]:
    items = [corpus.content(record) for record in corpus.base[:SAMPLE]]
    if corpus.name in real.LABELLED:
        for item, label in zip(items, real.array(corpus.name, "labels").tolist(), strict=False):
            item["label"] = label
    return items


def _job(server: Nearveil, route: str, body: Json) -> tuple[Any, float]:
    job, seconds = server.job(f"/v1/leakage/{route}", body)
    return job["result"], seconds


def audit() -> Findings:
    """How long audits and tunings take, how strong the attacks are, and whether advice holds."""
    glosses, retail = real.load(real.GLOSSES), real.load("retail")
    items = _items(glosses)
    with Nearveil() as server:
        for epsilon, references in ATTACK_REFERENCE.items():
            settings = glosses.in_mode("noise", epsilon=epsilon, radius=0.1).settings
            only = {} if epsilon == 8 else {"only": ["linkage", "reconstruction"]}
            result, seconds = _job(server, "audit", {"collection": settings, "items": items} | only)
            if not only:
                yield Row("audit of 10,000 glosses", Figure(seconds, "s"), at_most=20)
            values = {metric["name"]: metric["value"] for metric in result["metrics"]}
            for name, least in zip(("linkage_top1", "reconstruction"), references, strict=True):
                yield Row(f"epsilon {epsilon}: `{name}`", Figure(values[name]), at_least=least)

        for corpus, goal, limit in (
            (glosses.in_mode("noise", radius=0.1), 0.7, 60),
            (retail.in_mode("noise"), 0.5, None),
        ):
            body = {"collection": corpus.settings, "items": _items(corpus), "min_recall": goal}
            result, seconds = _job(server, "tune", body)
            case = f"tuning 10,000 of {corpus.name} for recall {goal}"
            yield Row(case, Figure(seconds, "s"), at_most=limit)
            recommended = result["recommended"]
            note = f"epsilon {recommended['privacy']['epsilon']}"
            recall = _recall(corpus.sample(SAMPLE - HELD_OUT).with_settings(**recommended))
            least = round(goal - RECALL_ALLOWANCE, 2)
            yield Row(f"{case}: on unseen queries", Figure(recall, note=note), at_least=least)


def _recall(sample: Corpus) -> float:
    truth = vectors.nearest(sample) if sample.kind == "vector" else jaccard(sample).top()
    with serve(sample) as collection:
        collection.ingest()
        return truth.recall(collection.find())
