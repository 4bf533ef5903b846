"""Records, queries and the collection settings that suit them."""

from base64 import b64encode
from dataclasses import dataclass, replace
from typing import Any, Self

from ..common import Array, Json

Records = Array | list[Any]  # vectors; or sets, texts or fields


@dataclass(frozen=True, eq=False)
class Corpus:
    """A record's id is its row number in `base`."""

    name: str
    settings: Json
    base: Records
    queries: Records

    @property
    def kind(self) -> str:
        return str(self.settings["kind"])

    def content(self, record: Any) -> Json:
        """A record or a query as the API spells it."""
        if self.kind == "vector":
            return {"vector_b64": b64encode(record.tobytes()).decode()}
        return {self.kind: record}

    def sample(self, records: int, queries: int = 1000) -> Self:
        name = f"{self.name}-{records}"
        return replace(self, name=name, base=self.base[:records], queries=self.queries[:queries])

    def with_settings(self, **settings: object) -> Self:
        return replace(self, settings=self.settings | settings)

    def in_mode(self, mode: str, **parameters: float | str) -> Self:
        return self.with_settings(privacy={"mode": mode, **parameters})


def corpus(name: str, base: Records, queries: Records, **settings: object) -> Corpus:
    return Corpus(name, settings, base, queries).in_mode("none")


def vector_corpus(name: str, base: Array, queries: Array, metric: str) -> Corpus:
    return corpus(name, base, queries, kind="vector", dim=base.shape[1], metric=metric)
