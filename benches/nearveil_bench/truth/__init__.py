"""Exact answers, computed without any of nearveil's code."""
