"""Sessions on the socket: commands, jobs, files, ports, and which sessions a socket reaches."""

import base64
import contextlib
import os
import shutil
import signal
import socket

import pytest

from support import wait_until
from support.gateway import (
    BAD_PARAMETER,
    BROKEN_POLICY,
    FILE_FAILED,
    NO_SESSION,
    POLICY,
    REFUSED,
    TIMEOUT,
    Server,
    Session,
    data_of,
    on_both,
    on_each,
)
from support.origin_client import STATUS

pytest_plugins = ["support.gateway", "support.origin_fixtures"]

MIB = 1 << 20
GRANT = "[grant out]\n"

on_engines = pytest.mark.parametrize(
    ("server", "engine"),
    [("serve", "native"), ("root", "native"), ("helper", "native"), ("serve", "gvisor")],
    indirect=True,
)


@pytest.fixture
def engine(request, server):
    name = getattr(request, "param", "native")
    if name == "gvisor":
        if not shutil.which("runsc"):
            pytest.skip("runsc is not installed")
        server.write_policy(POLICY.replace("rung = 1", "rung = 3") + GRANT)
    return name


@pytest.fixture
def session(client, engine):
    made = Session(client)
    assert made.started["engine"] == engine
    return made


def in_base64(data):
    return base64.b64encode(data).decode()


def names(client):
    return [each["session"] for each in client.call("session.list")["sessions"]]


# Commands


@on_each
def test_a_session_keeps_its_sandbox(server, client, session):
    assert (session.started["session"], session.started["level"]) == ("dev", "loose")
    session.sh("echo kept > /tmp/note; mkdir sub")
    result = session.sh(
        "cat /tmp/note - ; pwd; echo $A >&2; exit 3", stdin="in\n", env={"A": "b"}, chdir="sub"
    )
    assert (result["exit_code"], result["stderr"]) == (3, "b\n")
    assert result["stdout"] == f"kept\nin\n{client.workdir}/sub\n"
    fresh = client.run("cat /tmp/note", session="dev")
    assert fresh["exit_code"] == 1 and fresh.keys() == result.keys()
    assert [line["id"] for line in server.audit()].count(result["id"]) == 1
    assert Session(client).started["id"] == session.started["id"]
    with pytest.raises(AssertionError, match="is there already"):
        Session(client, trust="web")
    assert names(client) == ["dev"]
    assert session.call("session.stop") == {}
    assert client.call("session.list") == {"sessions": []}
    session.error("session.exec", NO_SESSION, command="true")
    session.error("session.stop", NO_SESSION)


@on_both
def test_a_session_outlives_its_connection_and_its_server(server, client, session):
    job = session.background("echo one; read line; echo $line")
    _, reply = session.read_until(job, b"one\n")
    client.close()
    Server.stop(server)  # without waiting for the helper's children
    server.start()
    session.client = server.connect()
    session.call("job.write", job=job, data="two\n")
    output, reply = session.read_until(job, after=reply["next"])
    assert (output, reply["dropped"], reply["result"]["exit_code"]) == (b"two\n", 0, 0)
    assert session.sh("echo three")["stdout"] == "three\n"


def test_a_session_has_its_variables(client):
    session = Session(client, env={"A": "a", "B": "b"})
    assert session.sh("echo $A$B", env={"B": "c"})["stdout"] == "ac\n"
    assert session.sh("echo $A$B")["stdout"] == "ab\n"


def test_an_idle_session_ends_and_says_so(client):
    session = Session(client, idle_ms=1000)
    wait_until(lambda: not names(client), "the session to end")
    assert "idle" in session.error("session.exec", NO_SESSION, command="true")


def test_exec_streams_and_is_cancelled(client, session):
    id = session.ask("session.exec", command="echo begun; sleep 60", stream=True)
    assert client.expect("output", id)["params"]["data"] == "begun\n"
    assert session.sh("echo beside")["stdout"] == "beside\n"
    assert client.call("cancel", id=id) == {"cancelled": True}
    assert client.result(id)["outcome"] == "cancelled"
    assert session.sh("sleep 60", timeout_ms=100)["outcome"] == "timeout"


