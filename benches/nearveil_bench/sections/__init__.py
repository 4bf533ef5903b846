"""The sections by name. Each yields its findings, and its docstring is its line in the help."""

from collections.abc import Callable

from ..results import Findings
from . import (
    audit,
    clustering,
    comparison,
    dedup,
    importing,
    linkage,
    machine,
    mechanisms,
    nodes,
    privacy,
    quality,
    routes,
    servers,
    sets,
    unseen,
    vectors,
)

Section = Callable[[], Findings]

QUALITY: dict[str, Section] = {
    "quality-vectors": quality.vector_quality,
    "quality-sets": quality.set_quality,
    "quality-noise": quality.noise_quality,
    "quality-mechanisms": mechanisms.mechanism_quality,
    "quality-comparison": comparison.accuracy,
    "quality-link": linkage.under_noise,
}
SPEED: dict[str, Section] = {
    "library": vectors.library,
    "batch": vectors.batch,
    "single": servers.single,
    "ingest": servers.ingest,
    "footprint": servers.footprint,
    "encrypted": privacy.encrypted,
    "noise": privacy.noise,
    "classic": mechanisms.classic,
    "client": mechanisms.client,
    "audit": audit.audit,
    "filters": vectors.filtered,
    "text": sets.text,
    "text-batch": sets.text_batch,
    "retail": sets.baskets,
    "dedup": dedup.kernel_file,
    "dedup-jobs": dedup.jobs,
    "unless-similar": dedup.unless_similar,
    "link": linkage.febrl,
    "cluster": clustering.clustering,
    "comparison": comparison.speed,
    "import": importing.importing,
    "replica": nodes.replica,
    "shards": nodes.shards,
    "cores": machine.cores,
    "avx2": machine.avx2,
}
SECTIONS = (
    QUALITY
    | SPEED
    | {
        "unseen": unseen.unseen,
        "scaling": unseen.scaling,
        "dedup-scaling": dedup.scaling,
        "link-million": linkage.million,
        "routes": routes.routes,
    }
)
GROUPS = {"quality": list(QUALITY), "speed": list(SPEED)}
