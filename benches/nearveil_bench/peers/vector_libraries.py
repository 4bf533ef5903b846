"""All the vector libraries together."""

from functools import cache

from ..data import real
from ..timing import Dial
from ..truth import vectors
from . import faiss_indexes, qdrant, rabitq


@cache
def dials(name: str, k: int) -> list[Dial]:
    """Every way to search a real data set that is the fastest on some data."""
    corpus, truth = real.load(name), vectors.stored(name, k)
    return [each for peer in (rabitq, qdrant, faiss_indexes) for each in peer.dials(corpus, truth)]
