"""Qdrant's engine in process: HNSW over 8-bit vectors."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import qdrant_edge as qe

from ..common import Array, Found
from ..cores import MEASURED, pinned
from ..data.corpus import Corpus
from ..data.filters import MARK, Filter, filters, payloads
from ..timing import Dial
from ..truth.answers import Truth
from .in_process import by_inner_product, dial, index_folder

BATCH = 2000


def _build(filtered: bool, corpus: Corpus, folder: Path) -> None:
    base = np.asarray(corpus.base)
    distance = qe.Distance.Dot if by_inner_product(corpus) else qe.Distance.Euclid
    config = qe.EdgeConfig(
        vectors=qe.EdgeVectorParams(base.shape[1], distance),
        hnsw_config=qe.HnswIndexConfig(16, 100, full_scan_threshold=10, max_indexing_threads=1),
        quantization_config=qe.ScalarQuantizationConfig(qe.ScalarType.Int8, always_ram=True),
        optimizers=qe.EdgeOptimizersConfig(default_segment_number=1, max_segment_size=10**8),
        max_search_threads=1,
        wal_enabled=False,
    )
    shard = qe.EdgeShard.create(str(folder), config)
    # Fields indexed before the graph is built get links of their own in it.
    for each in filters(corpus.name) if filtered else []:
        shard.update(
            qe.UpdateOperation.create_field_index(each.field, qe.PayloadSchemaType.Keyword)
        )
    marks = payloads(corpus.name) if filtered else None
    for start in range(0, len(base), BATCH):
        rows = enumerate(base[start : start + BATCH].tolist(), start)
        points = [qe.Point(row, vector, marks[row] if marks else None) for row, vector in rows]
        shard.update(qe.UpdateOperation.upsert_points(points))
    shard.optimize()
    shard.close()


@cache
def _shard(corpus: Corpus, filtered: bool) -> qe.EdgeShard:
    peer = "qdrant-filtered" if filtered else "qdrant-hnsw"
    folder = index_folder(corpus, peer, partial(_build, filtered))
    with pinned(MEASURED):
        return qe.EdgeShard.load(str(folder))


def _rows(results: list[list[Any]]) -> Found:
    return [[hit.id for hit in hits] for hits in results]


def dials(corpus: Corpus, truth: Truth, only: Filter | None = None) -> list[Dial]:
    shard = _shard(corpus, only is not None)
    condition = qe.Filter([qe.FieldCondition(only.field, qe.MatchValue(MARK))]) if only else None

    def prepare(rescore: bool, exact: bool, queries: Array, k: int, ef: int) -> Callable[[], Any]:
        quantization = qe.QuantizationSearchParams(False, rescore, 1.5 if rescore else None)
        params = qe.SearchParams(ef, exact, quantization)
        request = partial(qe.QueryRequest, k, filter=condition, params=params, with_payload=False)
        batch = qe.QueryBatchRequest([request(query=qe.Query.Nearest(q)) for q in queries.tolist()])
        return partial(shard.query_batch, batch)

    # Reading every match can beat the graph when there are few.
    exactness = (False, True) if only and len(only.rows) < 2000 else (False,)
    ways = product((False, True), exactness)
    return [dial("Qdrant", corpus, truth, partial(prepare, *way), _rows) for way in ways]
