"""Levels beyond the shipped ones."""

import shutil

import pytest


def provide_level(request):
    """The shipped policy has no level at rung 3, so the test's callers get one."""
    if request.param == "gvisor":
        if not shutil.which("runsc"):
            pytest.skip("runsc is not installed")
        for name in {"caller", "user", "root"} & set(request.fixturenames):
            request.getfixturevalue(name).add_to_policy("[level gvisor]\nrung = 3\n")
    return request.param
