"""Every test in this folder runs in a guest, as root.

A test names its boot with `@pytest.mark.boot(NAME)`, or `@at(SITE...)`; the default is "v2".
Outside, each test is replaced by a stand-in. A stand-in first goes through the boots that no worker
has begun; in each, a second pytest runs all the chosen tests of that boot. It then tells its
test's fate.
"""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, TOP, prefix
from support.guest import BOOTS, CGROUPS, CONTROLLERS, TESTER, Cgroups, GuestCaller

HERE = Path(__file__).resolve().parent
INSIDE = "OSABOX_IN_GUEST" in os.environ
REPORT = "guest report: "

# Only ends a guest that hangs: several times what the longest boot takes.
BOOT_SECONDS = 1200


def pytest_configure(config):
    config.addinivalue_line("markers", "boot(name): the boot of the guest that a test runs in")


# Outside.


def boot(name, tests, bytecode):
    """Runs the tests in one guest. Returns their reports by name, and what else it printed."""
    in_vm = [HERE / "in-vm", "--timeout", str(BOOT_SECONDS), *BOOTS[name]]
    options = {"capture_output": True, "text": True, "errors": "replace", "cwd": TOP}
    check = subprocess.run([*in_vm, "--check"], **options)
    if check.returncode != 0:
        why = f"the guest cannot start: {check.stderr.strip()}"
        return {test: [{"outcome": "skipped", "text": why}] for test in tests}, ""

    variables = {
        "CI": "1",  # or pytest cuts its explanations short
        "OSABOX_IN_GUEST": "1",
        "OSABOX_PREFIX": str(prefix()),
        "OSABOX_BUILD": str(BUILD),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPYCACHEPREFIX": str(bytecode),
    }
    # The stand-ins show the tracebacks. Python's own are much the quickest to make.
    command = [sys.executable, "-m", "pytest", "--tb=native", "--all", *tests]
    # Compiling is slow under emulation, so leave the guest the bytecode of all that it imports.
    subprocess.run([*command, "--collect-only"], env=variables, **options)
    settings = [word for pair in variables.items() for word in ("--env", "=".join(pair))]
    done = subprocess.run([*in_vm, *settings, *command], **options)
    reports, rest = {}, []
    for line in done.stdout.splitlines():
        if line.startswith(REPORT):
            report = json.loads(line.removeprefix(REPORT))
            reports.setdefault(report["test"], []).append(report)
        else:
            rest.append(line)
    return reports, "\n".join([*rest[-40:], done.stderr, f"in-vm exited with {done.returncode}"])


def shared_directory(config):
    """Parallel workers share the boots through files beside their temporary directories."""
    directory = config._tmp_path_factory.getbasetemp()
    return directory.parent if hasattr(config, "workerinput") else directory


def boot_once(session, name, wait=True):
    """Unless told to wait, raises BlockingIOError while another worker runs that boot."""
    directory = shared_directory(session.config)
    with open(directory / f"guest-{name}.json", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        if file.seek(0, os.SEEK_END) == 0:
            tests = [item.nodeid for item in session.items if getattr(item, "boot", None) == name]
            json.dump(boot(name, tests, directory / "bytecode") if tests else None, file)
        file.seek(0)
        return json.load(file)


class StandIn(pytest.Item):
    def __init__(self, *, original, **options):
        super().__init__(**options)
        marker = original.get_closest_marker("boot")
        self.boot = marker.args[0] if marker else "v2"
        self.add_marker(pytest.mark.slow("it boots an emulated guest"))
        self.where = original.reportinfo()
        self.seconds = 0

    def reportinfo(self):
        return self.where

    def runtest(self):
        for name in BOOTS:
            with contextlib.suppress(BlockingIOError):
                boot_once(self.session, name, wait=False)
        reports, output = boot_once(self.session, self.boot)
        reports = reports.get(self.nodeid, [])
        self.seconds = sum(report.get("seconds", 0) for report in reports)
        if failures := [report["text"] for report in reports if report["outcome"] == "failed"]:
            pytest.fail("\n".join(failures), pytrace=False)
        if skips := [report["text"] for report in reports if report["outcome"] == "skipped"]:
            pytest.skip(skips[0])
        if [report["phase"] for report in reports] != ["setup", "call", "teardown"]:
            pytest.fail(f"the guest did not finish this test:\n{output}", pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Has --durations show each test's own time in the guest."""
    report = (yield).get_result()
    if isinstance(item, StandIn) and call.when == "call":
        report.duration = item.seconds


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if INSIDE:
        return
    for index, item in enumerate(items):
        if item.path.is_relative_to(HERE):
            items[index] = StandIn.from_parent(item.parent, name=item.name, original=item)
    # Workers take a file at a time. The first file of stand-ins has one worker start booting at
    # once, and the last ones have the others join in when they have nothing else left.
    first = next((item.path for item in items if isinstance(item, StandIn)), None)
    items.sort(key=lambda item: (item.path != first, isinstance(item, StandIn)))


# Inside.


def pytest_sessionstart():
    """The emulator translates a program anew for each address at which it is loaded."""
    if INSIDE:
        Path("/proc/sys/kernel/randomize_va_space").write_text("0")


def pytest_runtest_logreport(report):
    if not INSIDE:
        return
    skip = isinstance(report.longrepr, tuple)
    fields = {
        "test": report.nodeid,
        "phase": report.when,
        "outcome": report.outcome,
        "seconds": report.duration,
        "text": report.longrepr[2] if skip else report.longreprtext + report.capstderr,
    }
    print(f"\n{REPORT}{json.dumps(fields)}", flush=True)


@pytest.fixture
def cgroups():
    made = Cgroups()
    yield made
    made.close()


# These two ask for `cgroups` so that their processes end before the cgroups are removed.


@pytest.fixture
def root(cgroups):
    made = GuestCaller(0)
    yield made
    made.close()


@pytest.fixture
def tester(cgroups):
    made = GuestCaller(TESTER)
    yield made
    made.close()


@pytest.fixture(scope="session")
def login_scope():
    """The cgroup of a real login session of tester's."""
    command = ["runuser", "-l", "tester", "-c", "cat /proc/self/cgroup; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        path = session.stdout.readline().decode().strip().removeprefix("0::/")
        assert "/session-" in path
        yield CGROUPS / path


@pytest.fixture(scope="module")
def profile():
    """The name of an AppArmor profile that restricts user namespaces."""
    path = HERE / "no-capable-namespaces.profile"
    subprocess.run(["apparmor_parser", "--skip-cache", "--add", path], check=True)
    yield path.stem
    Path("/sys/kernel/security/apparmor/.remove").write_text(path.stem)


@pytest.fixture(scope="session")
def swap():
    """Gives the guest 256 MiB of swap, in its own memory."""
    commands = "modprobe brd rd_nr=1 rd_size=262144 && mkswap /dev/ram0 && swapon /dev/ram0"
    subprocess.run(commands, shell=True, check=True)


@pytest.fixture
def sited(request, cgroups):
    """A caller who is offered a cgroup: see SITES. `enforcer` is what its results must name."""
    site = request.param
    caller = request.getfixturevalue("root" if site.endswith("-root") else "tester")
    caller.enforcer = "cgroup1" if site.startswith("v1-") else "cgroup2"
    if site.startswith("v1-"):
        cgroups.make_v1_group(caller.uid)
    elif site == "v2-delegated":
        cgroups.make("delegated", TESTER, CONTROLLERS)
        caller.cgroup = cgroups.make("delegated/shell", TESTER)
    elif site == "systemd-login":
        caller.cgroup = request.getfixturevalue("login_scope")
    return caller
