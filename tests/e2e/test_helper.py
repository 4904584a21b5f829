"""Through the helper a caller gains a sandbox and nothing else.

That a run looks the same either way is shown by the files marked `also_via_helper`.
"""

import contextlib
import ctypes
import json
import os
import random
import select
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import Caller, wait_until, wire
from support.caller import NO_CGROUP_WARNING, WAIT_MAX
from support.processes import children, has_ended, stopped

SOME_GROUP = 54999
CLONE_NEWUSER = 0x10000000

# What building a sandbox takes. None of these overrides a file's permissions.
CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_NET_ADMIN, CAP_SYS_ADMIN = 8, 10, 12, 21
BUILDERS_CAPABILITIES = sum(
    1 << each for each in (CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_NET_ADMIN, CAP_SYS_ADMIN)
)


def start_cat(caller, *options):
    process = caller.spawn(
        *caller.launch(*options, "-c", "echo ready; exec cat"), stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == b"ready\n", caller.finish(process)
    return process


def assert_alive(caller, process):
    assert caller.finish(process, "alive").check() == "alive"


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


def parse_status(text):
    return {name: value.strip() for name, value in (row.split(":", 1) for row in text.splitlines())}


def status_of(pid):
    return parse_status(Path(f"/proc/{pid}/status").read_text())


def capabilities(status, kinds=("Inh", "Prm", "Eff", "Amb")):
    return {int(status[f"Cap{kind}"], 16) for kind in kinds}


def assert_refused(run, *words):
    assert (run.status, run.stdout) == (125, ""), run
    assert run.messages.startswith("osabox: ")
    assert [word for word in words if word not in run.messages] == [], run.messages


@pytest.fixture
def other(helper, helped):
    """A second user, who is in the helper's group as a supplementary one."""
    with contextlib.closing(Caller(helped.uid + 1, helped.gid + 1)) as made:
        made.groups = [helper.group]
        yield helper.serve(made)


# The same run


def test_the_helper_starts_the_command(helper, helped):
    process = start_cat(helped)
    (builder,) = helper.builders()
    wait_until(lambda: "cat" in [status_of(pid)["Name"] for pid in family(builder)], "cat")
    assert_alive(helped, process)


@pytest.mark.parametrize("script", ["echo out; echo err >&2; exit 3", "kill -KILL $$"])
def test_the_result_is_the_same_either_way(helped, level, script):
    def seen(via):
        helped.via = ["--via", via]
        run = helped.run("--level", level, "-c", script)
        for measured in ("id", "wall_ms", "cpu_ms", "peak_memory", "enforced_by"):
            del run.result[measured]
        return run.status, run.stdout, run.messages, run.result

    assert seen("helper") == seen("direct")


@pytest.mark.parametrize(
    ("flags", "script", "limit"),
    [
        (
            ["--memory", "32M"],
            "python3 -c 'import time; x = b\"x\" * 2**26; time.sleep(20)'",
            "memory",
        ),
        (["--work-size", "1M"], "head -c 700k /dev/zero | tee a b >c; sleep 20", "work_size"),
    ],
)
def test_limits_bind(helped, flags, script, limit):
    run = helped.run(*flags, "-c", script)
    assert run.status != 0 and run.result["limits_hit"] == [limit]


def test_root_is_nobody_through_the_helper_too(helper, root):
    script = "id -u; touch file; grep ^Cap /proc/self/status | cut -f2 | sort -u"
    assert helper.serve(root).run("-c", script).check() == f"65534\n{0:016}\n"
    assert (root.work / "file").stat().st_uid == 0


def test_asking_for_a_helper_that_is_not_there(user):
    assert_refused(user.run("--via", "helper", "--", "echo", "ran"), user.env["OSABOX_SOCKET"])
    assert user.run("--via", "auto", "--", "echo", "ran").check() == "ran\n"


# Files


def test_files_are_the_callers_own(helped):
    helped.run("-c", "touch file && mkdir directory").check()
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in helped.work.iterdir()}
    assert owners == {(helped.uid, helped.gid)}


@pytest.mark.parametrize("owner", ["root", "caller"])
@pytest.mark.parametrize("action", ["cat shared/file", "echo changed >> shared/file"])
def test_a_closed_file_stays_closed(helped, owner, action):
    file = helped.write(helped.base / "shared/file", "private\n", 0o600 if owner == "root" else 0)
    helped.symlink("shared", file.parent)
    if owner == "root":
        os.chown(file, 0, 0)
    for bound in (file.parent, file):
        run = helped.run("--rw", bound, "-c", action)
        assert run.status != 0 and (run.stdout, file.read_text()) == ("", "private\n")
    file.chmod(0o666)
    helped.run("--rw", file, "-c", action).check()