def test_a_closed_connection_ends_its_command_and_no_job(server, client, session):
    job = session.background("sleep 60")
    client.expect("output", session.ask("session.exec", command="echo; sleep 60", stream=True))
    client.close()
    session.client = server.connect()
    wait_until(server.audit, "the command to end")
    assert [line["outcome"] for line in server.audit()] == ["cancelled"]
    assert session.call("job.read", job=job)["result"] is None


def test_exec_returns_though_a_child_holds_its_streams(client, session):
    result = session.sh("(until [ -e go ]; do sleep 0.02; done; echo late) & echo early")
    assert result["stdout"] == "early\n"
    (client.workdir / "go").touch()
    assert session.read_until(result["id"], b"\n")[0] == b"late\n"


@on_both
def test_exec_asks_the_gateway(client, grant, origin):
    grant(approve="yes", capabilities="ping")
    origin.serve("/", b"")
    session = Session(client)
    for allow, status in ((False, "403"), (True, "200")):
        id = session.ask("session.exec", command=f"{STATUS} https://a.test/", stream=True)
        question = client.expect("approve", id)
        who = [question["params"][name] for name in ("agent", "trust", "session")]
        assert who == ["tester", "host", "dev"]
        client.send(id=question["id"], result={"allow": allow})
        client.result(id)
        assert client.streamed(id).decode().strip() == status
        assert len(origin.requests) == allow
    id = session.ask("session.exec", command="call ping {}")
    client.send(id=client.expect("call", id)["id"], result="pong")
    assert "pong" in client.result(id)["stdout"]
    output, _ = session.read_until(session.background(f"{STATUS} https://a.test/"))
    assert b"403" in output and len(origin.requests) == 1


def test_run_takes_chdir(server, client):
    server.caller.mkdir("sub")
    for directory, expected in (("sub", client.workdir / "sub"), ("/tmp", "/tmp")):
        assert client.run("pwd", chdir=directory)["stdout"] == f"{expected}\n"
    assert client.run("pwd")["stdout"] == f"{client.workdir}\n"
    assert "missing" in client.error(client.start("pwd", chdir="missing"), REFUSED)["message"]


def test_the_end_of_long_output_is_kept(client, session):
    numbers = "".join(f"{number}\n" for number in range(1, 200001))
    for sh in (client.run, session.sh):
        for size in (7, 100000):
            result = sh("seq 200000; echo short >&2", max_output=10, keep_tail=size)
            assert (result["stdout"], result["stdout_tail"]) == (numbers[:10], numbers[-size:])
            assert result["truncated"] and "stderr_tail" not in result
        result = sh(r"printf 'abcdé€'; printf 'abcd\377z' >&2", max_output=2, keep_tail=4)
        assert result["stdout_tail"] == "€" and data_of(result, "stderr_tail") == b"cd\xffz"
        assert sh("seq 9", max_output=2, keep_tail=2, stream=True)["stdout_tail"] == "9\n"
        assert "stdout_tail" not in sh("seq 9", max_output=2)


# Jobs


@on_engines
def test_a_job_with_a_terminal_is_a_real_shell(session):
    job = session.background("PS1='ready> ' exec bash --norc", tty=True)
    after = session.read_until(job, b"ready> ")[1]["next"]

    def enter(text, wanted):
        nonlocal after
        session.call("job.write", job=job, data=text)
        after = session.read_until(job, wanted, after)[1]["next"]

    enter("cd /tmp; A=b; stty size\n", b"24 80\r\n.*ready> ")
    session.call("job.resize", job=job, rows=50, columns=132)
    enter("until stty size | grep 13.; do sleep 0.02; done\n", b"50 132\r\n.*ready> ")
    enter("sh -c 'echo be$0; exec sleep 60' gun\n", b"begun\r\n")
    enter("\x03", b"ready> ")
    enter('echo "$?$A$PWD"\n', b"130b/tmp\r\n.*ready> ")
    session.call("job.write", job=job, close=True)
    assert session.read_until(job)[1]["result"]["outcome"] == "exited"


