"""Where bubblewrap is denied its user namespace, its callers work through the helper."""

# ruff: noqa: F811

import pytest

from guest.test_helper import (
    SET_UP,
    as_admin,
    assert_bwrap_fails,
    restricted,  # noqa: F401
)
from support.sandbox_runtime import MODULES, assert_it_confines, needs_sandbox_runtime

pytestmark = pytest.mark.boot("helper")


@pytest.fixture(scope="module")
def installed():
    try:
        as_admin("env", "SUDO_USER=tester", SET_UP)
        yield
    finally:
        as_admin(SET_UP, "--remove")


@pytest.fixture
def modules(tester):
    """The build directory may be closed to tester, and a copy is slow here."""
    path = tester.mkdir(tester.base / "node_modules")
    as_admin("mount", "--bind", MODULES, path)
    yield path
    as_admin("umount", "--lazy", path)


@needs_sandbox_runtime
@pytest.mark.parametrize("restricted", ["apparmor"], indirect=True)
def test_sandbox_runtime(installed, restricted, modules):
    assert_bwrap_fails(restricted)
    # It gives socat one second to start, which is too little for a first start in the guest.
    restricted.call("socat", "-V").check()
    # Its filter for unix sockets is loaded in a nested user namespace, which the helper denies.
    assert_it_confines(restricted, modules, allowAllUnixSockets=True)
