"""A real program that calls bwrap works with ours on its PATH."""

import shutil

import pytest

from support.sandbox_runtime import MODULES, assert_it_confines, needs_sandbox_runtime, start

pytestmark = [needs_sandbox_runtime, pytest.mark.not_sanitized("only `./dev test` fetches it")]


def copy_modules(caller):
    """The build directory may be closed to the caller."""
    unused = shutil.ignore_patterns("*.map", "*.ts", "*.exe")
    return shutil.copytree(MODULES, caller.base / "node_modules", ignore=unused)


def test_sandbox_runtime(caller):
    assert_it_confines(caller, copy_modules(caller))


@pytest.mark.parametrize("allowed", [True, False])
def test_through_the_helper_it_runs_only_without_its_socket_filter(helped, allowed):
    """That filter is loaded in a nested user namespace."""
    script = '#!/bin/sh\nexec osabox-bwrap --via helper "$@"\n'
    wrapper = helped.write(helped.base / "bin/bwrap", script, 0o755)
    helped.env["PATH"] = f"{wrapper.parent}:{helped.env['PATH']}"
    run = helped.finish(start(helped, copy_modules(helped), allowAllUnixSockets=allowed))
    assert (run.status == 0, run.stdout) == (allowed, "inside\nwaiting\n" if allowed else ""), run
    assert ("apply-seccomp" in run.stderr) != allowed