@pytest.mark.parametrize("engine", ["native", "gvisor"], indirect=True)
def test_all_that_a_job_prints_to_its_terminal_is_kept(session):
    job = session.background("head -c 900000 /dev/zero", tty=True)
    assert len(session.read_until(job)[0]) == 900000


def test_a_jobs_terminal_has_a_type(client):
    def kind(session, **params):
        return session.read_until(session.background("printf %s $TERM", **params))[0]

    plain, own = Session(client), Session(client, "own", env={"TERM": "dumb"})
    assert (kind(plain), kind(plain, tty=True), kind(own, tty=True)) == (b"", b"xterm", b"dumb")
    assert kind(own, tty=True, env={"TERM": "vt100"}) == b"vt100"


def test_a_write_to_a_job_that_has_gone_is_refused(session):
    job = session.background("true")
    wait_until(lambda: not session.call("job.read", job=job)["open"], "the job to end")
    session.sh("true")  # by its end, init has let go of the first job
    assert "no more input" in session.error("job.write", REFUSED, job=job, data="lost")


def test_a_job_takes_and_gives_any_bytes(session):
    data = os.urandom(300000)
    job = session.background("cat")
    session.error("job.write", REFUSED, job=job, data="x" * (MIB + 1))
    session.error("job.resize", REFUSED, job=job, rows=1, columns=1)
    session.call("job.write", job=job, data_base64=in_base64(data), close=True)
    output, reply = session.read_until(job)
    assert output == data and reply["result"]["id"] == job
    session.error("job.write", REFUSED, job=job, data="more")
    assert "no job" in session.error("job.read", REFUSED, job="other")


def test_a_reader_is_told_what_was_dropped(session):
    job = session.background(f"head -c {3 * MIB} /dev/zero | tr '\\0' x")
    session.read_until(job)
    reply = session.call("job.read", job=job, after=10)
    assert (reply["dropped"], reply["next"]) == (2 * MIB - 10, 3 * MIB)
    assert reply["data"] == "x" * MIB


def test_a_read_waits_until_it_is_cancelled_or_has_something(client, session):
    job = session.background("until [ -e go ]; do sleep 0.02; done; echo late; sleep 60")
    nothing = {"data": "", "next": 0, "dropped": 0, "result": None, "open": True}
    assert session.call("job.read", job=job, wait_ms=50) == nothing
    cancelled, waiting = (session.ask("job.read", job=job, wait_ms=2**63 - 1) for _ in range(2))
    client.call("cancel", id=cancelled)
    client.half_close()
    assert client.result(cancelled) == nothing
    (client.workdir / "go").touch()
    assert client.result(waiting)["data"] == "late\n"


def test_kill_ends_a_whole_tree_or_sends_a_signal(session):
    job = session.background("setsid sh -c 'echo $$; exec sleep 60' & sleep 60")
    daemon = int(session.read_until(job, b"\n")[0])
    others = [session.background("echo; sleep 60") for _ in range(3)]
    assert session.sh(f"kill -0 {daemon}")["exit_code"] == 0
    session.call("job.kill", job=job)
    assert session.read_until(job)[1]["result"]["outcome"] == "cancelled"
    assert session.sh(f"kill -0 {daemon}")["exit_code"] == 1
    for other, name in zip(others, ("USR1", "SIGUSR1", int(signal.SIGUSR1)), strict=True):
        assert session.read_until(other, b"\n")[1]["result"] is None
        session.call("job.kill", job=other, signal=name)
        assert session.read_until(other)[1]["result"]["exit_code"] == 128 + signal.SIGUSR1


@on_both
def test_a_port_is_published_only_under_a_grant(server, client):
    server.write_policy(POLICY + GRANT + "publish = 8000\n")
    session = Session(client)
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8000)); print(flush=True); "
    job = session.background(f"python3 -c \"{serve} s.accept()[0].send(b'hello')\"")
    session.read_until(job, b"\n")
    assert "publish = 8001" in session.error("session.publish", REFUSED, port=8001)
    session.error("session.publish", REFUSED, port=8000, host_port=8001)
    port = session.call("session.publish", port=8000)["host_port"]
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connected:
        assert connected.recv(5) == b"hello"


