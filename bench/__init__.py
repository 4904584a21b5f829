"""Benchmarks. Each module here that defines `benchmark(setting)` is one; see start.py."""
