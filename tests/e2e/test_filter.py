"""Calls that the filter judges by their arguments: on init, core dumps, affinity and sockets."""

import errno
import os
import resource

import pytest

from support.session import Session

pytestmark = pytest.mark.also_via_helper

# attempt() gives the errno of a call, or 0.
PRELUDE = """
import ctypes, json, os, resource, socket, struct, subprocess, sys
libc = ctypes.CDLL(None, use_errno=True)
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0
def syscall(x86_64, aarch64, *arguments):
    if libc.syscall({"x86_64": x86_64, "aarch64": aarch64}[os.uname().machine], *arguments) < 0:
        raise OSError(ctypes.get_errno(), "")
"""

CHANGE_A_PROCESS = """
def ioprio_set(which, who):
    syscall(251, 30, which, who, 3 << 13)
def changes(pid):
    batch = struct.pack("IIQiI3Q", 48, os.SCHED_BATCH, 0, 19, 0, 0, 0, 0)
    return {
        "prlimit": attempt(resource.prlimit, pid, resource.RLIMIT_NOFILE, (1, 1)),
        "nice": attempt(os.setpriority, os.PRIO_PROCESS, pid, 19),
        "group's nice": attempt(os.setpriority, os.PRIO_PGRP, pid, 19),
        "scheduler": attempt(os.sched_setscheduler, pid, os.SCHED_BATCH, os.sched_param(0)),
        "param": attempt(os.sched_setparam, pid, os.sched_param(0)),
        "attr": attempt(syscall, 314, 274, pid, batch, 0),
        "affinity": attempt(os.sched_setaffinity, pid, os.sched_getaffinity(0)),
        "ioprio": attempt(ioprio_set, 1, pid),
        "group's ioprio": attempt(ioprio_set, 2, pid),
        "joining its group": attempt(os.setpgid, 0, pid),
    }
"""


def answer(caller, level, script, *options, **process_options):
    python = ["python3", "-c", PRELUDE + script]
    run = caller.run("--level", level, *options, "--", *python, **process_options)
    run.check()
    return run.json()


def test_init_cannot_be_changed(caller, level):
    script = """
def state():
    return resource.prlimit(1, resource.RLIMIT_NOFILE), os.getpriority(os.PRIO_PROCESS, 1)
before = state()
errors = changes(1) | {
    "user's nice": attempt(os.setpriority, os.PRIO_USER, 0, 19),
    "user's ioprio": attempt(ioprio_set, 3, os.getuid()),
}
assert state() == before
print(json.dumps(errors))
"""
    errors = answer(caller, level, CHANGE_A_PROCESS + script)
    assert errors == dict.fromkeys(errors, errno.EPERM) and len(errors) == 12


@pytest.mark.not_on_gvisor("it lacks most of these calls")
def test_the_commands_own_processes_can_be_changed(caller, level):
    script = """
child = subprocess.Popen(["sh", "-c", "echo; read line"], stdin=-1, stdout=-1, process_group=0)
child.stdout.readline()
print(json.dumps(changes(child.pid)))
"""
    errors = answer(caller, level, CHANGE_A_PROCESS + script)
    assert errors == dict.fromkeys(errors, 0)


def test_no_thread_of_init_leads_to_its_limits(caller, level):
    """With egress, init has a thread for its relay in gVisor. Elsewhere it has none left."""
    rung = {"strict": 2, "gvisor": 3}.get(level, 1)
    policy = caller.write(
        caller.base / "egress.ini",
        f"[trust]\n*/* = {level} + local\n"
        f"[level {level}]\nrung = {rung}\n"
        "[grant local]\nallow = local.test\nresolve = local.test=127.0.0.1:1\n",
    )
    script = """
limit = resource.RLIMIT_NOFILE
print(json.dumps([
    attempt(resource.prlimit, int(thread), limit, (1, 1)) for thread in os.listdir("/proc/1/task")
]))
resource.setrlimit(limit, (20, 20))
assert resource.getrlimit(limit) == (20, 20)
"""
    errors = answer(caller, level, script, "--policy", policy)
    assert set(errors) == {errno.EPERM} and (len(errors) > 1) == (level == "gvisor")


@pytest.mark.parametrize(("level", "own"), [("sandbox", 0), ("strict", errno.EPERM)])
def test_a_pidfd_gives_none_of_inits_descriptors(caller, level, own):
    script = """
def take(pid, fd):
    return attempt(syscall, 438, 438, os.pidfd_open(pid), fd, 0)
print(json.dumps([take(os.getpid(), 1), list({take(1, fd) for fd in range(16)})]))
"""
    assert answer(caller, level, script) == [own, [errno.EPERM]]


SET_THE_CORE_LIMIT = """
core, zero = resource.RLIMIT_CORE, struct.pack("QQ", 0, 0)
first = resource.getrlimit(core)
errors = [
    attempt(resource.setrlimit, core, (0, 0)),
    attempt(syscall, 160, 164, core, zero),
    attempt(resource.prlimit, 0, core, (0, 0)),
]
print(json.dumps([first, errors, resource.getrlimit(core)]))
"""


def core_limit(soft, hard):
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("the tests have a hard limit on core dumps")
    return lambda: resource.setrlimit(resource.RLIMIT_CORE, (soft, hard))


@pytest.mark.parametrize("soft", [0, 1 << 20])
def test_the_core_limit_is_1_and_stays_so(caller, level, soft):
    seen = answer(caller, level, SET_THE_CORE_LIMIT, prepare=core_limit(soft, 1 << 20))
    assert seen == [[1, 1], [0, 0, errno.EPERM], [1, 1]]


