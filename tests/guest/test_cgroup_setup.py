"""`osaboxctl cgroup` gives hard limits to a host on which systemd delegates nothing."""

import json
import subprocess
from pathlib import Path

import pytest

from support import program
from support.guest import CGROUPS, TESTER

REMEDY = "sudo osaboxctl cgroup setup"
FILL_64M = "dd if=/dev/zero of=/dev/null bs=64M count=1 status=none"
BOTH = [pytest.param(n, marks=pytest.mark.boot(f"v{n}")) for n in (1, 2)]

# Other mount tables, each for a mount namespace.
HYBRID_ELSEWHERE = """
mount -t tmpfs tmpfs /mnt && mkdir /mnt/unified /mnt/a '/mnt/b c' /mnt/d
mount -t cgroup2 cgroup2 /mnt/unified
mount -t cgroup -o memory cgroup /mnt/a
mount -t cgroup -o pids cgroup '/mnt/b c'
mount -t cgroup -o cpu,cpuacct cgroup /mnt/d
umount -R /sys/fs/cgroup
"""
V2_ELSEWHERE = "mount -t cgroup2 cgroup2 /mnt; umount /sys/fs/cgroup"
CONTAINER = "umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup"


def groups():
    return sorted([*CGROUPS.glob("osabox-[0-9]*"), *CGROUPS.glob("*/osabox")])


@pytest.fixture
def command(root):
    """The command, which tester may run through sudo."""
    rule = Path("/etc/sudoers.d/osabox-cgroup")
    rule.write_text("tester ALL=(root) NOPASSWD: ALL\n")
    command = f"{program('osaboxctl')} cgroup"
    yield command
    rule.unlink()
    root.cgroup = None
    root.call("sh", "-c", f"{command} remove")


def fill(caller):
    """A shell command that runs past its limit."""
    return f"osabox run --result {caller.result_file} --memory 32M -c '{FILL_64M}; echo survived'"


def assert_was_capped(caller, version):
    result = json.loads(caller.result_file.read_text())
    assert (result["enforced_by"], result["outcome"]) == (f"cgroup{version}", "memory")


@pytest.mark.parametrize("version", BOTH)
def test_the_remedy_works_until_it_is_removed(command, tester, version):
    script = f"""set -e
        osabox run -- true 2>before
        sudo {command} setup
        sudo {command} setup tester
        {fill(tester)} || true
        sudo {command} remove
        sudo {command} remove
        osabox run -- true 2>&1
    """
    after = tester.call("sh", "-c", script, timeout=240).check()
    assert REMEDY in (tester.work / "before").read_text()
    assert_was_capped(tester, version)
    assert REMEDY in after and groups() == []


@pytest.mark.parametrize("version", BOTH)
def test_remove_leaves_a_live_run_in_its_limits(command, root, tester, version):
    run = f"osabox run --result {tester.result_file} --memory 32M"
    script = f"sudo {command} setup >&2 && {run} -c 'echo ready; read go; {FILL_64M}; sleep 30'"
    process = tester.spawn("sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n", tester.finish(process)
    refused = root.call("sh", "-c", f"{command} remove")
    assert refused.status == 1 and "is in use" in refused.stderr
    tester.finish(process, "go\n")
    assert_was_capped(tester, version)
    root.call("sh", "-c", f"{command} remove").check()
    assert groups() == []


@pytest.mark.parametrize(
    ("version", "mounts", "options"),
    [
        pytest.param(1, HYBRID_ELSEWHERE, [], marks=pytest.mark.boot("v1"), id="hybrid"),
        pytest.param(2, V2_ELSEWHERE, [], id="v2"),
        pytest.param(2, CONTAINER, ["--cgroup"], id="container"),
    ],
)
def test_other_mounts(command, root, tester, cgroups, version, mounts, options):
    if options:
        root.cgroup = cgroups.make("container")
    script = f"""set -e
        {mounts}
        cd {tester.work}
        setpriv --reuid {TESTER} --regid {TESTER} --clear-groups \\
            sh -c "sudo {command} setup && {fill(tester)}; sudo {command} remove"
        true
    """
    unshare = "unshare", "--mount", *options
    run = root.call(*unshare, "sh", "-c", script, env=tester.env, timeout=240)
    assert run.status == 0 and "32M" in run.stderr, run.stderr
    assert_was_capped(tester, version)
    assert groups() == [] and not (CGROUPS / f"container/osabox-{TESTER}").exists()


def test_root_in_a_shared_container(command, root, cgroups):
    root.cgroup = cgroups.make("container")
    script = f"{CONTAINER}; osabox run -- true 2>&1; {command} setup && {fill(root)}; true"
    assert REMEDY in root.call("unshare", "--mount", "--cgroup", "sh", "-c", script).check()
    assert_was_capped(root, 2)


@pytest.mark.parametrize(
    ("boot", "who", "words", "status", "reason"),
    [
        pytest.param(*case, marks=pytest.mark.boot(case[0]))
        for case in [
            ("v2", "tester", "setup", 1, "only root"),
            ("v2", "root", "setup tester", 1, "a shell must be moved"),
            ("v2", "root", "setup no-such-user", 1, "no user"),
            ("v2", "root", "remove tester", 2, "setup [USER]"),
            ("systemd", "root", "setup tester", 1, "enable-linger"),
        ]
    ],
)
def test_refusals_change_nothing(request, boot, who, words, status, reason):
    run = request.getfixturevalue(who).ctl("cgroup", *words.split())
    assert run.status == status and reason in run.stderr
    assert not (CGROUPS / f"osabox-{TESTER}").exists()
