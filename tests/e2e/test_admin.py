"""`osaboxctl ps` and `kill`. Other tests' runs are live too, so each test picks out its own."""

import json
import os
import secrets
import signal
import socket
import subprocess

import pytest

from support.caller import wait_until
from support.places import program
from support.processes import state_of

WAIT = ["-c", "echo ready; exec sleep 60"]

# Calls the run argv[1] as `ps` does or, with a second argument, as `kill` does.
CALLER = """
import socket, sys
end = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
if sys.argv[2:]:
    end.bind("\\0osabox/kill/" + sys.argv[1])
end.connect("\\0osabox/run/" + sys.argv[1])
print(end.recv(1 << 17).decode(), end="")
"""

# Listens as the run argv[1], and answers with its standard input.
STAND_IN = """
import contextlib, socket, sys
answer = sys.stdin.buffer.read()
end = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
end.bind("\\0osabox/run/" + sys.argv[1])
end.listen()
print("ready", flush=True)
while True:
    with end.accept()[0] as caller, contextlib.suppress(OSError):
        caller.send(answer)
"""


def listed(viewer, **wanted):
    runs = json.loads(viewer.ctl("ps", "--json").check())
    return [run for run in runs if run.items() >= wanted.items()]


def row(viewer, id):
    [found] = [line for line in viewer.ctl("ps").check().split("\n") if line.startswith(id)]
    return found


def start(caller, *arguments, **options):
    """Returns the process, and what `ps` says of its run."""
    session = secrets.token_hex(4)
    process = caller.start("--session", session, *arguments, **options)
    assert process.stdout.readline() == b"ready\n"
    [run] = wait_until(lambda: listed(caller, session=session), "the run to be listed")
    return process, run


def stand_in(caller, id, answer):
    process = caller.spawn("python3", "-c", STAND_IN, id, stdin=subprocess.PIPE)
    process.stdin.write(answer.encode())
    process.stdin.close()
    assert process.stdout.readline() == b"ready\n"


@pytest.mark.also_via_helper
def test_ps_shows_who_runs_what_and_its_use(caller):
    script = (
        "import os, time\n"
        "if os.fork() and os.fork():\n"
        "    held = b'x' * (40 << 20)\n"
        "    while time.process_time() < 0.15: pass\n"
        "    print('ready', flush=True)\n"
        "time.sleep(60)"
    )
    argv = ["python3", "-c", script]
    _, run = start(caller, "--agent", "researcher", "--trust", "web", "--", *argv)
    who = {"uid": caller.uid, "agent": "researcher", "trust": "web", "level": "strict"}
    assert run.items() >= (who | {"argv": argv, "workdir": str(caller.work), "tasks": 3}).items()
    assert 40 << 20 < run["memory"] < 120 << 20 and run["cpu_ms"] >= 100 and run["age_ms"] >= 100
    cells = row(caller, run["id"]).split()
    assert cells[1:6] == [run["user"], "researcher", "web", run["session"], "strict"]
    assert (cells[7], cells[10]) == ("3", "python3")


@pytest.mark.also_via_helper
@pytest.mark.parametrize("level", ["host", "strict"])
def test_kill_returns_when_the_run_is_cancelled_and_logged(caller, level):
    process, run = start(caller, "--level", level, "-c", "trap '' TERM; echo ready; sleep 60")
    killed = caller.ctl("kill", run["id"][:9], "--json").check()
    assert json.loads(killed) == {"id": run["id"], "uid": caller.uid}
    assert caller.ctl("log", "--json").json()["outcome"] == "cancelled"
    assert not listed(caller, id=run["id"])
    assert caller.finish(process).result["outcome"] == "cancelled"


def test_a_killed_supervisor_leaves_no_entry(user):
    process, run = start(user, *WAIT)
    process.kill()
    process.wait()
    assert not listed(user, id=run["id"])
    assert user.ctl("kill", run["id"]).status == 1


def test_root_sees_and_kills_a_users_run(root, user):
    process, run = start(user, *WAIT)
    assert listed(root, id=run["id"], uid=user.uid, tasks=1)
    assert root.ctl("kill", run["id"]).check() == ""
    assert user.finish(process).result["outcome"] == "cancelled"


