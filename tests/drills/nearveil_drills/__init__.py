"""Drills that put a real server under strain, on loopback and a temporary folder. Linux only."""