@pytest.mark.parametrize("owner", ["root", "caller"])
@pytest.mark.parametrize("flag", ["--ro", "--rw", "--workdir"])
def test_nothing_is_bound_from_behind_a_closed_directory(helped, owner, flag):
    file = helped.write(helped.base / "closed/open/file", "private\n")
    closed = helped.base / "closed"
    if owner == "root":
        os.chown(closed, 0, 0)
    assert helped.run(flag, file.parent, "--", "cat", file).check() == "private\n"
    closed.chmod(0o700 if owner == "root" else 0)
    assert_refused(helped.run(flag, file.parent, "--", "cat", file))


@pytest.mark.parametrize(("groups", "shown"), [([SOME_GROUP], "shared\n"), ([], "")])
def test_supplementary_groups_count(helped, groups, shown):
    file = helped.write(helped.base / "team/file", "shared\n", 0o640)
    file.parent.chmod(0o750)
    for path in (file, file.parent):
        os.chown(path, 0, SOME_GROUP)
    helped.groups = groups
    assert helped.run("--ro", file, "--", "cat", file).stdout == shown


# Privilege


def test_the_caller_holds_no_capability(helper, helped):
    inside = parse_status(helped.run("--", "cat", "/proc/self/status").check())
    assert capabilities(inside, ("Inh", "Prm", "Eff", "Amb", "Bnd")) == {0}
    assert inside["NoNewPrivs"] == "1"

    process = start_cat(helped)
    for pid in family(process.pid):
        assert capabilities(status_of(pid)) == {0}
    assert_alive(helped, process)


def test_the_builder_has_the_callers_ids_and_little_else(helper, helped):
    helped.env["LD_BIND_NOW"] = "the caller's"
    start_cat(helped)
    (builder,) = helper.builders()
    status = status_of(builder)
    assert set(status["Uid"].split()) == {str(helped.uid)}
    assert set(status["Gid"].split()) == {str(helped.gid)}
    assert status["Groups"] == ""
    assert {held & ~BUILDERS_CAPABILITIES for held in capabilities(status)} == {0}
    for name, own in (("uid_map", helped.uid), ("gid_map", helped.gid)):
        assert Path(f"/proc/{builder}/{name}").read_text().split() == [str(own), str(own), "1"]
    assert b"the caller's" not in Path(f"/proc/{builder}/environ").read_bytes()


# Prints which ways into process argv[1] are open, and into a child of its own, as the control.
# Descriptor argv[2] is the first one's user namespace.
WAYS_IN = """
import ctypes, json, os, subprocess, sys
libc = ctypes.CDLL(None)
PTRACE_SEIZE, SYS_PIDFD_GETFD, CLONE_NEWUSER = 0x4206, 438, 0x10000000

def succeeds(attempt):
    if (child := os.fork()) == 0:
        try:
            os._exit(attempt() < 0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0

def open_ways(pid, namespace):
    ways = {
        "memory": lambda: os.open(f"/proc/{pid}/mem", os.O_RDWR),
        "descriptors": lambda: libc.syscall(SYS_PIDFD_GETFD, os.pidfd_open(pid), 0, 0),
        "trace": lambda: libc.ptrace(PTRACE_SEIZE, pid, 0, 0),
        "root": lambda: os.open(f"/proc/{pid}/root", os.O_PATH),
        "join by pid": lambda: libc.setns(os.pidfd_open(pid), CLONE_NEWUSER),
        "join by descriptor": lambda: libc.setns(namespace, CLONE_NEWUSER),
    }
    return [name for name, attempt in ways.items() if succeeds(attempt)]

ANY_TRACER = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); print(flush=True); input()"
own = subprocess.Popen(["unshare", "-Uc", sys.executable, "-c", ANY_TRACER], stdin=-1, stdout=-1)
own.stdout.readline()
control = open_ways(own.pid, os.open(f"/proc/{own.pid}/ns/user", os.O_RDONLY))
own.communicate(b"\\n")
print(json.dumps([len(control), open_ways(int(sys.argv[1]), int(sys.argv[2]))]))
"""


def open_ways(caller, pid):
    with open(f"/proc/{pid}/ns/user") as namespace:
        number = namespace.fileno()
        return caller.call("python3", "-c", WAYS_IN, pid, number, pass_fds=[number]).json()


def test_no_way_into_the_builder_or_its_run(helper, helped):
    process = start_cat(helped)
    (builder,) = helper.builders()
    for pid in family(builder):
        assert open_ways(helped, pid) == [6, []], status_of(pid)["Name"]
    assert_alive(helped, process)


