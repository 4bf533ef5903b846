"""Drives the other products, each at its best settings."""
