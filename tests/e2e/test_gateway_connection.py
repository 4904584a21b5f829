"""Who may connect, what a bad message gets, and how connections and servers end."""

import contextlib
import os
import signal

import pytest

from support import Caller, wait_until
from support.gateway import (
    FAILED,
    NO_METHOD,
    NOT_A_REQUEST,
    NOT_ADMITTED,
    NOT_JSON,
    POLICY,
    REFUSED,
    TOO_LONG,
    TOO_MANY,
    Server,
    on_both,
    status_of,
    wait_until_ended,
)
from support.processes import has_ended

pytest_plugins = ["support.gateway"]

on_helper = pytest.mark.parametrize("server", ["helper"], indirect=True)
LONGEST_LINE = 16 << 20
OPEN_POLICY = "[trust]\n*/* = mine\n[level mine]\nrung = 0\n"


def start_endless(server, client):
    """Returns the call's id, and the command's processes."""
    id = client.start("trap '' TERM HUP; setsid tail -f /dev/null & exec tail -f /dev/null")
    wait_until(lambda: len(server.named("tail")) == 2, "the run to start")
    return id, server.named("tail")


# Messages


@on_both
def test_a_bad_message_harms_no_other_call(client):
    held = client.hold()
    for line, id, code in [
        (b"hello", None, NOT_JSON),
        (b'{"jsonrpc":"2.0","id":1,', None, NOT_JSON),
        (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', None, NOT_JSON),
        (b'{"\xc5\x1b[2J\0', None, NOT_JSON),
        (b"{} {}", None, NOT_JSON),
        (b"[" * 200_000, None, NOT_JSON),
        (b'{"a":' * 200_000, None, NOT_JSON),
        (b"5", None, NOT_A_REQUEST),
        (b"{}", None, NOT_A_REQUEST),
        (b'[{"jsonrpc":"2.0","id":1,"method":"explain"}]', None, NOT_A_REQUEST),
        (b'{"id":1,"method":"explain"}', 1, NOT_A_REQUEST),
        (b'{"jsonrpc":"1.0","id":1,"method":"explain"}', 1, NOT_A_REQUEST),
        (b'{"jsonrpc":"2.0","id":1,"method":5}', 1, NOT_A_REQUEST),
        (b'{"jsonrpc":"2.0","id":1.5,"method":"explain"}', None, NOT_A_REQUEST),
        (b'{"jsonrpc":"2.0","id":[],"method":"explain"}', None, NOT_A_REQUEST),
        (b'{"jsonrpc":"2.0","id":1,"method":"approve"}', 1, NO_METHOD),
        (b'{"jsonrpc":"2.0","id":1,"method":"run\\u0000"}', 1, (NO_METHOD, NOT_A_REQUEST)),
        (client.line(id=1, method="a" + "ż" * 5000).strip(), 1, NO_METHOD),
        (client.line(id=1, method="ż" * 5000).strip(), 1, NO_METHOD),
    ]:
        client.write(line + b"\n")
        reply = client.read()
        codes = code if isinstance(code, tuple) else (code,)
        assert reply["id"] == id and reply["error"]["code"] in codes, line[:60]
    client.release(held)


def test_ids_come_back_as_they_were_sent(client):
    for id in (0, -1, 2**53 + 1, "", "7", 'ż"\n'):
        client.send(id=id, method="run", params=client.params(command="echo", stream=True))
        assert client.result(id)["exit_code"] == 0 and client.streamed(id) == b"\n"


def test_an_id_is_free_again_after_its_reply(client):
    held = client.hold()
    client.send(id=held, method="run", params=client.params(command="touch ran"))
    client.error(held, NOT_A_REQUEST)
    client.release(held)
    assert not (client.workdir / "ran").exists()
    for _ in range(5):
        client.send(id=held, method="explain", params=client.params("explain"))
        client.result(held)


def test_notifications_and_stray_answers_get_no_reply_and_run_nothing(server, client):
    client.send(method="run", params=client.params(command="touch ran"))
    client.send(method="nothing")
    client.send(id=1, result={"allow": True})
    client.half_close()
    assert client.read() is None
    assert not (client.workdir / "ran").exists() and server.audit() == []


def test_a_message_may_come_in_pieces(server, client):
    line = client.line(id=1, method="run", params=client.params(command="echo whole"))
    client.write(line[:30])
    assert server.connect().run("echo other")["stdout"] == "other\n"
    client.write(line[30:-1] + b"\r\n")
    assert client.result(1)["stdout"] == "whole\n"


@on_both
@pytest.mark.not_sanitized("ASan keeps freed memory")
def test_a_line_has_a_longest_length(server, client):
    held = client.hold()
    line = client.line(id=1, method="explain", params=client.params("explain")).strip()
    client.write(line.rjust(LONGEST_LINE) + b"\n")
    client.result(1)
    client.write(line.rjust(LONGEST_LINE + 1) + b"\n")
    client.error(None, TOO_LONG)
    client.write(b" " * 3 * LONGEST_LINE)
    client.error(None, TOO_LONG)
    assert server.memory() < 2.5 * LONGEST_LINE
    client.write(line + b"\n")
    client.release(held)
    assert client.run("true")["exit_code"] == 0 and client.unread == []


@pytest.mark.slow("it waits for a timeout")
def test_a_line_left_half_sent_is_given_up(client):
    held = client.hold()
    client.write(b'{"jsonrpc":"2.0","id":1,')
    client.socket.settimeout(30)
    client.error(None, NOT_JSON)
    client.release(held)


def test_calls_in_flight_have_a_limit(server, client):
    server.write_policy(OPEN_POLICY)
    ids = [client.ask("run", argv=["sleep", "30"]) for _ in range(256)]
    client.error(client.start("true"), TOO_MANY)
    assert server.connect().run("true")["exit_code"] == 0
    assert client.call("cancel", id=ids[0]) == {"cancelled": True}
    assert client.result(ids[0])["outcome"] == "cancelled"
    assert client.run("true")["exit_code"] == 0 and client.unread == []
    pids = server.named("sleep")
    client.close()
    wait_until_ended(pids)


# Endings


@on_both
@pytest.mark.parametrize("half_closed_first", [False, True])
def test_a_closed_connection_ends_its_runs_and_no_others(server, client, half_closed_first):
    other = server.connect()
    _, pids = start_endless(server, client)
    if half_closed_first:
        client.half_close()
    held = other.hold()
    client.close()
    wait_until_ended(pids)
    assert [line["outcome"] for line in wait_until(server.audit, "the audit line")] == ["cancelled"]
    other.release(held)


@on_both
def test_a_half_closed_connection_gets_its_replies_and_then_the_end(client):
    held = client.hold()
    client.write(b'{"jsonrpc":')
    client.half_close()
    client.error(None, NOT_JSON)
    client.release(held)
    assert client.read() is None


def test_a_killed_worker_fails_its_own_call(server, client):
    held = client.hold()
    earlier = server.processes()
    id, pids = start_endless(server, client)
    worker = next(pid for pid in server.named("osabox") if pid not in earlier)
    os.kill(worker, signal.SIGKILL)
    client.error(id, FAILED)
    wait_until_ended(pids)
    client.release(held)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_server_its_runs_and_its_socket(server, client, number):
    _, pids = start_endless(server, client)
    everything = server.processes()
    server.stop(number)
    assert [line["outcome"] for line in server.audit()] == ["cancelled"]
    assert not server.socket.exists() and all(map(has_ended, pids + everything))


@on_both
def test_a_run_is_logged_when_every_process_is_told_to_stop(server, client):
    """As systemd tells those of a unit."""
    _, pids = start_endless(server, client)
    for pid in reversed(server.named("osabox")):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    assert [line["outcome"] for line in wait_until(server.audit, "the audit line")] == ["cancelled"]
    wait_until_ended(pids)


def test_serve_outlives_a_hangup_under_nohup(user):
    with contextlib.closing(Server(user)) as server:
        server.start(prepare=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        server.process.send_signal(signal.SIGHUP)
        assert server.connect().run("sleep 0.1")["exit_code"] == 0


def test_a_killed_server_leaves_no_run_and_can_start_again(server, client):
    start_endless(server, client)
    everything = server.processes()
    server.stop(signal.SIGKILL)
    wait_until_ended(everything)
    server.start()
    assert server.connect().run("echo again")["stdout"] == "again\n"


def test_serve_takes_over_neither_a_live_socket_nor_a_file(server):
    precious = server.caller.write("precious", "text")
    for path in (server.socket, precious):
        run = server.caller.osabox("serve", "--socket", path, timeout=10)
        assert run.status == 125 and str(path) in run.stderr
    assert precious.read_text() == "text"
    assert server.connect().run("true")["exit_code"] == 0


# Whose server it is


def test_without_the_option_serve_reads_the_callers_policy(caller):
    with contextlib.closing(Server(caller)) as server:
        server.start(with_policy=False)
        client = server.connect()
        assert client.run("true")["level"] == "strict"
        caller.write_policy(POLICY.replace("loose + out", "loose"))
        assert client.run("true")["level"] == "loose"


def test_serve_admits_only_its_own_user_and_root(server, root):
    assert server.socket.stat().st_mode & 0o077 == 0
    server.socket.chmod(0o666)
    with contextlib.closing(Caller(server.caller.uid + 1, server.caller.gid)) as other:
        refused = server.connect(other)
        refused.error(None, NOT_ADMITTED)
        assert refused.read() is None
    assert server.connect(root).run("id -u")["stdout"] == f"{server.caller.uid}\n"
    assert server.connect().run("true")["exit_code"] == 0


@on_helper
def test_the_helper_refuses_a_stranger_and_a_member_with_no_account(server):
    uid, gid = server.caller.uid + 1, server.caller.gid
    server.socket.chmod(0o666)
    with contextlib.closing(Caller(uid, gid + 1)) as stranger:
        refused = server.connect(stranger)
        assert "group" in refused.error(None, NOT_ADMITTED)["message"]
        assert refused.read() is None
    with contextlib.closing(Caller(uid, gid)) as member:
        client = server.connect(member)
        error = client.error(client.start("touch ran", workdir=str(member.work)), REFUSED)
        assert "account" in error["message"] and not (member.work / "ran").exists()


@on_helper
def test_the_helpers_server_is_the_plain_caller(server, client):
    client.call("explain")
    statuses = [status_of(pid) for pid in server.named("osabox")]
    assert any(statuses)
    for status in filter(None, statuses):
        assert set(status["Uid"].split()) == {str(server.caller.uid)}
        assert set(status["Gid"].split()) == {str(server.caller.gid)}
        assert [int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb")] == [0] * 4


@on_helper
def test_the_helpers_server_ignores_the_callers_policy(server):
    own = server.caller.write_policy(OPEN_POLICY)
    assert server.caller.run("--", "true").result["level"] == "mine"
    assert server.connect().run("true", env={"OSABOX_POLICY": str(own)})["level"] == "loose"
