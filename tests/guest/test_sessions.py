"""A session under a real cgroup: directly, through the helper and on podman."""

import contextlib
import os
import shutil
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from support import wait_until
from support.guest import CGROUPS, USERNS_SYSCTL, at, run_cgroups
from support.processes import descendants, has_ended
from support.session import Session

PORT = 8000
# Python's server takes long to start under emulation.
SERVE = f"echo kept >/tmp/page; exec busybox httpd -f -p 127.0.0.1:{PORT} -h /tmp"
FETCH = f"busybox wget -q -O - http://127.0.0.1:{PORT}/page"
FILL_64M = "dd if=/dev/zero of=/dev/null bs=64M count=1 status=none"
LIMITS = ("--memory", "32M", "--tasks", "12")
PODMAN = "[trust]\n*/* = boxed\n[level boxed]\nrung = 2\nengine = podman\n"
WORKER_TIMEOUT_S = 20  # helper/worker.c


def process_of(session):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(session.caller.state / "sessions" / session.name / "socket"))
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return struct.unpack("iII", credentials)[0]


def start_serving(caller):
    session = Session(caller, "--publish", PORT, *LIMITS)
    session.background(SERVE)
    wait_until(lambda: caller.call("sh", "-c", FETCH).stdout == "kept\n", "the server", 60)
    return session


def check_serving(session, engine="native"):
    run = session.sh(FETCH)
    assert (run.check(), run.stderr) == ("kept\n", "")
    assert (run.result["engine"], run.result["enforced_by"]) == (engine, session.caller.enforcer)
    assert session.caller.call("sh", "-c", FETCH).check() == "kept\n"


def check_limits(session):
    run = session.sh(FILL_64M)
    assert (run.shell_status, run.result["outcome"]) == (137, "memory"), run
    assert run.result["limits_hit"] == ["memory"] and "32M" in run.stderr

    # A job's children outlive it, and would keep the session full.
    tidy = """trap 'trap "" TERM; kill 0; wait' EXIT"""
    run = session.sh(f"{tidy}; for i in $(seq 24); do sleep 600 & done", "--timeout", "60s")
    assert run.status != 0 and run.result["limits_hit"] == ["tasks"], run
    assert "tasks" in run.stderr


@contextlib.contextmanager
def leaving_nothing(session):
    """The block ends the session."""
    own = process_of(session)
    members = run_cgroups()[0] / "cgroup.procs"
    processes = {own, *descendants(own), *map(int, members.read_text().split())}
    assert len(processes) >= 2
    yield own
    wait_until(lambda: all(map(has_ended, processes)), "its processes to end")
    assert str(session.caller.base) not in Path("/proc/self/mountinfo").read_text()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", PORT))


def check_endings(session):
    """Kills the session's process, and then stops a session of the same name."""
    with leaving_nothing(session) as process:
        os.kill(process, signal.SIGKILL)
    wait_until(lambda: run_cgroups() == [], "its cgroup to go")
    assert "its process was killed" in session.sh("true").stderr
    session.start("--publish", PORT).check()
    assert session.sh("test -e /tmp/page").status == 1
    with leaving_nothing(session):
        session.stop()
        assert run_cgroups() == []


@at("systemd-login", "v1-tester")
def test_a_server_outlives_other_commands_and_not_its_session(sited):
    session = start_serving(sited)
    check_serving(session)
    check_limits(session)
    check_serving(session)
    check_endings(session)


@at("v1-tester")
def test_a_rebuilt_session_keeps_no_stream_of_the_command_that_caused_it(sited):
    sited.write_policy("[trust]\n*/* = a\n[level a]\nrung = 2\nhide = .env\n")
    session = Session(sited)
    sited.write(".env", "")
    run = sited.call("sh", "-c", "yes | osabox session exec dev -- head -1")
    assert run.check() == "y\n" and "rebuilt" in run.stderr
    os.kill(process_of(session), signal.SIGKILL)
    wait_until(lambda: run_cgroups() == [], "its cgroup to go")


@pytest.fixture
def denied(cgroups, helper, helped):
    """A user who can have a sandbox only through the helper."""
    (CGROUPS / "osabox").mkdir(exist_ok=True)
    cgroups.make(f"osabox/user-{helped.uid}")
    helped.enforcer = "cgroup2"
    USERNS_SYSCTL.write_text("0")
    yield helped
    USERNS_SYSCTL.write_text("1")


@pytest.mark.boot("v2")
def test_through_the_helper_and_past_its_workers_time_limit(denied):
    session = start_serving(denied)
    late = time.monotonic() + WORKER_TIMEOUT_S
    check_limits(session)
    time.sleep(max(0, late - time.monotonic()))
    check_serving(session)
    check_endings(session)


@pytest.mark.skipif(
    not (shutil.which("podman") and shutil.which("crun")), reason="needs podman and crun"
)
@at("systemd-login")
def test_on_podman(sited):
    sited.write_policy(PODMAN)
    session = start_serving(sited)
    check_limits(session)
    check_serving(session, "podman")
    check_endings(session)


@pytest.mark.boot("v2")
def test_an_idle_session_holds_a_connection_to_the_helper(helper, denied):
    helper.start("connections = 1")
    session = Session(denied)
    run = denied.run("--", "true")
    assert run.status == 125 and "connections = 1" in run.stderr, run
    assert "stop a session" in run.stderr
    session.stop()
    helper.wait_until_idle()
    denied.run("--", "true").check()
