"""A policy of one level, on each engine that this host can run."""

import shutil

import pytest

on_each_engine = pytest.mark.parametrize("level", ["strict", "gvisor"])


def set_level(caller, keys, level="strict"):
    """Makes a level with these keys that of every row. `level` chooses its engine."""
    if level == "gvisor" and not shutil.which("runsc"):
        pytest.skip("runsc is not installed")
    rung = {"host": 0, "strict": 2, "gvisor": 3}[level]
    caller.write_policy(f"[trust]\n*/* = only\n[level only]\nrung = {rung}\n{keys}\n")
