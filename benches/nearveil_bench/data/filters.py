"""Filters that pass a known share of a real vector data set."""

from dataclasses import dataclass

import numpy as np

from ..common import Array, Json
from . import real

SHARES = (0.5, 0.01, 0.0005)
MARK = "yes"


@dataclass(frozen=True)
class Filter:
    """Records that pass carry a keyword, which is the filter that Qdrant indexes best."""

    name: str
    field: str
    rows: Array

    @property
    def json(self) -> Json:
        return {"field": self.field, "eq": MARK}


def filters(name: str) -> list[Filter]:
    """Filters by label pass whole regions of the space, far from most queries."""
    count = len(real.load(name).base)
    orders = {"random": np.random.default_rng(1).permutation(count)}
    if name in real.LABELLED:
        orders["label"] = np.argsort(real.array(name, "labels"), kind="stable")
    return [
        Filter(
            f"{kind} filter passing {share * 100:g}%", f"{kind}_{at}", order[: int(count * share)]
        )
        for kind, order in orders.items()
        for at, share in enumerate(SHARES)
    ]


def payloads(name: str) -> list[Json]:
    marks: list[Json] = [{} for _ in range(len(real.load(name).base))]
    for each in filters(name):
        for row in each.rows.tolist():
            marks[row][each.field] = MARK
    return marks
