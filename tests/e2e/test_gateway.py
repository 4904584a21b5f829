"""The socket's methods: run, explain and cancel."""

import base64
import os
import socket

import pytest

from support import wait_until
from support.gateway import (
    BAD_PARAMETER,
    BROKEN_POLICY,
    NOT_ADMITTED,
    POLICY,
    REFUSED,
    HelperServer,
    data_of,
    on_both,
    wait_until_ended,
)

pytest_plugins = ["support.gateway"]

MEBIBYTE = 1 << 20


@on_both
def test_a_run_gives_the_result_and_the_output(server, client):
    caller = server.caller
    result = client.run("id -u; pwd; echo oops >&2; touch made; exit 3")
    assert (result["outcome"], result["exit_code"], result["truncated"]) == ("exited", 3, False)
    assert (result["stdout"], result["stderr"]) == (f"{caller.uid}\n{caller.work}\n", "oops\n")
    assert (result["level"], result["policy"]) == ("loose", str(server.policy))
    assert (caller.work / "made").stat().st_uid == caller.uid
    assert set(caller.run("--", "true").result) <= set(result)
    assert client.unread == []


def test_argv_meets_no_shell(client):
    words = ["$HOME; *", "", "two\nlines", "żółć 😀", "--level"]
    result = client.call("run", argv=["printf", "%s|", *words])
    assert result["stdout"] == "".join(f"{word}|" for word in words)


def test_a_command_that_fails_gives_a_result(client):
    missing = client.call("run", argv=["no-such-program"])
    assert missing["exit_code"] == 127 and "no-such-program" in missing["stderr"]
    killed = client.run("kill -9 $$")
    assert (killed["outcome"], killed["signal"]) == ("signaled", 9)
    late = client.run("sleep 30", timeout_ms=100)
    assert (late["outcome"], late["limits_hit"]) == ("timeout", ["timeout"])
    assert late["stderr"].startswith("osabox:") and "timeout" in late["stderr"]


