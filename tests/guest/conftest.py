"""Every test in this folder runs in a guest, as root.

A test names its boot with `@pytest.mark.boot(NAME)`, or `@at(SITE...)`; the default is "v2".
Outside, each test is replaced by a stand-in. The first stand-in of a boot starts the guest, where
a second pytest runs all the chosen tests of that boot. Each stand-in then tells its test's fate.
"""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import TOP, prefix
from support.guest import BOOTS, CGROUPS, CONTROLLERS, TESTER, Cgroups, GuestCaller

HERE = Path(__file__).resolve().parent
INSIDE = "OSABOX_IN_GUEST" in os.environ
REPORT = "guest report: "


def pytest_configure(config):
    config.addinivalue_line("markers", "boot(name): the boot of the guest that a test runs in")


# Outside.


def boot(name, tests):
    """Runs the tests in one guest. Returns their reports by name, and what else it printed."""
    in_vm = [HERE / "in-vm", *BOOTS[name]]
    options = {"capture_output": True, "text": True, "errors": "replace", "cwd": TOP}
    check = subprocess.run([*in_vm, "--check"], **options)
    if check.returncode != 0:
        why = f"the guest cannot start: {check.stderr.strip()}"
        return {test: [{"outcome": "skipped", "text": why}] for test in tests}, ""

    for variable in ("OSABOX_IN_GUEST", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        in_vm += ["--env", f"{variable}=1"]
    in_vm += ["--env", f"OSABOX_PREFIX={prefix()}"]
    # The stand-ins show the tracebacks. Python's own are much the quickest to make.
    done = subprocess.run(
        [*in_vm, sys.executable, "-m", "pytest", "--tb=native", *tests], **options
    )
    reports, rest = {}, []
    for line in done.stdout.splitlines():
        if line.startswith(REPORT):
            report = json.loads(line.removeprefix(REPORT))
            reports.setdefault(report["test"], []).append(report)
        else:
            rest.append(line)
    return reports, "\n".join([*rest[-40:], done.stderr, f"in-vm exited with {done.returncode}"])


def boot_once(config, name, tests):
    """Parallel workers share a boot through a file beside their temporary directories."""
    directory = config._tmp_path_factory.getbasetemp()
    if hasattr(config, "workerinput"):
        directory = directory.parent
    with open(directory / f"guest-{name}.json", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if file.seek(0, os.SEEK_END) == 0:
            json.dump(boot(name, tests), file)
        file.seek(0)
        return json.load(file)


class StandIn(pytest.Item):
    def __init__(self, *, original, **options):
        super().__init__(**options)
        marker = original.get_closest_marker("boot")
        self.boot = marker.args[0] if marker else "v2"
        self.where = original.reportinfo()
        self.seconds = 0

    def reportinfo(self):
        return self.where

    def runtest(self):
        tests = [i.nodeid for i in self.session.items if getattr(i, "boot", None) == self.boot]
        reports, output = boot_once(self.config, self.boot, tests)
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


# Inside.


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
