"""Where a run's cgroup is made, and what is said where none can be."""

import subprocess
from pathlib import Path

import pytest

from support import wait_until
from support.guest import CGROUPS, CONTROLLERS, TESTER, at, run_cgroups

STRICT_POLICY = "[trust]\n*/* = a\n[level a]\nrung = 1\nrequire_cgroup = yes\n"
MANAGER = CGROUPS / f"user.slice/user-{TESTER}.slice/user@{TESTER}.service"

# A container's view: a cgroup namespace, with a mount to match.
CONTAINER = "umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && {}"


def in_container(command):
    return "unshare", "--cgroup", "--mount", "sh", "-c", CONTAINER.format(command)


def parent_of_run(caller, *argv):
    """The cgroup below which a run is made. `argv` is what comes before `cat`."""
    process = caller.spawn(*argv or ("osabox", "run", "--"), "cat", stdin=subprocess.PIPE)
    process.stdin.write(b"ready\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"ready\n", caller.finish(process)
    found = run_cgroups()
    run = caller.finish(process)
    assert (run.status, run.stderr, len(found)) == (0, "", 1)
    return found[0].parent


def assert_falls_back(caller, reason):
    """With one line that gives the reason; or, if the policy forbids that, not at all."""
    run = caller.run("--", "echo", "ran")
    assert (run.check(), run.result["enforced_by"]) == ("ran\n", "rlimit")
    assert reason in run.stderr and run.stderr.count("\n") == 1

    run = caller.run("--policy", caller.write(caller.base / "p.ini", STRICT_POLICY), "--", "echo")
    assert (run.status, run.stdout) == (125, "")
    assert reason in run.stderr and "require_cgroup" in run.stderr


def children(cgroup):
    return sorted(path.name for path in cgroup.iterdir() if path.is_dir())


@at("v2-delegated", "systemd-login", "v1-tester")
def test_require_cgroup_is_met(sited):
    sited.write_policy(STRICT_POLICY)
    run = sited.run("--", "true")
    assert (run.status, run.stderr, run.result["enforced_by"]) == (0, "", sited.enforcer)


@at("v2-root", "systemd-root")
def test_root_keeps_to_a_group_of_its_own(sited):
    assert parent_of_run(sited) == CGROUPS / "osabox"


def test_root_stays_under_a_ceiling_that_is_ready_for_it(root, cgroups):
    ceiling = cgroups.make("ceiling", hand_down=CONTROLLERS)
    root.cgroup = cgroups.make("ceiling/shell")
    assert parent_of_run(root) == ceiling / "osabox"


def test_root_leaves_a_cgroup_of_anothers_as_it_is(root, cgroups):
    root.cgroup = cgroups.make("other")
    assert parent_of_run(root) == CGROUPS / "osabox"
    assert children(root.cgroup) == []


def test_root_alone_in_a_container_stays_inside(root, cgroups):
    root.cgroup = cgroups.make("container")
    argv = in_container('exec osabox run -- "$0"')
    assert parent_of_run(root, *argv) == root.cgroup / "osabox"
    assert children(root.cgroup) == []


@pytest.mark.parametrize(("mode", "reason"), [("rw", "Other processes"), ("ro", "not writable")])
def test_root_in_a_shared_container_changes_nothing(root, cgroups, mode, reason):
    root.cgroup = cgroups.make("container")
    remount = f"mount -o remount,bind,{mode} /sys/fs/cgroup"
    run = root.call(*in_container(f"{remount} && osabox run -- true; exit $?"))
    assert run.status == 0 and reason in run.stderr
    assert children(root.cgroup) == []


def test_a_cgroup_namespace_under_the_hosts_mount(root, cgroups):
    root.cgroup = cgroups.make("container")
    run = root.call("unshare", "--cgroup", "osabox", "run", "--", "true")
    assert run.status == 0 and "not under /sys/fs/cgroup" in run.stderr


def test_a_user_with_nothing_delegated(tester):
    assert_falls_back(tester, "No cgroup is delegated")


def test_runs_are_siblings_of_the_callers_leaf(tester, cgroups):
    delegated = cgroups.make("delegated", TESTER)
    tester.cgroup = cgroups.make("delegated/leaf")
    assert parent_of_run(tester) == delegated
    assert children(delegated) == ["leaf"]


def test_a_caller_alone_in_its_cgroup_steps_aside_and_back(tester, cgroups):
    tester.cgroup = cgroups.make("delegated", TESTER)
    for _ in range(2):
        assert parent_of_run(tester) == tester.cgroup
        assert children(tester.cgroup) == []


def test_other_members_are_not_moved(tester, cgroups):
    tester.cgroup = cgroups.make("delegated", TESTER)
    other = tester.spawn("sleep", "600")
    assert_falls_back(tester, "Other processes are in /sys/fs/cgroup/delegated")
    assert (tester.cgroup / "cgroup.procs").read_text().split() == [str(other.pid)]


def test_a_controller_that_is_not_delegated_is_named(tester, cgroups):
    cgroups.make("above", hand_down=("memory", "pids"))
    cgroups.make("above/delegated", TESTER)
    tester.cgroup = cgroups.make("above/delegated/leaf")
    assert_falls_back(tester, "The cpu controller is not delegated")
    assert tester.run("--cpus", "none", "--", "true").result["enforced_by"] == "cgroup2"


def test_a_cgroup_that_is_offered_but_cannot_be_made_is_an_error(tester, cgroups):
    delegated = cgroups.make("delegated", TESTER)
    tester.cgroup = cgroups.make("delegated/leaf")
    (delegated / "cgroup.max.descendants").write_text("1")
    run = tester.run("--", "echo", "ran")
    assert (run.status, run.stdout) == (125, "")
    assert "cgroup.max.descendants" in run.stderr


def test_explain_changes_nothing(tester, cgroups):
    tester.cgroup = cgroups.make("delegated", TESTER)
    assert "cgroup v2" in tester.osabox("explain").check()
    assert children(tester.cgroup) == []
    assert (tester.cgroup / "cgroup.subtree_control").read_text().strip() == ""


@at("systemd-login")
def test_a_login_session_gets_a_scope_that_then_goes(sited):
    scope = parent_of_run(sited)
    assert scope.is_relative_to(MANAGER) and scope.match("osabox-*.scope")
    wait_until(lambda: not scope.exists(), "systemd to remove the scope")


@at("systemd-login")
def test_a_unit_of_the_users_gets_a_scope_too(sited):
    sited.env["XDG_RUNTIME_DIR"] = f"/run/user/{TESTER}"
    scope = parent_of_run(sited, "systemd-run", "-q", "--user", "--scope", "osabox", "run", "--")
    assert scope.is_relative_to(MANAGER) and scope.match("osabox-*.scope")


@at("systemd-login")
def test_systemd_is_also_reached_over_the_bus(sited, request):
    runtime = Path(f"/run/user/{TESTER}")
    status = "busctl", "--user", "status", "org.freedesktop.systemd1"
    env = {"XDG_RUNTIME_DIR": runtime}
    wait_until(lambda: sited.call(*status, env=env).status == 0, "systemd to join the bus", 60)
    private = runtime / "systemd/private"
    aside = private.rename(runtime / "aside")
    request.addfinalizer(lambda: aside.rename(private))
    assert parent_of_run(sited).match("osabox-*.scope")


@pytest.mark.boot("systemd")
@pytest.mark.parametrize(("user", "below"), [("root", "osabox"), ("tester", "")])
def test_a_delegated_service_keeps_its_runs(root, tester, user, below):
    caller = root if user == "root" else tester
    unit = f"keeps-{user}.service"
    service = ["systemd-run", "-q", "--pipe", f"--unit={unit}", f"--uid={user}", "-pDelegate=yes"]
    service += [f"--working-directory={caller.work}", f"--setenv=HOME={caller.home}"]
    found = parent_of_run(root, *service, "osabox", "run", "--")
    assert found == CGROUPS / "system.slice" / unit / below


@pytest.mark.boot("v1")
@pytest.mark.parametrize("who", ["root", "tester"])
def test_v1_is_left_alone_without_the_group(request, who):
    assert_falls_back(request.getfixturevalue(who), "no v1 group named osabox")
    assert [children(CGROUPS / controller) for controller in CONTROLLERS] == [[], [], []]


@pytest.mark.boot("v1")
def test_a_v1_controller_without_the_group_is_named(tester, cgroups):
    cgroups.make_v1_group(TESTER, ("memory", "cpu"))
    assert_falls_back(tester, "The pids controller is not delegated")


@pytest.mark.boot("v1")
def test_a_v1_group_of_anothers_is_not_used(tester, cgroups):
    cgroups.make_v1_group()
    assert_falls_back(tester, "The memory controller is not delegated")
