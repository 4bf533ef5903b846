"""Measures nearveil's quality and speed beside its peers. See docs/performance.md."""
