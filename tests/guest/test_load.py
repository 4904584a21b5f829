"""A short round of the load benchmark, where runs have cgroups."""

import contextlib
import io

from bench import load
from bench.setting import run_as
from support import prefix, wait_until
from support.guest import run_cgroups

FATES = {"plain": 1, "cancel": 1, "cancel stream": 1, "disconnect": 2, "kill": 2}


def short_round(setting):
    with contextlib.redirect_stdout(io.StringIO()) as report:
        load.measure_serve(setting, load.Load(runs=16, connections=3, phases=1, fates=FATES))
    assert "enforced by cgroup2" in report.getvalue()
    assert " 0 processes got SIGKILL" not in report.getvalue()


def test_runs_that_end_badly_leave_no_cgroup(root):
    assert run_as(0, short_round, prefix() / "bin", rounds=1)
    # Nobody is left to remove the cgroup of a supervisor that was killed, until the next run.
    root.run("--", "true").check()
    wait_until(lambda: run_cgroups() == [], "every cgroup to go")