# Files


@on_engines
def test_files_are_written_and_read(client, session):
    data = os.urandom(3 * MIB)
    written = session.call("file.write", path="a/b/c", data_base64=in_base64(data), mode=0o750)
    assert written == {"id": written["id"], "held": [], "message": None}
    made = client.workdir / "a/b/c"
    assert made.read_bytes() == data and made.stat().st_mode & 0o777 == 0o750
    assert data_of(session.call("file.read", path=str(made)), "data") == data
    session.call("file.write", path="/tmp/-note", data="a longer text")
    session.call("file.write", path="/tmp/-note", data="żółć\0")
    assert session.sh("cat /tmp/-note")["stdout"] == "żółć\0"
    for offset, length, eof in ((0, 3, False), (2, 7, True), (0, 0, False), (99, 1, True)):
        reply = session.call("file.read", path="/tmp/-note", offset=offset, length=length)
        assert data_of(reply, "data") == "żółć\0".encode()[offset : offset + length]
        assert reply["eof"] == eof


@on_engines
def test_files_reach_nothing_that_a_command_cannot(server, client, engine):
    caller, policy = server.caller, server.policy.read_text()
    server.write_policy(policy.replace("[defaults]\n", "[defaults]\nprotect = .git/config\n"))
    outside = caller.write(caller.home / "outside", "private")
    settings = caller.write(".git/config", "[core]\n")
    caller.write("inside", "public")
    for name, target in (("out", outside), ("git", settings), ("in", "inside")):
        caller.symlink(name, target)
    caller.call("sh", "-c", "cat out && touch out git").check()
    session = Session(client)
    assert session.call("file.read", path="in")["data"] == "public"
    session.call("file.write", path="in", data="new")
    assert (client.workdir / "inside").read_text() == "new"
    for path in ("out", outside, os.path.relpath(outside, client.workdir), server.policy):
        assert "cannot open" in session.error("file.read", FILE_FAILED, path=str(path))
    for path in ("git", ".git/config", "/usr/new"):
        session.error("file.write", FILE_FAILED, path=path, data="x", mode=0o777)
    # The sandbox may have a place of its own at that path.
    client.reply(session.ask("file.write", path="out", data="x"))
    assert (outside.read_text(), settings.read_text()) == ("private", "[core]\n")
    assert settings.stat().st_mode & 0o777 == 0o644

    session.sh("mkfifo /tmp/fifo")
    for path in ("/tmp/fifo", "/dev/zero"):
        assert "not a regular file" in session.error("file.read", FILE_FAILED, path=path)
        assert "not a regular file" in session.error("file.write", FILE_FAILED, path=path, data="")
    session.error("file.read", FILE_FAILED, path=".")


def test_files_work_with_no_sandbox(server, client):
    server.write_policy(POLICY.replace("= loose + out", "= open"))
    session = Session(client)
    session.call("file.write", path="note", data="text")
    assert session.call("file.read", path="note") == {"data": "text", "eof": True}


def test_a_long_file_is_read_in_pieces(session):
    session.sh(f"truncate -s {32 * MIB + 1} long")
    assert "`length`" in session.error("file.read", FILE_FAILED, path="long")
    reply = session.call("file.read", path="long", offset=1)
    assert (len(data_of(reply, "data")), reply["eof"]) == (32 * MIB, True)


# Who reaches what


def assert_out_of_reach(client, name):
    assert name not in names(client)
    for method, params in {
        "session.start": {},
        "session.exec": {"command": "touch ran"},
        "session.publish": {"port": 8000},
        "session.stop": {},
        "job.read": {"job": "any"},
        "job.write": {"job": "any", "data": "x"},
        "job.resize": {"job": "any", "rows": 1, "columns": 1},
        "job.kill": {"job": "any"},
        "file.read": {"path": "/etc/passwd"},
        "file.write": {"path": "ran", "data": ""},
    }.items():
        error = client.error(client.ask(method, session=name, **params), REFUSED)
        assert "out of this socket's reach" in error["message"] or method == "session.start"
    id = client.ask("session.exec", session=name, command="touch ran", background=True)
    client.error(id, REFUSED)
    assert not (client.workdir / "ran").exists()