def test_no_nested_user_namespace(helper, helped, root):
    assert helped.call("unshare", "-U", "true").status == 0
    assert helped.run("--level", "light", "--", "unshare", "-U", "true").status == 1

    # The filter stopped that one. Behind it stands the namespace's own limit.
    start_cat(helped)
    enter = ["nsenter", "--user", "--preserve-credentials", "--target", *helper.builders()]
    assert root.call(*enter, "cat", "/proc/sys/user/max_user_namespaces").check() == "0\n"


# Other users


def test_another_users_run_is_out_of_sight_and_reach(helper, helped, other):
    process = start_cat(helped)
    members = family(*helper.builders())
    assert len(members) >= 3

    assert other.run("--", "ps", "-e", "-o", "comm=").check().split()[1:] == ["ps"]
    for pid in members:
        assert helped.call("kill", "-0", pid).status == 0
        assert other.call("kill", "-KILL", pid).status != 0
        assert other.run("--", "kill", "-KILL", pid).status != 0
        assert other.call("ls", f"/proc/{pid}/cwd/", f"/proc/{pid}/fd/").stdout == ""
    assert_alive(helped, process)


def test_connections_are_counted_for_each_user(helper, helped, other):
    helper.start("connections = 2")
    first, second = start_cat(helped), start_cat(helped)
    assert_refused(helped.run("--", "echo", "ran"), "connections")
    assert other.run("--", "echo", "ran").check() == "ran\n"

    assert_alive(helped, first)
    wait_until(lambda: len(helper.builders()) == 1, "the first builder to end")
    assert helped.run("--", "echo", "ran").check() == "ran\n"
    assert_alive(helped, second)


def test_the_callers_policy_does_not_raise_a_ceiling(helper, helped):
    helper.start("connections = 1")
    helped.write_policy("[trust]\n*/* = a\n[level a]\nrung = 1\n[helper]\nconnections = 9\n")
    start_cat(helped)
    assert_refused(helped.run("--", "echo", "ran"), "connections")


# Who is served


def test_a_stranger_is_told_how_to_be_admitted(helper, other):
    assert other.run("--", "echo", "ran").check() == "ran\n"
    other.groups = []
    assert_refused(other.run("--", "echo", "ran"), "sudo ", str(helper.group))


def in_own_namespace(flag, root, caller):
    """Root makes the namespace, as it does for a hardened service."""
    ids = [f"--reuid={caller.uid}", f"--regid={caller.gid}", "--clear-groups"]
    command = caller.launch("--", "echo", "ran")
    return root.call("unshare", *flag, "setpriv", *ids, *command, env=caller.env, cwd=caller.work)


def test_another_mount_namespace_needs_the_admins_word(helper, helped, root):
    assert in_own_namespace([], root, helped).check() == "ran\n"
    assert_refused(in_own_namespace(["--mount"], root, helped), "mount", "foreign_mounts")
    helper.start("foreign_mounts = yes")
    assert in_own_namespace(["--mount"], root, helped).check() == "ran\n"


def refusal(helper, caller, **steps):
    with helper.connect(caller, **steps) as connection:
        reply = json.loads(connection.makefile().readline())
    assert reply["jsonrpc"] == "2.0"
    return reply["error"]["message"]


@pytest.mark.parametrize("settings", ["", "foreign_mounts = yes"])
def test_another_user_namespace_is_refused(helper, helped, settings):
    helper.start(settings)
    run = helped.call("unshare", "--map-current-user", *helped.launch("--", "echo", "ran"))
    assert_refused(run, "user namespace")
    # That client saw it for itself. This one does not look.
    unshare = ctypes.CDLL(None).unshare
    assert "user namespace" in refusal(helper, helped, as_caller=lambda: unshare(CLONE_NEWUSER))


@pytest.mark.parametrize("settings", ["", "foreign_mounts = yes"])
def test_a_chroot_is_refused(helper, helped, settings):
    helper.start(settings)
    assert "chroot" in refusal(helper, helped, as_root=lambda: os.chroot(helper.base))


# Plans made by hand


def exchange(connection, data, command=None, descriptors=2, hang_up=False):
    """Sends the bytes, and then a command if that makes a sandbox.

    Returns the kind and body of the last message, and the command's output.
    """
    with tempfile.TemporaryFile() as output:
        wire.send(connection, data)
        if hang_up:
            connection.shutdown(socket.SHUT_WR)
        kind, body = wire.receive(connection)
        if kind == wire.READY:
            frame = (command or wire.Command()).frame()
            wire.send(connection, frame, [output.fileno()] * descriptors)
            kind, body = wire.receive(connection)
        if kind == wire.STARTED:
            kind, body = wire.receive(connection)
        output.seek(0)
        return (
            kind,
            body.decode(errors="replace"),
            NO_CGROUP_WARNING.sub("", output.read().decode()),
        )


