"""Fixtures for every test. The programs under test are those below $OSABOX_PREFIX."""

import contextlib
import os

import pytest

pytest.register_assert_rewrite("support")

from support import LEVELS, Caller, places, sanitizer  # noqa: E402
from support.caller import ordinary_ids  # noqa: E402
from support.helper import Helper  # noqa: E402
from support.levels import provide_level  # noqa: E402
from support.processes import Orphans  # noqa: E402
from support.session import Session  # noqa: E402

ROOT_ON_GVISOR = ("test_walls", "test_ordinary_work")
LEFT_OUT = pytest.StashKey[int]()

MARKERS = [
    "also_via_helper: `caller` is also a user who goes through the helper, at the default level alone",
    "not_on_gvisor(why): `level` and `launch` leave gVisor out, for a difference in docs/gvisor.md",
    "direct_only: an exception to also_via_helper",
    "not_sanitized(why): `./dev sanitize` leaves it out",
    "slow(why): runs only with --all",
]


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    """Installs the build, once: parallel workers inherit the variable.

    Under sanitizers each worker has its own, so that a report is known to be its test's.
    """
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    config.stash[LEFT_OUT] = 0
    if "OSABOX_PREFIX" not in os.environ or sanitizer.ACTIVE:
        destination = places.public_directory()
        config.add_cleanup(lambda: places.remove_tree(destination))
        os.environ["OSABOX_PREFIX"] = str(places.install(destination))
    if sanitizer.ACTIVE:
        sanitizer.create_file()


@pytest.fixture(autouse=sanitizer.ACTIVE)
def no_sanitizer_report():
    """It ends after the test's other fixtures, and so after their servers."""
    yield
    if reports := sanitizer.take_reports():
        pytest.fail(reports, pytrace=False)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Parallel workers choose the tests, and all choose alike."""
    if hasattr(node, "workeroutput"):
        node.config.stash[LEFT_OUT] = node.workeroutput.get("left_out", 0)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, skipped = (
            sum(len(reporter.stats.get(kind, ())) for kind in kinds)
            for kinds in (["passed"], ["failed", "error"], ["skipped", "xfailed"])
        )
        if left_out := config.stash.get(LEFT_OUT, 0):
            reporter.write_line(f"{left_out} slow tests count as skipped. Add --all to run them.")
        reporter.write_line(f"{passed} passed, {failed} failed, {skipped + left_out} skipped")


def pytest_generate_tests(metafunc):
    if "caller" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        helped = ["helped"] if marked("also_via_helper") and not marked("direct_only") else []
        metafunc.parametrize("caller", ["root", "user", *helped], indirect=True)


def leave_out_slow_tests(config, items):
    quick = [item for item in items if not item.get_closest_marker("slow")]
    config.stash[LEFT_OUT] = len(items) - len(quick)
    if hasattr(config, "workeroutput"):
        config.workeroutput["left_out"] = config.stash[LEFT_OUT]
    items[:] = quick


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    def wanted(item):
        values = item.callspec.params if hasattr(item, "callspec") else {}
        levels = {values.get(name, "strict") for name in ("level", "launch")}
        if "gvisor" in levels and item.get_closest_marker("not_on_gvisor"):
            return False
        # Root's gVisor is an ordinary user's, so the walls and ordinary work suffice for it.
        if (
            "gvisor" in levels
            and values.get("caller") == "root"
            and item.path.stem not in ROOT_ON_GVISOR
        ):
            return False
        # Other callers and levels run the same code again. gVisor has tests of its own.
        repeats = (
            values.get("caller") == "root"
            or levels & {"direct", "light", "sandbox"}
            or "gvisor" in values.values()
        )
        if sanitizer.ACTIVE and (repeats or item.get_closest_marker("not_sanitized")):
            return False
        return values.get("caller") != "helped" or levels <= {"strict", "session"}

    items[:] = filter(wanted, items)
    yield  # to -k and -m, so that only tests that were asked for count as left out
    if not config.getoption("all"):
        leave_out_slow_tests(config, items)


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, and the tests were started by an ordinary user")


def make_caller(request, kind):
    if kind == "helped":
        return request.getfixturevalue("helper").serve(make_caller(request, "user"))
    if kind == "root":
        need_root()
    made = Caller(0, 0) if kind == "root" else Caller(*ordinary_ids())
    request.addfinalizer(made.close)
    return made


@pytest.fixture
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


@pytest.fixture
def helper():
    """A running osaboxd that admits the ordinary user. No builder may outlive the test."""
    need_root()
    with contextlib.closing(Helper(group=ordinary_ids()[1])) as made:
        made.start()
        yield made


@pytest.fixture
def helped(request, helper):
    """An ordinary user whose runs go through `helper`."""
    return make_caller(request, "helped")


@pytest.fixture(params=[*LEVELS, "gvisor"])
def level(request):
    """Runs the test at each level of the shipped policy that isolates, and on gVisor."""
    return provide_level(request)


@pytest.fixture(params=["direct", "host", *LEVELS, "gvisor", "session"])
def launch(request, caller):
    """Words to put before a command. The control, `direct`, shows what it does without Osabox."""
    if request.param == "direct":
        return []
    if request.param == "session":
        return Session(caller).argv("--")
    return caller.launch("--level", provide_level(request), "--")


@pytest.fixture
def orphans():
    with Orphans() as adopted:
        yield adopted


@pytest.fixture(scope="session")
def prefix():
    return places.prefix()
