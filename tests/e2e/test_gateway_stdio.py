"""`osabox serve --stdio`: one connection on pipes, a socket or files."""

import json
import os
import signal
import socket
import subprocess

import pytest

from support import program, wait_until
from support.caller import WAIT_MAX

SERVE = ("serve", "--stdio")
WHO = {"agent": "tester", "trust": "host"}


def line(method, id=1, **parameters):
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": parameters}
    return json.dumps(message, default=str).encode() + b"\n"


def run_line(caller, command, **more):
    return line("run", **WHO, workdir=caller.work, command=command, **more)


def start(caller, **options):
    return caller.spawn(program("osabox"), *SERVE, **{"stdin": subprocess.PIPE} | options)


def send(server, data):
    server.stdin.write(data)
    server.stdin.flush()


def ask(server, data):
    send(server, data)
    return json.loads(server.stdout.readline())


def start_sleeping(caller):
    server = start(caller)
    send(server, run_line(caller, "touch started; sleep 600"))
    wait_until((caller.work / "started").exists, "the command to start")
    return server


def audit(caller):
    return "".join(path.read_text() for path in caller.state.glob("*.jsonl"))


def test_pipes_carry_only_the_protocol_and_reach_no_command(caller):
    server = start(caller)
    ours = {os.readlink(f"/proc/self/fd/{end.fileno()}") for end in (server.stdin, server.stdout)}
    held = ask(server, run_line(caller, "cat; readlink /proc/[0-9]*/fd/*"))["result"]["stdout"]
    assert "pipe:" in held and not ours & set(held.split())
    run = caller.finish(server)
    assert (run.status, run.stdout) == (0, "")


def test_a_socket_carries_large_lines_and_stays_blocking(user):
    ours, theirs = socket.socketpair()
    with ours, theirs, ours.makefile("rb") as replies:
        server = start(user, stdin=theirs, stdout=theirs)
        text = "x" * (3 << 20)
        ours.sendall(run_line(user, "cat", stdin=text, max_output=len(text)))
        assert json.loads(replies.readline())["result"]["stdout"] == text
        assert os.get_blocking(theirs.fileno())
    assert server.wait(WAIT_MAX) == 0


def test_the_calls_of_a_file_run_to_their_ends(user):
    calls = user.write(user.base / "calls", run_line(user, "sleep 0.1; echo hi") + b"junk\n")
    with calls.open() as stdin, (user.base / "replies").open("w+") as stdout:
        user.osabox(*SERVE, stdin=stdin, stdout=stdout).check()
        stdout.seek(0)
        replies = {reply["id"]: reply for reply in map(json.loads, stdout)}
    assert replies[1]["result"]["stdout"] == "hi\n"
    assert replies[None]["error"]["code"] == -32700


def test_the_end_of_a_pipe_cancels_the_runs(user):
    run = user.finish(start_sleeping(user))
    assert (run.status, run.json()["result"]["outcome"]) == (0, "cancelled")


@pytest.mark.parametrize("ending", ["reader", "signal"])
def test_runs_end_and_are_logged_without_the_end_of_input(user, ending):
    server = start_sleeping(user)
    if ending == "reader":
        server.stdout.close()
    else:
        server.send_signal(signal.SIGTERM)
    assert server.wait(WAIT_MAX) == 0
    assert '"outcome":"cancelled"' in audit(user)


def test_a_session_outlives_the_server_and_holds_none_of_its_streams(user):
    server = start(user)
    assert "result" in ask(server, line("session.start", session="s", **WHO, workdir=user.work))
    assert "result" in ask(server, line("file.write", session="s", path="/tmp/a", data="kept"))
    user.finish(server).check()
    reply = ask(start(user), line("session.exec", session="s", command="cat /tmp/a"))
    assert reply["result"]["stdout"] == "kept"


def test_a_persons_session_is_out_of_reach(user):
    user.osabox("session", "start", "mine").check()
    user.osabox("session", "exec", "mine", "--", "true").check()
    reply = ask(start(user), line("session.exec", session="mine", command="true"))
    assert "reach" in reply["error"]["message"]


def test_a_broken_policy_is_reported_on_stderr(user):
    user.write_policy("nonsense")
    run = user.osabox(*SERVE, input=line("explain", **WHO))
    assert run.json()["error"]["code"] == -32003 and "policy.ini" in run.stderr


def test_what_cannot_be_served_is_refused(user):
    both = user.osabox(*SERVE, "--socket", "s")
    assert both.status == 125 and "only one" in both.stderr
    closed = user.osabox(*SERVE, prepare=lambda: os.close(1))
    assert closed.status == 125 and "closed" in closed.stderr
    with open("/dev/full", "w") as full:
        unwritten = user.osabox(*SERVE, input=b"junk\n", stdout=full)
    assert unwritten.status == 125 and "No space left" in unwritten.stderr
