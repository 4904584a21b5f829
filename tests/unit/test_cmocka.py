"""Runs each of meson's unit test programs, so that one report covers every test."""

import json
import os
import subprocess

import pytest

from support import BUILD

PROGRAMS = json.loads((BUILD / "meson-info/intro-tests.json").read_text())


@pytest.mark.parametrize("name", [program["name"] for program in PROGRAMS])
def test_program(name):
    command = ["meson", "test", "-C", BUILD, "--no-rebuild", "--print-errorlogs", name]
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=1"}
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, errors="replace", check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
