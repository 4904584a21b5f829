"""On a host that denies user namespaces, one command gives an ordinary user the whole sandbox."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import program
from support.guest import CGROUPS, TESTER, USERNS_SYSCTL, GuestCaller, run_cgroups
from support.helper import POLICY

pytestmark = pytest.mark.boot("helper")

SYSTEM_POLICY = Path("/etc/osabox/policy.ini")
SET_UP = program("osabox-setup-helper").resolve()
NOBODY = 65534

# Each way to deny user namespaces, and what the error must call it.
RESTRICTIONS = {"sysctl": "unprivileged_userns_clone", "apparmor": "AppArmor"}

BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
CEILINGS = "[helper]\nmemory = 64M\ntasks = 24\ncpus = 0.9\n"

needs_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bwrap")


def as_admin(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done


@pytest.fixture
def restricted(request, tester, login_scope):
    """Tester, in a login session, under the restriction named by a key of RESTRICTIONS."""
    tester.cgroup = login_scope
    tester.restriction = getattr(request, "param", "sysctl")
    if tester.restriction == "apparmor":
        tester.profile = request.getfixturevalue("profile")
    else:
        USERNS_SYSCTL.write_text("0")
    yield tester
    USERNS_SYSCTL.write_text("1")


each_restriction = pytest.mark.parametrize("restricted", RESTRICTIONS, indirect=True)


@pytest.fixture
def run_lock():
    """The selftest's control needs a mount there, and under a restriction cannot make its own."""
    if Path("/run/lock").is_mount():
        yield
        return
    as_admin("mount", "--mkdir", "-t", "tmpfs", "tmpfs", "/run/lock")
    yield
    as_admin("umount", "/run/lock")


@pytest.fixture
def ceilings():
    SYSTEM_POLICY.parent.mkdir()
    SYSTEM_POLICY.write_text(POLICY + CEILINGS)
    yield
    shutil.rmtree(SYSTEM_POLICY.parent)


def advised_command(run):
    """The one command that a refusal gives, without its sudo."""
    assert (run.status, run.stdout) == (125, ""), run
    (command,) = re.findall(r"sudo ([^`\n]*)", run.stderr)
    return command.split()


def assert_bwrap_fails(caller):
    run = caller.call(*BWRAP)
    assert run.status == 1 and re.search("[Pp]ermi", run.stderr), run


@needs_bwrap
def test_bwrap_works_with_no_restriction(tester):
    tester.call(*BWRAP).check()


@needs_bwrap
@each_restriction
def test_with_no_helper_the_restriction_and_the_remedy_are_named(restricted):
    assert_bwrap_fails(restricted)
    run = restricted.run("--", "echo", "ran")
    assert RESTRICTIONS[restricted.restriction] in run.stderr
    assert [Path(word).resolve() for word in advised_command(run)] == [SET_UP]


def start_paused(caller, script, *options):
    """The script begins when its input ends."""
    process = caller.start(
        *options, "-c", f"echo ready; read -r go; {script}", stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == b"ready\n", caller.finish(process)
    return process


# Tries to lift the limits of cgroup $1 and of all above it, and to move its members to each of
# those and to cgroup $2. Prints the files that took the write.
LIFT = """
exec 2>&-
put() { echo "$1" >"$2" && echo "$2"; }
members=$(cat "$1/cgroup.procs")
for pid in $members; do put "$pid" "$2/cgroup.procs"; done
cd "$1"
while [ -e cgroup.procs ]; do
    for file in memory.max memory.swap.max pids.max cpu.max; do put max "$PWD/$file"; done
    for pid in $members; do put "$pid" "$PWD/cgroup.procs"; done
    cd ..
done
"""


def lift_limits(caller):
    """Does all that the caller can to free the one run in flight. Returns the ceilings' cgroup."""
    (run,) = run_cgroups()
    (ceilings,) = (path for path in run.parents if path.name == f"user-{TESTER}")
    own = CGROUPS / f"user.slice/user-{TESTER}.slice/user@{TESTER}.service/init.scope"
    written = [Path(line) for line in caller.call("sh", "-c", LIFT, "-", run, own).stdout.split()]
    assert run / "memory.max" in written and run / "pids.max" in written
    assert [path for path in written if ceilings not in path.parents[1:]] == []
    return ceilings


class TestAfterTheOneCommand:
    """Setting up takes long under emulation, so these share it."""

    @pytest.fixture(scope="class", autouse=True)
    def installed(self):
        try:
            as_admin("env", "SUDO_USER=tester", SET_UP)
            yield
        finally:
            as_admin(SET_UP, "--remove")

    @needs_bwrap
    @each_restriction
    def test_a_run_has_the_whole_sandbox(self, restricted):
        run = restricted.run("-c", "echo ran | tee made")
        assert (run.status, run.stdout, run.stderr) == (0, "ran\n", "")
        assert (run.result["enforced_by"], run.result["rung"]) == ("cgroup2", 2)
        assert (restricted.work / "made").stat().st_uid == TESTER
        assert_bwrap_fails(restricted)

    @each_restriction
    def test_selftest_finds_every_attempt_blocked(self, restricted, run_lock):
        arguments = ("--level", "strict", "--require-all-blocked", "--json")
        run = restricted.ctl("selftest", *arguments, timeout=600)
        assert [row for row in run.json() if row["verdict"] != "blocked"] == []
        assert (run.status, {row["level"] for row in run.json()}) == (0, {"strict"})

    def test_the_memory_ceiling_holds(self, restricted, ceilings):
        fill = "dd if=/dev/zero of=/dev/null count=1 status=none bs="
        process = start_paused(restricted, f"{fill}32M && echo below; {fill}128M && echo above")
        assert (lift_limits(restricted) / "cpu.max").read_text().split() == ["90000", "100000"]
        run = restricted.finish(process)
        assert (run.status, run.stdout, run.result["outcome"]) == (137, "below\n", "memory"), run

    def test_the_tasks_ceiling_holds_for_all_runs_together(self, restricted, ceilings):
        count = "for i in $(seq 48); do sleep 600 >&- 2>&- & echo $i; done"
        process = start_paused(restricted, count)
        lift_limits(restricted)
        alone = len(restricted.finish(process).stdout.split())
        assert 12 <= alone < 24

        process = start_paused(restricted, "true")
        assert 0 < len(restricted.osabox("run", "-c", count).stdout.split()) < alone
        restricted.finish(process).check()

    def test_a_restart_leaves_runs_alive(self, restricted):
        process = start_paused(restricted, "echo alive")
        before = run_cgroups()
        as_admin("systemctl", "restart", "osaboxd.socket", "osaboxd.service")
        assert restricted.osabox("run", "--", "echo", "ran").check() == "ran\n"
        assert run_cgroups() == before != []
        run = restricted.finish(process)
        assert (run.check(), run.result["enforced_by"]) == ("alive\n", "cgroup2")

    def test_a_stranger_is_admitted_with_no_new_login_and_stays_apart(self, restricted):
        with contextlib.closing(GuestCaller(NOBODY)) as stranger:
            shell = stranger.spawn("sh", stdin=subprocess.PIPE)
            as_admin(*advised_command(stranger.run("--", "echo", "ran")))
            assert stranger.finish(shell, "osabox run -- echo ran").check() == "ran\n"

            process = start_paused(restricted, "echo alive")
            (run,) = run_cgroups()
            end_all = 'cd "$1"; while [ -e cgroup.kill ]; do echo 1 >cgroup.kill; cd ..; done'
            assert "Permission denied" in stranger.call("sh", "-c", end_all, "-", run).stderr
            assert restricted.finish(process).check() == "alive\n"