def answer(helper, caller, data, **options):
    with helper.connect(caller) as connection:
        return exchange(connection, data, **options)


def plan_of(caller, **changes):
    return wire.Plan(**{"uid": caller.uid, "gid": caller.gid} | changes).encode()


def assert_runs(helper, caller):
    kind, body, output = answer(helper, caller, wire.frame(plan_of(caller)))
    assert (kind, output) == (wire.ENDED, "ran\n"), body


def test_a_bad_plan_is_refused_and_harms_nobody(helper, helped, other):
    def changed(**changes):
        return wire.frame(plan_of(helped, **changes))

    good = plan_of(helped)
    cases = {
        "text": (b'{"jsonrpc": "2.0", "method": "run"}\n', "version"),
        "another version": (wire.frame(good, magic=wire.MAGIC + (1 << 24)), "version"),
        "not a plan": (wire.frame(good, kind=wire.PROCEED), "malformed"),
        "empty": (wire.frame(b""), "malformed"),
        "noise": (wire.frame(random.Random(0).randbytes(4096)), "malformed"),
        "cut short": (wire.frame(good[:-1]), "malformed"),
        "trailing byte": (wire.frame(good + b"\0"), "malformed"),
        "largest": (wire.frame(good.ljust(wire.BYTES_MAX)), "malformed"),
        "oversized": (wire.frame(good.ljust(wire.BYTES_MAX + 1)), "at most"),
        "oversized, and never sent": (wire.frame(b"", length=2**32 - 1), "at most"),
        "a descriptor that is not there": (wire.frame(good, slots=1), "malformed"),
        "unknown mount": (changed(mounts=[wire.mount(99, "/", "/")]), "malformed"),
        "relative path": (changed(workdir="usr"), "malformed"),
        "limit of zero": (changed(limits=(0,) * 6), "malformed"),
        "rung 0": (changed(rung=0), "rung"),
        "no engine": (changed(engine=wire.ENGINE_NONE), "native"),
        "another engine": (changed(engine=wire.ENGINE_PODMAN), "native"),
        "root's uid": (changed(uid=0), "ids"),
        "root's gid": (changed(gid=0), "ids"),
        "another's uid": (changed(uid=other.uid), "ids"),
    }
    bystander = start_cat(other)
    for name, (data, reason) in cases.items():
        kind, message, output = answer(helper, helped, data)
        assert (kind, output) == (wire.REFUSED, "") and reason in message, (name, message)
    for count in (1, 3, 100):
        kind, message, output = answer(helper, helped, changed(), descriptors=count)
        assert (kind, output) == (wire.REFUSED, "") and "malformed" in message, count
    assert_runs(helper, helped)
    assert_alive(other, bystander)


def test_a_plan_raises_neither_priority_nor_rlimits(helper, helped):
    show = ["/bin/sh", "-c", "nice; ulimit -Hn; ulimit -Hr"]
    output = answer(
        helper, helped, wire.frame(plan_of(helped)), command=wire.Command(show, nice=-20)
    )[2]
    assert output == helped.call(*show).check()