def test_a_user_neither_sees_nor_kills_anothers_run(root, user):
    process, run = start(root, *WAIT)
    call = ["python3", "-c", CALLER, run["id"]]
    assert not listed(user, id=run["id"]) and user.ctl("kill", run["id"]).status == 1
    assert user.call(*call).check() == user.call(*call, "kill").check() == ""
    assert root.call(*call).json()["session"] == run["session"]
    assert listed(root, id=run["id"], tasks=1) and process.poll() is None
    root.call(*call, "kill").check()
    assert root.finish(process).result["outcome"] == "cancelled"


def test_a_sandbox_cannot_call_a_run(user):
    _, run = start(user, *WAIT)
    call = ["python3", "-c", CALLER, run["id"]]
    assert run["session"] in user.call(*call).check()
    assert "ConnectionRefusedError" in user.run("--", *call).stderr


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGSTOP])
def test_a_suspended_run_is_listed_and_can_be_killed(user, stop):
    # The kernel drops SIGTSTP in an orphaned process group, as that of a new session is.
    process, run = start(user, *WAIT, start_new_session=False, prepare=os.setpgrp)
    process.send_signal(stop)
    wait_until(lambda: state_of(process.pid) == "T", "it to stop")
    assert listed(user, id=run["id"], uid=user.uid, answered=False, argv=None)
    user.ctl("kill", run["id"]).check()
    assert user.finish(process).result["outcome"] == "cancelled"


def test_a_command_can_neither_forge_a_row_nor_steer_the_terminal(user):
    text = "a\nb\r\x1b[2J\x7f\x9b\u202e"
    _, run = start(user, "--", "sh", *WAIT, text, "\x01" * 100_000)
    assert run["argv"][3] == text and run["argv_truncated"]
    assert row(user, run["id"]).isprintable() and row(user, run["id"]).endswith(" [cut]")
    assert user.ctl("ps", "--json").check()[:-1].isprintable()


def test_only_the_kernel_says_whose_run_it_is(root, user):
    id = secrets.token_hex(6)
    claims = {"version": 1, "id": "0", "uid": 0, "user": "root", "init": os.getpid()}
    stand_in(user, id, json.dumps(claims | {"agent": "\x1b[2J\n", "age_ms": "", "argv": [{}]}))
    [run] = listed(root, id=id, uid=user.uid, answered=True, tasks=None, age_ms=None)
    assert run["user"] != "root"
    assert row(root, id).isprintable() and row(root, id).endswith("'{}'")


@pytest.mark.parametrize(
    "answer",
    ["", "\x1b{", '{"version":2}', json.dumps({"version": 1, "agent": "x" * 140_000})],
    ids=["empty", "malformed", "newer", "oversized"],
)
def test_a_senseless_answer_is_no_answer(user, answer):
    id = secrets.token_hex(6)
    stand_in(user, id, answer)
    assert listed(user, id=id, answered=False, agent=None)


def test_kill_needs_exactly_one_run(user):
    prefix = secrets.token_hex(5)
    for ending in "00", "01":
        stand_in(user, prefix + ending, "")
    ambiguous = user.ctl("kill", prefix)
    assert ambiguous.status == 1 and "2 runs" in ambiguous.stderr
    assert [user.ctl("kill", *words).status for words in ([], [""], ["x", "y"])] == [2, 2, 2]


def test_a_gateways_run_is_listed_and_can_be_killed(user):
    path, session = user.base / "gateway.sock", secrets.token_hex(4)
    user.spawn(program("osabox"), "serve", "--socket", path)
    who = {"agent": "researcher", "trust": "web", "session": session}
    params = who | {"argv": ["sleep", "60"], "workdir": str(user.work)}
    call = {"jsonrpc": "2.0", "id": 1, "method": "run", "params": params}
    with socket.socket(socket.AF_UNIX) as connection:
        wait_until(lambda: connection.connect_ex(str(path)) == 0, "the server")
        connection.settimeout(15)
        connection.sendall(json.dumps(call).encode() + b"\n")
        [run] = wait_until(lambda: listed(user, tasks=1, **who), "the run to be listed")
        user.ctl("kill", run["id"]).check()
        with connection.makefile() as replies:
            assert json.loads(replies.readline())["result"]["outcome"] == "cancelled"
