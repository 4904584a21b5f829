"""`osaboxctl ps` and `kill`. Other tests' runs are live too, so each test picks out its own."""

import contextlib
import json
import os
import re
import secrets
import shlex
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from support.caller import wait_until
from support.places import program
from support.processes import state_of
from support.session import Session

WAIT = ["-c", "echo ready; exec sleep 60"]
CHANNEL_H = (Path(__file__).parents[2] / "base/channel.h").read_text()
MAGIC = int(re.search(r"CHANNEL_MAGIC UINT32_C\((\w+)", CHANNEL_H)[1], 16)

# Calls the run argv[1] as `ps` does or, with a second argument, as `kill` does.
CALLER = """
import socket, sys
end = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
if sys.argv[2:]:
    end.bind("\\0osabox/kill/" + sys.argv[1])
end.connect("\\0osabox/run/" + sys.argv[1])
print(end.makefile("rb").read()[32:-1].decode(), end="")  # without the two headers
"""

# Listens as the run argv[1], and answers with its standard input.
STAND_IN = """
import contextlib, socket, sys
answer = sys.stdin.buffer.read()
end = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
end.bind("\\0osabox/run/" + sys.argv[1])
end.listen()
print("ready", flush=True)
while True:
    with end.accept()[0] as caller, contextlib.suppress(OSError):
        caller.sendall(answer)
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


def description(text, newer=0):
    """The message ANSWER_DESCRIPTION of run/registry.h."""
    return struct.pack("4I", MAGIC + (newer << 24), 1, len(text) + 1, 0) + text.encode() + b"\0"


def stand_in(caller, id, answer):
    process = caller.spawn("python3", "-c", STAND_IN, id, stdin=subprocess.PIPE)
    process.stdin.write(answer)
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
    assert (cells[7], cells[11]) == ("3", "python3")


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
    claims = {"id": "0", "uid": 0, "user": "root", "init": os.getpid()}
    stand_in(
        user,
        id,
        description(json.dumps(claims | {"agent": "\x1b[2J\n", "age_ms": "", "argv": [{}]})),
    )
    [run] = listed(root, id=id, uid=user.uid, answered=True, tasks=None, age_ms=None)
    assert run["user"] != "root"
    assert row(root, id).isprintable() and row(root, id).endswith("'{}'")


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        description("\x1b{"),
        description("{}", newer=1),
        description(json.dumps({"agent": "x" * 140_000})),
    ],
    ids=["empty", "malformed", "newer", "oversized"],
)
def test_a_senseless_answer_is_no_answer(user, answer):
    id = secrets.token_hex(6)
    stand_in(user, id, answer)
    assert listed(user, id=id, answered=False, agent=None)


def test_kill_needs_exactly_one_run(user):
    prefix = secrets.token_hex(5)
    for ending in "00", "01":
        stand_in(user, prefix + ending, b"")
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


# Listens on more ports than one part of the kernel's list holds.
SERVER = """
import socket, time
held = [socket.create_server(("127.0.0.1", port)) for port in range(8400, 8000, -1)]
held += [socket.create_server(("127.0.0.2", port)) for port in (8001, 9000)]
held += [socket.create_connection(("127.0.0.1", 8001)), socket.socket(type=socket.SOCK_DGRAM)]
held[-1].bind(("127.0.0.1", 7000))
held += [socket.create_server(("::", 9001), family=socket.AF_INET6)]
print("ready", flush=True)
time.sleep(60)
"""
PORTS = [*range(8001, 8401), 9000, 9001]

# Takes the sock_diag socket of the run argv[1] and its lock, asks for a list, and reads none of it.
STALLED_PS = """
import fcntl, socket, struct, sys, time
end = socket.socket(socket.AF_UNIX)
end.connect("\\0osabox/run/" + sys.argv[1])
diag = socket.socket(fileno=socket.recv_fds(end, 16, 1)[1][0])
fcntl.lockf(diag, fcntl.LOCK_EX)
diag.send(struct.pack("IHHII BBxxI48x", 72, 20, 0x301, 0, 0, socket.AF_INET, 6, 0xFFF))
print("ready", flush=True)
time.sleep(60)
"""


@pytest.mark.also_via_helper
def test_ps_shows_the_tcp_ports_that_listen(caller):
    _, run = start(caller, "--", "python3", "-c", SERVER)
    assert run["ports"] == PORTS
    assert row(caller, run["id"]).split()[10] == ",".join(map(str, PORTS))


def test_ports_are_null_where_they_cannot_be_known(user, level):
    _, run = start(user, "--level", level, *WAIT)
    assert run["ports"] == (None if level == "gvisor" else [])
    _, run = start(user, "--level", "host", *WAIT)
    assert run["ports"] is None and row(user, run["id"]).split()[10] == "-"


def test_many_ps_at_once_see_the_same_ports(user):
    _, run = start(user, "--", "python3", "-c", SERVER)
    for viewer in [user.spawn(program("osaboxctl"), "ps", "--json") for _ in range(8)]:
        assert [it["ports"] for it in json.load(viewer.stdout) if it["id"] == run["id"]] == [PORTS]


def test_a_stalled_ps_holds_up_no_other_and_spoils_no_later_list(user):
    _, run = start(user, "--", "python3", "-c", SERVER)
    stalled = user.spawn("python3", "-c", STALLED_PS, run["id"])
    assert stalled.stdout.readline() == b"ready\n"
    assert listed(user, id=run["id"], answered=True, ports=None)
    stalled.kill()
    stalled.wait()
    assert listed(user, id=run["id"], ports=PORTS)


def test_an_entry_without_a_command_is_listed(user):
    id = secrets.token_hex(6)
    stand_in(user, id, description('{"argv": []}'))
    assert listed(user, id=id, argv=[]) and row(user, id).endswith("[no command]")


@pytest.mark.also_via_helper
def test_the_proxys_ports_are_left_out(caller):
    script = "grep -c ' 0A ' /proc/net/tcp >listeners; " + WAIT[1]
    _, run = start(caller, "--allow", "a.test", "-c", script)
    assert run["ports"] == [] and (caller.work / "listeners").read_text() == "2\n"
    assert row(caller, run["id"]).split()[10] == "none"


def test_ps_writes_to_no_descriptor_but_a_sock_diag_socket(tmp_path):
    id, path = secrets.token_hex(6), tmp_path / "list"
    ours, handed = socket.socketpair()
    with ours, handed, socket.socket(socket.AF_UNIX) as listener, path.open("w") as output:
        listener.bind("\0osabox/run/" + id)
        listener.listen()
        listener.settimeout(0.1)
        viewer = subprocess.Popen([program("osaboxctl"), "ps", "--json"], stdout=output)
        while viewer.poll() is None:
            with contextlib.suppress(OSError), listener.accept()[0] as caller:
                socket.send_fds(caller, [struct.pack("4I", MAGIC, 0, 0, 1)], [handed.fileno()])
                caller.sendall(description("{}"))
        [run] = [run for run in json.loads(path.read_text()) if run["id"] == id]
        assert run["answered"] and run["ports"] is None
        with pytest.raises(BlockingIOError):
            ours.recv(1, socket.MSG_DONTWAIT)


def start_session(caller, *options):
    """Returns the session, and what `ps` says of it."""
    session = Session(caller, *options, name=secrets.token_hex(4))
    [run] = listed(caller, session=session.name)
    return session, run


@pytest.mark.also_via_helper
def test_ps_shows_a_session_with_its_ports(caller):
    session, run = start_session(caller)
    assert (run["kept"], run["published"], run["argv"]) == (True, None, [])
    assert row(caller, run["id"]).endswith(f"  [session {session.name}]")
    first, second = session.publish(8000), session.publish(9000)
    job = session.background("exec python3 -u -m http.server 8000 --bind 127.0.0.1")
    session.wait_for_output(job, "Serving")
    [run] = listed(caller, session=session.name)
    assert run["published"] == [
        {"port": 8000, "host_port": first},
        {"port": 9000, "host_port": second},
    ]
    assert run["ports"] in ([8000], None) and run["memory"] > 1 << 20
    shown = f"  [session {session.name}, publishes {first}:8000 {second}:9000]"
    assert row(caller, run["id"]).endswith(shown)


def test_a_run_on_a_sessions_budgets_is_not_kept(user):
    _, run = start(user, *WAIT)
    assert (run["kept"], run["published"]) == (False, None)


@pytest.mark.also_via_helper
def test_kill_ends_a_session_and_the_log_tells_its_story(caller):
    session, run = start_session(caller)
    port = session.publish(8000)
    session.background("sleep 60")
    assert caller.ctl("kill", run["id"]).check() == ""
    assert not listed(caller, session=session.name)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert "`osaboxctl kill` ended it" in session.sh("true").stderr
    assert "outcome=cancelled" in caller.ctl("log", "--event", "run").check()
    lines = caller.ctl("log", "--event", "session").check().splitlines()
    who, where = f"session={session.name} level={run['level']}", f"workdir={caller.work}"
    assert [shlex.split(line)[1:] for line in lines] == [
        ["session", "change=started", *who.split(), where],
        ["session", "change=published", *who.split(), f"host_port={port}", "port=8000", where],
        ["session", "change=ended", *who.split(), where, "message=`osaboxctl kill` ended it."],
    ]
    session.start().check()


def test_root_sees_and_kills_a_users_session(root, user):
    session, run = start_session(user)
    assert listed(root, id=run["id"], uid=user.uid, kept=True)
    assert root.ctl("kill", run["id"]).check() == ""
    assert not listed(user, session=session.name)