@on_both
def test_standard_input(client):
    assert client.run("cat")["stdout"] == ""
    assert client.run("cat", stdin="żółć\0\n")["stdout"] == "żółć\0\n"
    data = os.urandom(MEBIBYTE // 2)
    encoded = base64.b64encode(data).decode()
    assert data_of(client.run("cat", stdin_base64=encoded), "stdout") == data
    assert client.run("echo unread", stdin_base64=encoded)["stdout"] == "unread\n"


@on_both
def test_the_streams_can_be_opened_by_name(client):
    for trust in ("host", "web"):
        script = "cat /dev/stdin > /dev/stdout; echo err > /dev/stderr"
        result = client.run(script, stdin="in", trust=trust)
        assert (result["stdout"], result["stderr"]) == ("in", "err\n")


def test_what_is_not_utf8_travels_in_base64(client):
    for data in (b"\xff", b"a\xc5", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"):
        result = client.run("cat >&2; echo plain", stdin_base64=base64.b64encode(data).decode())
        assert "stderr" not in result and data_of(result, "stderr") == data
        assert result["stdout"] == "plain\n"


def test_env_reaches_its_own_run_alone(client):
    assert client.run('echo "$A"', env={"A": "b=c d"})["stdout"] == "b=c d\n"
    assert client.run('echo "$A"')["stdout"] == "\n"


@on_both
def test_a_run_holds_no_descriptor_of_the_servers(server, client):
    server.write_policy(POLICY.replace("loose + out", "open"))
    held = client.hold()
    for trust in ("host", "web"):
        result = client.call("run", trust=trust, argv=["ls", "/proc/self/fd"])
        assert result["stdout"].split() == ["0", "1", "2", "3"]
    client.release(held)


def test_a_command_inherits_no_signal_setting(client):
    words = client.call("run", argv=["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"])["stdout"]
    assert [int(mask, 16) for mask in words.split()[1::2]] == [0, 0]


def test_an_archive_must_lie_under_the_grants(server, client):
    archive = server.caller.write(server.caller.base / "papers/one", "text").parent
    client.error(client.start("true", archive=str(archive)), REFUSED)
    server.write_policy(f"{POLICY}[grant out]\narchive = {archive}\n")
    result = client.run("cat /archive/one; touch /archive/two", archive=str(archive))
    assert result["stdout"] == "text" and not (archive / "two").exists()


# The level


@on_both
def test_agent_and_trust_choose_the_level(server, client):
    secret = server.caller.write(server.caller.home / "secret", "hidden")
    assert client.run("true", trust="web")["level"] == "tight"
    assert client.run("true", agent="open")["level"] == "tight"
    assert client.run(f"cat {secret}")["stdout"] == ""
    server.write_policy(POLICY.replace("loose + out", "open"))
    assert client.run(f"cat {secret}")["stdout"] == "hidden"


@on_both
def test_no_parameter_widens_the_level(server, client):
    caller = server.caller
    names = "level grant grants allow ro rw policy memory cpus tasks timeout via result rung"
    for name in names.split():
        error = client.error(client.start("touch ran", **{name: "open"}), BAD_PARAMETER)
        assert name in error["message"]
    for params in (
        {"agent": None, "trust": None},
        {"agent": "", "trust": ""},
        {"timeout_ms": 40_001},
        {"timeout_ms": 0},
        {"timeout_ms": -1},
        {"timeout_ms": 2**63 - 1},
        {"workdir": "/"},
        {"workdir": "."},
        {"workdir": ""},
        {"workdir": str(caller.home)},
        {"archive": str(caller.home)},
        {"agent": "tester\0x"},
    ):
        reply = client.reply(client.start(f"touch {caller.work}/ran", **params))
        assert reply.get("error", {}).get("code") in (BAD_PARAMETER, REFUSED), (params, reply)
    assert not (caller.work / "ran").exists()
    assert client.run("touch ran", timeout_ms=40_000)["exit_code"] == 0


def test_a_run_cannot_reach_the_socket_or_edit_the_policy(server, client):
    script = f"test -S {server.socket} && echo socket; echo >> {server.policy} && echo policy"
    os.chown(server.policy, server.caller.uid, server.caller.gid)
    assert server.caller.call("sh", "-c", script).stdout == "socket\npolicy\n"
    reply = client.reply(client.start(script, workdir=str(server.base)))
    assert (
        reply["result"]["stdout"] == "" if "result" in reply else reply["error"]["code"] == REFUSED
    )


def test_a_run_that_never_starts_is_an_error_with_its_result(client):
    error = client.error(client.start("true", workdir=f"{client.workdir}/missing"), REFUSED)
    assert "missing" in error["message"] and error["data"]["outcome"] == "error"


def test_parameters_are_checked(client):
    for name, values in {
        "agent": [None, 1],
        "trust": [None, ["host"]],
        "workdir": [None, True, "relative"],
        "command": [None, ["true"], "true\0; false"],
        "argv": [["true"]],
        "session": [1],
        "archive": [{}],
        "stdin": [1],
        "stdin_base64": [1, "?!", "QQ=Q", "Q"],
        "env": [["A=b"], {"A": 1}, {"A": "b\0c"}],
        "timeout_ms": ["5", 1.5],
        "max_output": ["5", -1, 64 * MEBIBYTE + 1],
        "stream": ["true", 1],
    }.items():
        for value in values:
            reply = client.reply(client.ask("run", **{"command": "true", name: value}))
            error = reply.get("error", {})
            assert error.get("code") == BAD_PARAMETER, (name, value, reply)
            assert name in error["message"], (name, value, reply)
    for argv in ([], "true", ["true", 1], ["true\0x"]):
        client.error(client.ask("run", argv=argv), BAD_PARAMETER)
    client.error(client.start("true", stdin="a", stdin_base64="YQ=="), BAD_PARAMETER)
    for name in ("", "A=B"):
        assert "error" in client.reply(client.start("true", env={name: "c"})), name
    assert client.run("true", max_output=64 * MEBIBYTE, stream=False)["exit_code"] == 0


# Caps


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_is_capped_and_the_command_runs_on(client, stream):
    def write(size, **params):
        target = {"stdout": 1, "stderr": 2}[stream]
        result = client.run(f"yes | head -c {size} >&{target} && exit 7", **params)
        assert result["exit_code"] == 7
        return len(result[stream]), result["truncated"]

    assert write(10, max_output=10) == (10, False)
    assert write(11, max_output=10) == (10, True)
    assert write(1, max_output=0) == (0, True)
    assert write(MEBIBYTE) == (MEBIBYTE, False)
    assert write(3 * MEBIBYTE) == (MEBIBYTE, True)
    assert write(2 * MEBIBYTE, max_output=3 * MEBIBYTE) == (2 * MEBIBYTE, False)


def test_text_that_is_cut_stays_text(client):
    result = client.run("printf żółć", max_output=5)
    assert (result.get("stdout"), result["truncated"]) == ("żó", True)


# Many runs


@on_both
def test_runs_go_on_at_once_and_each_has_its_audit_line(server, client):
    count = 12
    meet = f"touch $N; until set -- *; [ $# = {count} ]; do sleep 0.05; done; cat"
    ids = [
        client.start(meet, env={"N": f"{n}"}, stdin=f"{n}", session=f"s{n}") for n in range(count)
    ]
    assert [client.result(id)["stdout"] for id in ids] == [f"{n}" for n in range(count)]
    lines = server.audit()
    assert sorted(line["session"] for line in lines) == sorted(f"s{n}" for n in range(count))
    assert {(line["agent"], line["uid"]) for line in lines} == {("tester", server.caller.uid)}


@pytest.mark.not_sanitized("ASan keeps freed memory")
def test_a_run_is_not_charged_for_what_the_server_holds(server, client):
    server.write_policy(POLICY.replace("rung = 2", "rung = 2\nmemory = 16M") + "[grant out]\n")
    client.start(f"yes abcdefg | head -c {24 * MEBIBYTE}", max_output=24 * MEBIBYTE)
    client.socket.recv(1, socket.MSG_PEEK)
    result = client.run("sleep 0.3", trust="web")
    assert result["outcome"] == "exited" and result["peak_memory"] < 16 * MEBIBYTE, result


@on_both
def test_cancel_ends_one_run(server, client):
    held = client.hold()
    id = client.start("trap '' TERM; echo so far; exec tail -f /dev/null")
    pids = wait_until(lambda: server.named("tail"), "the run to start")
    assert server.connect().call("cancel", id=id) == {"cancelled": False}
    assert client.call("cancel", id=str(id)) == {"cancelled": False}
    assert client.call("cancel", id=id) == {"cancelled": True}
    result = client.result(id)
    assert (result["outcome"], result["stdout"]) == ("cancelled", "so far\n")
    wait_until_ended(pids)
    assert client.call("cancel", id=id) == {"cancelled": False}
    client.release(held)
    assert [line["outcome"] for line in server.audit()] == ["cancelled", "exited"]


@on_both
def test_a_cancel_may_be_a_notification_and_may_come_at_once(client):
    run = client.line(id="r", method="run", params=client.params(command="sleep 30"))
    client.write(run + client.line(method="cancel", params={"id": "r"}))
    assert client.result("r")["outcome"] == "cancelled"
    client.error(client.ask("cancel"), BAD_PARAMETER)
    assert client.unread == []


# The policy


@on_both
def test_explain_agrees_with_the_command_line_and_runs_nothing(server, client):
    caller = server.caller
    options = ["--policy", server.policy, "--agent", "tester", "--trust", "host", "--timeout", "2s"]
    expected = caller.osabox("explain", "--json", *options, "-c", "touch ran").json()
    shown = client.call("explain", workdir=str(caller.work), timeout_ms=2000, command="touch ran")
    assert set(shown) == set(expected)
    for name in ("level", "rung", "engine", "grants", "allow", "limits"):
        assert shown[name] == expected[name]
    assert str(caller.work) in str(shown) and str(caller.work) not in str(client.call("explain"))
    assert client.call("explain", argv=["true"], env={"A": "b"}, session="s")["level"] == "loose"
    client.error(client.ask("explain", level="open"), BAD_PARAMETER)
    client.error(client.ask("explain", timeout_ms=40_001), REFUSED)
    assert not (caller.work / "ran").exists() and server.audit() == []


@on_both
def test_a_policy_edit_reaches_the_next_run_and_a_broken_one_says_where(server, client):
    held = client.hold()
    server.write_policy(POLICY.replace("rung = 1", "rnug = 1") + "[grant out]\n")
    for id in (client.start("touch ran"), client.ask("explain")):
        assert f"{server.policy}:7" in client.error(id, BROKEN_POLICY)["message"]
    late = server.connect()
    if isinstance(server, HelperServer):
        error = late.error(None, NOT_ADMITTED)
    else:
        error = late.error(late.start("touch ran"), BROKEN_POLICY)
    assert f"{server.policy}:7" in error["message"]
    client.error(client.ask("fetch", url="https://a.test/"), BROKEN_POLICY)
    server.policy.unlink()
    assert str(server.policy) in client.error(client.start("touch ran"), BROKEN_POLICY)["message"]
    assert not (client.workdir / "ran").exists()
    server.write_policy(POLICY.replace("loose + out", "tight"))
    assert client.run("true")["level"] == "tight"
    client.release(held)


def test_half_a_surrogate_pair_fails_its_own_call(client):
    client.error(client.start("echo \ud800"), -32700)
    assert client.run("echo next")["stdout"] == "next\n"
