"""Fixtures for every test. The programs under test are those below $OSABOX_PREFIX."""

import os

import pytest

pytest.register_assert_rewrite("support")

from support import LEVELS, Caller, places, program  # noqa: E402
from support.caller import ordinary_ids  # noqa: E402
from support.processes import Orphans  # noqa: E402


def pytest_configure(config):
    """Installs the build, once: parallel workers inherit the variable."""
    if "OSABOX_PREFIX" not in os.environ:
        destination = places.public_directory()
        config.add_cleanup(lambda: places.remove_tree(destination))
        os.environ["OSABOX_PREFIX"] = str(places.install(destination))


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, skipped = (
            sum(len(reporter.stats.get(kind, ())) for kind in kinds)
            for kinds in (["passed"], ["failed", "error"], ["skipped", "xfailed"])
        )
        reporter.write_line(f"{passed} passed, {failed} failed, {skipped} skipped")


def make_caller(request, kind):
    if kind == "root" and os.geteuid() != 0:
        pytest.skip("needs root, and the tests were started by an ordinary user")
    made = Caller(0, 0) if kind == "root" else Caller(*ordinary_ids())
    request.addfinalizer(made.close)
    return made


@pytest.fixture(params=["root", "user"])
def caller(request):
    """Runs the test twice: as root and as an ordinary user."""
    return make_caller(request, request.param)


@pytest.fixture
def user(request):
    """An ordinary user, for a test in which it does not matter who calls."""
    return make_caller(request, "user")


@pytest.fixture
def root(request):
    return make_caller(request, "root")


@pytest.fixture(params=LEVELS)
def level(request):
    """Runs the test at each level of the shipped policy that isolates."""
    return request.param


@pytest.fixture(params=["direct", "host", *LEVELS])
def launch(request):
    """Words to put before a command. The control, `direct`, shows what it does without Osabox."""
    if request.param == "direct":
        return []
    return [program("osabox"), "run", "--level", request.param, "--"]


@pytest.fixture
def orphans():
    with Orphans() as adopted:
        yield adopted


@pytest.fixture(scope="session")
def prefix():
    return places.prefix()