def test_rung_0_leaves_the_core_limit_alone(user):
    seen = answer(user, "host", SET_THE_CORE_LIMIT, prepare=core_limit(4096, 8192))
    assert seen == [[4096, 8192], [0, 0, 0], [0, 0]]


def test_a_hard_core_limit_of_0_is_raised_only_by_the_helper(user, helped):
    for caller, limit in (user, 0), (helped, 1):
        seen = answer(caller, "strict", SET_THE_CORE_LIMIT, prepare=core_limit(0, 0))
        assert seen[0] == seen[2] == [limit, limit]


def test_setting_the_affinity_succeeds_and_does_not_lift_the_limit(user):
    everywhere = sorted(os.sched_getaffinity(0))
    if len(everywhere) < 2:
        pytest.skip("there is only one CPU")
    script = (
        f"import os; os.sched_setaffinity(0, {everywhere}); print(len(os.sched_getaffinity(0)))"
    )
    pinned = ["taskset", "-c", everywhere[0]]
    assert user.call(*pinned, "python3", "-c", script).check() == f"{len(everywhere)}\n"
    run = user.run("--cpus", "1", "--", "python3", "-c", script)
    if run.result["enforced_by"] != "rlimit":
        pytest.skip("a cgroup holds this user's runs")
    assert run.check() == "1\n"


def test_a_packet_socket_is_refused_by_the_filter(caller, level):
    """The kernel's own answer, to a process with no capability, is EPERM."""
    script = """
print(json.dumps([attempt(socket.socket, socket.AF_INET, kind) for kind in (socket.SOCK_DGRAM, 10)]))
"""
    assert answer(caller, level, script) == [0, errno.ESOCKTNOSUPPORT]


def test_of_two_refusals_the_earlier_in_the_table_decides(caller, level):
    """They are in different filters of the stack, so it is the kernel that picks the error."""
    script = """
print(json.dumps([
    attempt(socket.socket, socket.AF_IPX, 10),
    attempt(socket.socket, socket.AF_INET, 10, socket.IPPROTO_SCTP),
    attempt(socket.socket, socket.AF_INET, socket.SOCK_SEQPACKET, socket.IPPROTO_SCTP),
]))
"""
    wanted = [errno.EAFNOSUPPORT, errno.ESOCKTNOSUPPORT, errno.EPROTONOSUPPORT]
    assert answer(caller, level, script) == wanted


# Init's filter refuses these with a notification, which the command must not be able to answer.
TRY_REPORTED_CALLS = """
def refusals():
    return [
        attempt(syscall, 272, 97, 0x10000000),  # unshare(CLONE_NEWUSER)
        attempt(syscall, 56, 220, 0x10000200, 0, 0, 0, 0),  # clone(), with CLONE_FS: not valid
        attempt(syscall, 165, 40, 0, 0, 0, 0, 0),  # mount
        attempt(syscall, 308, 268, -1, 0),  # setns
        attempt(syscall, 321, 280, -1, 0, 0),  # bpf
        attempt(syscall, 250, 219, -1),  # keyctl
    ]
def load(action, flags):
    # A filter that gives `action` for unshare(), and allows the rest.
    number = {"x86_64": 272, "aarch64": 97}[os.uname().machine]
    steps = (0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, action), (6, 0, 0, 0x7FFF0000)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return attempt(syscall, 317, 277, 1, ctypes.c_ulong(flags), program)
NOTIFY, LISTEN = 0x7FC00000, 8
seen = {"plain": refusals()}
if os.path.exists("on_linux"):
    seen["loads"] = [load(action, 0) for action in (0x7FFF0000, 0x7FFC0000, 0x7FF00000)]
    seen["under allow, log and trace"] = refusals()
    seen["listeners"] = [load(NOTIFY, flags) for flags in (LISTEN, LISTEN | 1 << 32, LISTEN | 17)]
    seen["under its own notification"] = [load(NOTIFY, 0), refusals()[0]]
print(json.dumps(seen))
"""


@pytest.mark.parametrize("why", [[], ["--why"]], ids=["plain", "why"])
def test_no_filter_of_the_commands_lets_a_reported_call_through(caller, level, why):
    wanted = {"plain": [errno.EPERM] * 6}
    if level != "gvisor":  # there init's filter gives the error itself
        caller.write("on_linux", "")
        wanted |= {
            "loads": [0] * 3,
            "under allow, log and trace": wanted["plain"],
            "listeners": [errno.EBUSY] * 3,
            "under its own notification": [0, errno.ENOSYS],
        }
    assert answer(caller, level, TRY_REPORTED_CALLS, *why) == wanted


def test_no_job_can_take_the_listener_from_its_reaper(user):
    script = """
def take(pid):
    taken = {attempt(syscall, 438, 438, os.pidfd_open(pid), fd, 0) for fd in range(32)}
    return [sorted(taken), attempt(syscall, 101, 117, 0x4206, pid, 0, 0)]  # PTRACE_SEIZE
child = subprocess.Popen(["cat"], stdin=-1)
print(json.dumps([take(child.pid), take(os.getppid()), attempt(syscall, 272, 97, 0x10000000)]))
"""
    run = Session(user, "--level", "sandbox").exec("--", "python3", "-c", PRELUDE + script)
    assert run.json() == [[[0, errno.EBADF], 0], [[errno.EPERM], errno.EPERM], errno.EPERM]
