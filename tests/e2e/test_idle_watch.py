"""An idle sandbox is left alone, and its limits still hold when it wakes."""

import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support import wait_until
from support.session import Session

LIMITS = "--memory", "64M", "--work-size", "8M"
TAKE_MEMORY = "import time; kept = b'x' * (128 << 20); time.sleep(30)"


def status(pid, key):
    return re.search(rf"^{key}:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def is_resting(supervisor):
    """It blocks the signal of its timers for as long as it takes the sandbox for idle."""
    return bool(int(status(supervisor, "SigBlk"), 16) >> (signal.SIGURG - 1) & 1)


def await_rest(supervisor):
    wait_until(lambda: is_resting(supervisor), "the watch to find the sandbox idle")


def wake_ups_a_second(pid):
    began, before = time.monotonic(), int(status(pid, "voluntary_ctxt_switches"))
    time.sleep(1)
    return (int(status(pid, "voluntary_ctxt_switches")) - before) / (time.monotonic() - began)


def start_idle(caller, *command):
    """The command prints a line, and then waits for one."""
    run = caller.start(*LIMITS, *command, stdin=subprocess.PIPE)
    assert run.stdout.readline() == b"\n"
    await_rest(run.pid)
    return run


def supervisor_of(session):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(next(session.caller.home.rglob(f"sessions/{session.name}/socket"))))
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return struct.unpack("3i", credentials)[0]


def test_an_idle_run_hardly_wakes_its_supervisor(caller):
    run = start_idle(caller, "-c", "echo; sleep 100 & read line")
    wait_until(lambda: wake_ups_a_second(run.pid) <= 2, "the supervisor to keep still")
    assert is_resting(run.pid)
    done = caller.finish(run, "\n")
    assert (done.status, done.result["limits_hit"]) == (0, [])


def test_a_busy_process_of_another_thread_keeps_the_watch_awake(user):
    script = """if True:
        import subprocess, threading
        busy = "echo; while sleep 0.1; do :; done"
        threading.Thread(target=subprocess.run, args=(["sh", "-c", busy],), daemon=True).start()
        input()
    """
    run = user.start("--", "python3", "-c", script, stdin=subprocess.PIPE)
    assert run.stdout.readline() == b"\n"
    for _ in range(30):
        time.sleep(0.1)
        assert not is_resting(run.pid)
    user.finish(run, "\n").check()


WAKERS = {
    "itself": ("memory", "--", "python3", "-c", f"print(flush=True); input(); {TAKE_MEMORY}"),
    "new-process": ("memory", "-c", f'echo; read line; python3 -c "{TAKE_MEMORY}"; :'),
    "writer": ("disk", "-c", "echo; read line; head -c 16M /dev/zero >file; sleep 30; echo slept"),
}


@pytest.mark.parametrize("waker", WAKERS)
def test_a_run_that_wakes_and_exceeds_a_limit_is_ended(user, waker):
    outcome, *command = WAKERS[waker]
    done = user.finish(start_idle(user, *command), "\n")
    assert (done.result["outcome"], done.stdout) == (outcome, ""), done


def test_an_idle_run_ends_when_a_protected_file_is_replaced(user):
    user.call("git", "init", "-q").check()
    run = start_idle(user, "-c", "echo; sleep 30")
    user.call("git", "config", "core.abbrev", "9").check()
    assert "was replaced from outside" in user.finish(run).stderr


def test_a_session_is_watched_closely_from_the_start_of_a_job(user):
    session = Session(user, *LIMITS)
    supervisor = supervisor_of(session)
    await_rest(supervisor)
    wait_until(lambda: wake_ups_a_second(supervisor) <= 2, "the supervisor to keep still")
    job = session.background("while sleep 0.1; do :; done")
    assert not is_resting(supervisor)
    session.command("kill", job).check()
    await_rest(supervisor)
    assert session.exec("--", "python3", "-c", TAKE_MEMORY).result["outcome"] == "memory"
