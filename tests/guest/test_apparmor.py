"""The AppArmor profile that gives the group osabox podman and gVisor where Ubuntu denies them."""

import errno
import grp
import re
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from support import apparmor, program
from support.guest import CONTROLLERS, TESTER, run_cgroups

pytestmark = pytest.mark.boot("podman")

SET_UP = program("osabox-setup-helper").resolve()
IMITATION = Path(__file__).with_name("no-id-maps.profile")
POLICY = """
[trust]
*/* = native
[level native]
rung = 2
[level podman]
rung = 2
engine = podman
timeout = 5m
[level gvisor]
rung = 3
timeout = 5m
"""


def needs(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"needs {name}")


ENGINES = [
    pytest.param("podman", marks=needs("podman")),
    pytest.param("gvisor", marks=needs("runsc")),
]

# Asks osabox-userns for a namespace as osabox does, and prints the errno that it answers. That
# follows the 16 bytes of base/channel.h's header.
ASK = f"""
socketpair(my $ours, my $theirs, 1, 1, 0) or die "socketpair: $!";
if (!fork) {{ open(STDOUT, ">&", $theirs); exec "{apparmor.PROGRAM}" or die "exec: $!" }}
close $theirs; read($ours, my $answer, 20) == 20 or die "no answer";
print -unpack("x16 i", $answer), "\\n"; wait
"""


def as_admin(*argv):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done


@pytest.fixture(scope="module")
def imitation():
    as_admin("apparmor_parser", "--skip-cache", "--add", IMITATION)
    yield IMITATION.stem
    (apparmor.KERNEL / ".remove").write_text(IMITATION.stem)


@pytest.fixture
def restricted(tester, cgroups, imitation):
    """Tester, with a cgroup. Whatever the test has installed is removed afterwards."""
    cgroups.make("delegated", TESTER, CONTROLLERS)
    tester.cgroup = cgroups.make("delegated/shell", TESTER)
    tester.profile = imitation
    tester.write_policy(POLICY)
    with apparmor.parser_that_takes_the_profile():
        yield tester
    as_admin(SET_UP, "--remove")
    assert not apparmor.traces()


def log_in_again(caller):
    caller.groups = [group.gr_gid for group in grp.getgrall() if "tester" in group.gr_mem]


@pytest.fixture
def member(restricted):
    as_admin(SET_UP, "--apparmor", "tester")
    log_in_again(restricted)
    return restricted


def refusal(caller, engine):
    run = caller.run("--level", engine, "--", "echo", "ran")
    assert (run.status, run.stdout) == (125, ""), run
    return run.stderr


def labels():
    found = set()
    for path in Path("/proc").glob("[0-9]*/attr/apparmor/current"):
        try:
            found.add(path.read_text().split()[0])
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


@pytest.mark.parametrize("engine", ENGINES)
def test_the_advised_command_opens_the_engine_and_gives_its_command_nothing(restricted, engine):
    (advised,) = re.findall("`sudo ([^`]*)`", refusal(restricted, engine))
    as_admin("env", "SUDO_USER=tester", *shlex.split(advised))
    log_in_again(restricted)
    assert restricted.call("perl", "-e", ASK).check() == "0\n"

    script = f"""
        echo ready; read -r go; echo made > made
        grep -E '^Cap(Prm|Eff)' /proc/self/status | cut -f2 | uniq
        unshare --user true 2>&- || echo refused
        perl -e {shlex.quote(ASK)} 2>&1 | head -n 1 | cut -d ' ' -f 1-3"""
    process = restricted.start("--level", engine, "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n", restricted.finish(process)
    assert labels() == {"unconfined", IMITATION.stem}
    run = restricted.finish(process, "go\n", timeout=300)
    # In gVisor the command has no supplementary groups, and so cannot even execute the program.
    answer = "exec: Permission denied" if engine == "gvisor" else str(errno.EPERM)
    assert run.check().splitlines() == ["0" * 16, "refused", answer]
    assert (run.result["engine"], run.result["enforced_by"]) == (engine, "cgroup2")
    assert (restricted.work / "made").stat().st_uid == TESTER
    assert run_cgroups() == []


@pytest.mark.parametrize("engine", ENGINES)
def test_it_takes_the_group_and_the_profile(member, engine):
    groups, member.groups = member.groups, []
    assert "--apparmor" in refusal(member, engine)
    assert "exec: Permission denied" in member.call("perl", "-e", ASK).stderr

    member.groups = groups
    (apparmor.KERNEL / ".remove").write_text(apparmor.NAME)
    assert "with osabox-userns: Permission denied" in refusal(member, engine)


def test_no_other_program_is_exempt(member):
    status = apparmor.PROGRAM.stat()
    group = grp.getgrnam("osabox").gr_gid
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (0, group, 0o750)
    assert "map the user's ids" in refusal(member, "native")
    bwrap = [program("osabox-bwrap"), "--unshare-user", "--ro-bind", "/", "/"]
    assert member.call(*bwrap, "true").status != 0

    member.profile = None
    label = "cat /proc/self/attr/apparmor/current"
    assert member.call(*bwrap, *label.split()).check() == "unconfined\n"
    run = member.run("-c", f"{label}; perl -e {shlex.quote(ASK)}")
    assert run.check().split() == ["unconfined", str(errno.EPERM)]


def test_doctor_names_the_profile(member):
    def finding():
        rows = member.ctl("doctor", timeout=300).stdout.splitlines()
        return next(row for row in rows if row.startswith("apparmor ")).split(maxsplit=2)[1:]

    health, text = finding()
    assert health == "ok" and "osabox-userns opens user namespaces to the group osabox" in text
    (apparmor.KERNEL / ".remove").write_text(apparmor.NAME)
    health, text = finding()
    assert health == "warning" and "--apparmor" in text
    member.groups = []
    health, text = finding()
    assert health == "unused" and "log in again" in text
    as_admin(SET_UP, "--remove-apparmor")
    assert not apparmor.traces()
    assert "not installed" in finding()[1]


def test_an_apparmor_that_refuses_the_profile_is_left_as_it_was(root):
    if not apparmor.parser_is_old():
        pytest.skip("this AppArmor takes the profile")
    run = root.call(SET_UP, "--apparmor", "tester")
    assert run.status == 1 and "AppArmor 4 or later" in run.stderr
    assert not apparmor.traces()
    assert "osabox" not in [group.gr_name for group in grp.getgrall()]


def test_a_containers_profile_is_told_the_containers_options(tester):
    path = Path(__file__).with_name("no-capable-namespaces.profile")
    text = path.read_text().replace(f"profile {path.stem}", "profile docker-default")
    subprocess.run(["apparmor_parser", "--skip-cache", "--add"], input=text.encode(), check=True)
    tester.profile = "docker-default"
    try:
        run = tester.run("--", "true")
    finally:
        (apparmor.KERNEL / ".remove").write_text(tester.profile)
    assert run.status == 125 and "apparmor=unconfined" in run.stderr
    assert "osabox-setup-helper" not in run.stderr