@on_both
def test_a_socket_reaches_only_what_it_could_have_started(server, client):
    caller, agent = server.caller, ("--agent", "tester", "--trust", "host")
    own = caller.write(caller.home / "own.ini", POLICY.replace("rung = 1", "rung = 0") + GRANT)
    for name, *options in (
        ("person", "--policy", server.policy, "--level", "open"),
        ("own", "--policy", own, *agent),
        ("same", "--policy", server.policy, *agent),
    ):
        caller.osabox("session", "start", name, *options).check()
    for name in ("person", "own"):
        assert_out_of_reach(client, name)
        caller.osabox("session", "exec", name, "-c", "true").check()
    assert names(client) == ["same"]
    assert client.call("session.exec", session="same", command="echo hi")["stdout"] == "hi\n"


def test_no_session_has_the_socket_in_view(user):
    """A mount hides only the socket that is there, and the next server makes a new one."""
    with contextlib.closing(Server(user)) as server:
        server.socket = user.work / "gateway.sock"
        server.start()
        client = server.connect()
        assert client.run("test -S gateway.sock")["exit_code"] == 1
        error = client.error(client.ask("session.start", session="dev"), REFUSED)
        assert str(server.socket) in error["message"]
        Session(client, workdir=str(user.mkdir("sub")))
        agent = ("--agent", "tester", "--trust", "host")
        user.osabox("session", "start", "near", "--policy", server.policy, *agent).check()
        assert_out_of_reach(client, "near")


def test_the_policy_binds_each_command(server, client, session):
    error = client.error(session.ask("session.exec", command="true", timeout_ms=41000), REFUSED)
    assert (error["data"]["outcome"], error["data"]["exit_code"]) == ("error", 125)
    client.error(client.ask("session.start", session="long", idle_ms=31 * 60000), REFUSED)
    server.write_policy("[")
    session.error("session.exec", BROKEN_POLICY, command="true")
    server.write_policy(POLICY.replace("= loose", "= tight") + GRANT)
    assert "policy has changed" in session.error("session.exec", REFUSED, command="true")
    session.error("file.read", REFUSED, path="/etc/passwd")
    session.call("session.stop")


def test_bad_parameters_are_refused(client, session):
    job, true = {"job": "any"}, {"command": "true"}
    for method, cases in {
        "session.start": [{"workdir": None}, {"agent": None}, {"idle_ms": -1}, {"level": "open"}],
        "session.exec": [
            {},
            true | {"argv": ["true"]},
            true | {"agent": "other"},
            true | {"workdir": "/"},
            true | {"tty": True},
            true | {"chdir": "a\0"},
            true | {"keep_tail": 64 * MIB + 1},
            true | {"background": True, "stdin": ""},
            true | {"background": True, "stream": True},
        ],
        "session.publish": [{}, {"port": 0}, {"port": 65536}, {"port": 1, "host_port": 2**32}],
        "session.list": [{}],
        "job.read": [{}, {"job": 1}, job | {"after": -1}, job | {"wait_ms": 0.5}],
        "job.write": [job, job | {"data": "", "data_base64": ""}, job | {"data_base64": "!"}],
        "job.resize": [job | {"rows": 1}, job | {"rows": 0, "columns": 1}],
        "job.kill": [job | {"signal": each} for each in (0, 65, "", "SIG", "NONE", True)],
        "file.read": [{}, {"path": "a\0b"}, {"path": "a", "length": 32 * MIB + 1}],
        "file.write": [{"path": "a"}, {"path": "a", "data": "", "mode": 0o4755}],
    }.items():
        for params in cases:
            session.error(method, BAD_PARAMETER, **params)
    client.error(client.ask("session.stop"), BAD_PARAMETER)
    for name in ("", "..", "../dev", "x" * 5000):
        client.error(client.ask("session.start", session=name), REFUSED)
        client.error(client.ask("session.stop", session=name), REFUSED)
    assert names(client) == ["dev"]