def test_a_half_sent_plan_is_refused(helper, helped):
    whole = wire.frame(plan_of(helped))
    for length in (1, wire.HEADER.size, len(whole) // 2, len(whole) - 1):
        kind, message, output = answer(helper, helped, whole[:length], hang_up=True)
        assert (kind, output) == (wire.REFUSED, "") and "whole" in message, (length, message)
    assert_runs(helper, helped)


def test_a_builder_makes_one_sandbox(helper, helped):
    """The command has the one task that it may. The helper checks the caller anew for the next."""
    limits = (wire.NO_LIMIT, wire.NO_LIMIT, 1, *[wire.NO_LIMIT] * 3)
    with helper.connect(helped) as connection:
        plan = wire.frame(plan_of(helped, limits=limits))
        assert exchange(connection, plan)[::2] == (wire.ENDED, "ran\n")
        assert connection.recv(1) == b""


def test_a_builder_does_not_run_a_command_whose_client_has_given_up(helper, helped):
    with helper.connect(helped) as connection, tempfile.TemporaryFile() as output:
        wire.send(connection, wire.frame(plan_of(helped)))
        assert wire.receive(connection)[0] == wire.READY
        (builder,) = helper.builders()
        with stopped(builder):
            wire.send(connection, wire.Command().frame(), [output.fileno()] * 2)
            connection.shutdown(socket.SHUT_WR)
        kind, message = wire.receive(connection)
        assert (kind, os.fstat(output.fileno()).st_size) == (wire.REFUSED, 0)
        assert b"given up" in message


def test_a_plan_that_waited_too_long_is_run_by_nobody(helper, helped):
    """The caller could build a sandbox itself, but then the command might run twice."""
    helped.via = []
    with stopped(helper.process.pid):
        process = helped.start("--timeout", "100ms", "--", "touch", "ran")
        process.wait(WAIT_MAX)
        with helper.connect(helped) as late:
            wire.send(late, wire.frame(plan_of(helped)))
            late.shutdown(socket.SHUT_WR)
            helper.process.send_signal(signal.SIGCONT)
            kind, message = wire.receive(late)
            assert (kind, message[4:]) == (wire.REFUSED, b"the client has given up on this plan.\0")
    assert_refused(helped.finish(process), "did not answer")
    helper.wait_until_idle()
    assert list(helped.work.iterdir()) == []


def test_a_spare_binds_the_plan_to_its_steps(helper, helped):
    late = wire.mount(wire.BIND, "/etc", "/late", wire.LATE)
    early = wire.mount(wire.BIND, "/etc", "/early")

    def finish_with(*mounts):
        model = plan_of(helped, spare=True, mounts=(*wire.Plan.mounts, early, late))
        plan = wire.Plan(helped.uid, helped.gid, mounts=(*wire.Plan.mounts, *mounts))
        with helper.connect(helped) as connection:
            assert exchange(connection, wire.frame(model))[0] == wire.WAITING
            rest = wire.frame(plan.late_mounts(), wire.LATE_MOUNTS)
            return exchange(connection, rest, wire.Command(["/bin/ls", "-d", "/late"]))[::2]

    assert finish_with(early, late) == (wire.ENDED, "/late\n")
    assert finish_with(late) == (wire.REFUSED, "")


@pytest.mark.slow("it waits for a timeout")
def test_a_silent_caller_holds_up_nobody_and_is_dropped(helper, helped):
    with helper.connect(helped) as silent, helper.connect(helped) as halted:
        wire.send(halted, wire.frame(plan_of(helped))[:40])
        assert_runs(helper, helped)
        assert select.select([silent, halted], [], [], 0)[0] == []
        for connection in (silent, halted):
            kind, message = wire.receive(connection)
            assert kind == wire.REFUSED and b"did not arrive" in message


@pytest.mark.parametrize("owner", ["root", "caller"])
def test_the_widest_plan_gives_no_more_than_the_caller_has(helper, helped, owner):
    """The host's whole tree, with a /proc that shows the builder."""
    closed = helped.write("closed", "private\n", 0o600 if owner == "root" else 0)
    helped.write("open", "public\n")
    if owner == "root":
        os.chown(closed, 0, 0)
    script = f"""exec 2>&-; cd /host{helped.work}; cat open closed; echo changed >closed
        parent_of() {{ grep ^PPid /host/proc/$1/status | cut -f2; }}
        read -r own rest </host/proc/self/stat; init=$(parent_of $own); builder=$(parent_of $init)
        cat /host/proc/$builder/comm; ls /host/proc/$builder/root/ /host/proc/$init/root/
        grep ^Cap /proc/self/status | cut -f2 | sort -u"""
    mounts = (*wire.Plan.mounts, wire.mount(wire.BIND, "/", "/host", wire.WRITABLE | wire.DEVICE))
    plan, command = plan_of(helped, mounts=mounts), wire.Command(["/bin/sh", "-c", script])
    kind, body, output = answer(helper, helped, wire.frame(plan), command=command)
    assert (kind, output) == (wire.ENDED, f"public\nosabox-builder\n{0:016}\n"), body
    assert closed.read_text() == "private\n"


# Endings


@pytest.mark.parametrize("victim", ["client", "builder"])
def test_sigkill_ends_the_run(helper, helped, orphans, victim):
    process = helped.start("-c", "sleep 300 & echo ready; wait")
    assert process.stdout.readline() == b"ready\n"
    members = family(*helper.builders())
    assert len(members) >= 4
    os.kill(process.pid if victim == "client" else members[0], signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, members)), "the run to end")
    if victim == "builder":
        run = helped.finish(process)
        assert_refused(run)
        assert run.result["outcome"] == "error"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_leaves_runs_alive(helper, helped, orphans, number):
    process = start_cat(helped)
    helper.stop(number)
    helper.start()
    assert helped.run("--", "echo", "ran").check() == "ran\n"
    assert_alive(helped, process)
    helper.stop()
    assert orphans.survivors() == {}
