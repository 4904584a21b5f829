"""Benchmarks. A module here is one if it defines `report`, as start.py does, or `benchmark`."""
