"""Loads the real data sets, building those that are missing."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ..common import DATASETS, Array, built_once
from .build import BUILDERS
from .corpus import Corpus, corpus, vector_corpus

GLOSSES = "glosses-384"
METRICS = {GLOSSES: "cosine", "fashion-784": "l2", "sift-128": "l2"}
VECTORS = list(METRICS)
LABELLED = [GLOSSES, "fashion-784"]
_KINDS = {"retail": "set", "kernel": "text", "febrl": "fields"}


def folder(name: str) -> Path:
    return built_once(DATASETS / name, BUILDERS[name])


def array(name: str, part: str) -> Array:
    return np.asarray(np.load(folder(name) / f"{part}.npy"))


def column(name: str, part: str, key: str) -> list[Any]:
    with (folder(name) / f"{part}.jsonl").open("rb") as lines:
        return [orjson.loads(line)[key] for line in lines]


@cache
def load(name: str) -> Corpus:
    if name in METRICS:
        return vector_corpus(name, array(name, "base"), array(name, "queries"), METRICS[name])
    kind = _KINDS[name]
    base, queries = column(name, "base", kind), column(name, "queries", kind)
    fields = {"fields": list(base[0])} if kind == "fields" else {}
    return corpus(name, base, queries, kind=kind, **fields)
