"""Capabilities: `call NAME JSON` inside a sandbox."""

import json

import pytest

from support.origin_client import AGENT

pytest_plugins = ["support.gateway"]

LIMIT = 60000

# Sends its standard input to the proxy, and prints the answer.
RAW = """
import socket, sys
proxy = socket.socket(socket.AF_UNIX)
proxy.connect("/run/osabox/proxy.sock")
proxy.sendall(sys.stdin.buffer.read())
proxy.shutdown(socket.SHUT_WR)
print(proxy.makefile().read())
"""


def allow(owner, keys="capabilities = echo, send_mail"):
    owner.write_policy(
        f"[trust]\n*/* = walled + tools\n[level walled]\nrung = 2\n[grant tools]\n{keys}\n"
    )


def call(caller, *words, **options):
    return caller.run(*AGENT, "--session", "s", "--", "call", *words, **options)


def outcomes(caller):
    return [(line["verdict"], line["reason"]) for line in caller.audit("call")]


def test_only_a_grant_of_capabilities_brings_the_tool(user):
    allow(user)
    assert user.run("-c", "command -v call").check() == "/run/osabox/bin/call\n"
    allow(user, "allow = a.test")
    assert user.run("-c", "ls /run/osabox/bin").check() == "fetch\n"


def test_a_grant_of_capabilities_opens_no_host(user):
    allow(user)
    run = user.run("--", "fetch", "https://a.test/")
    assert run.status == 1 and "Allowed: nothing" in run.stderr


@pytest.mark.also_via_helper
def test_a_call_with_no_gateway_is_refused_and_logged(caller):
    allow(caller)
    run = call(caller, "echo", '{"a": 1}')
    assert (run.status, run.stdout) == (3, "") and "no gateway is there" in run.stderr
    (line,) = caller.audit("call")
    wanted = {"session": "s", "agent": "tester", "name": "echo", "arguments": '{"a": 1}'}
    assert line.items() >= (wanted | {"grant": "tools", "verdict": "denied"}).items()
    assert line["time"] and line["reason"] == "gateway"


@pytest.mark.parametrize("name", ["ech", "echo2", "echo/x", "echo x\r\n\x1b[2J"])
def test_a_name_that_is_not_granted_is_refused(user, name):
    allow(user)
    run = call(user, name)
    assert run.status == 3 and "Allowed: echo, send_mail. Ask a human" in run.stderr
    assert "\x1b" not in run.stderr
    assert outcomes(user) == [("denied", "capability")]
    assert "not granted" in run.result["egress"]["denied"][0]["reason"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{a}", "JSON"),
        ("1 2", "JSON"),
        ('{"a":1,"a":2}', "duplicate"),
        ('"\\u0000"', "u0000"),
        pytest.param("[" * 65 + "]" * 65, "nested", id="deep"),
        pytest.param("[" + "1e9," * 10000 + "1]", "over 60000", id="growing"),
    ],
)
def test_bad_arguments_are_refused(user, text, cause):
    allow(user)
    run = call(user, "echo", text)
    assert run.status == 2 and cause in run.stderr
    (line,) = user.audit("call")
    assert (line["verdict"], line["bytes"]) == ("denied", 0) and len(line["arguments"]) < 520


def test_wrong_usage_and_endless_input_are_refused(user):
    allow(user)
    tries = ["call", "call echo 1 2", "call echo - </dev/null", "yes | call echo -"]
    run = user.run("-c", "".join(f"{each}; echo $?;" for each in tries))
    assert run.stdout.split() == ["2"] * 4 and "over 60000 bytes" in run.stderr


@pytest.mark.parametrize(
    ("method", "rest", "reason"),
    [
        ("POST", f"Content-Length: {LIMIT + 1}\r\n\r\n", "size"),
        ("POST", "Content-Length: 9\r\n\r\n{}", "incomplete"),
        ("POST", "Transfer-Encoding: chunked\r\n\r\n", "malformed"),
        ("GET", "\r\n", "malformed"),
    ],
)
def test_the_proxy_does_not_rely_on_the_tool(user, method, rest, reason):
    allow(user)
    request = f"{method} osabox://call/echo HTTP/1.1\r\n{rest}"
    user.run("--", "python3", "-IS", "-c", RAW, input=request).check()
    assert outcomes(user) == [("denied", reason)]


def test_calls_are_charged_to_the_session(user):
    allow(user, "capabilities = echo\nrequests = 1")
    assert "not granted" in call(user, "other").stderr
    assert "no gateway" in call(user, "echo").stderr
    run = call(user, "echo")
    assert run.status == 3 and run.result["limits_hit"] == ["requests"]


def test_arguments_are_charged_as_bytes(user):
    allow(user, "capabilities = echo\nbytes = 1K")
    run = call(user, "echo", json.dumps("x" * 2000))
    assert run.status == 3 and run.result["limits_hit"] == ["bytes"]


def test_explain_shows_capabilities(user):
    allow(user)
    text = user.osabox("explain").check()
    assert "call echo" in text and "call send_mail" in text and "HTTPS through" not in text
    plan = user.osabox("explain", "--json").json()
    assert plan["egress_rules"][0]["capabilities"] == ["echo", "send_mail"]


class Gateway:
    """Answers each call of a run. `asked` holds the parameters of those that reached it."""

    def __init__(self, client):
        self.client, self.asked = client, []

    def run(self, command, answer=lambda arguments: {"result": arguments}, **params):
        self.client.start(command, session="s", **params)
        while (message := self.client.read()).get("method") == "call":
            self.asked.append(message["params"])
            self.client.send(id=message["id"], **answer(message["params"]["arguments"]))
        return message["result"]


@pytest.fixture
def gateway(server, client):
    allow(server)
    return Gateway(client)


def test_a_call_reaches_the_gateway_and_its_result_comes_back(user, gateway):
    run = gateway.run("call Echo", lambda _: {"result": {"sent": True}})
    assert (run["exit_code"], run["stdout"], run["stderr"]) == (0, '{"sent":true}\n', "")
    wanted = {"agent": "tester", "trust": "host", "session": "s", "name": "echo", "arguments": {}}
    assert [asked.items() >= wanted.items() for asked in gateway.asked] == [True]
    assert outcomes(user) == [("allowed", None)]


def test_any_json_passes_unchanged(gateway):
    values = ["null", "false", "-1", "0.1", "0.30000000000000004", '"é\\n\\"["']
    values.append("[" * 64 + "]" * 64)
    run = gateway.run("; ".join(f"call echo '{value}'" for value in values))
    assert run["stdout"].splitlines() == values


def test_the_largest_arguments_pass_and_are_logged_in_part(user, gateway):
    text = json.dumps("x" * (LIMIT - 2))
    assert gateway.run("call echo -", stdin=text)["stdout"] == text + "\n"
    assert user.audit("call")[0]["arguments"] == text[:8192] + "..."


@pytest.mark.parametrize("size", [LIMIT, 2 * LIMIT])
def test_too_large_a_result_is_an_error(gateway, size):
    run = gateway.run("call echo", lambda _: {"result": "x" * size})
    assert run["exit_code"] and not run["stdout"] and "did not answer" not in run["stderr"]


def test_the_error_of_a_function_is_shown_as_text(user, gateway):
    error = {"code": 1, "message": "no such\x1b[2J mailbox"}
    run = gateway.run("call send_mail", lambda _: {"error": error})
    assert (run["exit_code"], run["stdout"]) == (1, "")
    assert "send_mail failed: no such\\x1b[2J mailbox" in run["stderr"]
    assert outcomes(user) == [("allowed", "error")]


def test_the_gateway_hears_of_no_refused_call(server, gateway):
    allow(server, "capabilities = echo\nrequests = 1")
    run = gateway.run("call other 1; call echo {; call echo 3; call echo 4")
    assert run["stdout"] == "3\n" and [asked["arguments"] for asked in gateway.asked] == [3]


def test_calls_at_once_each_get_their_own_result(gateway):
    run = gateway.run('for n in $(seq 20); do echo "$n $(call echo $n)" & done; wait')
    assert run["stderr"] == ""
    assert sorted(run["stdout"].splitlines()) == sorted(f"{n} {n}" for n in range(1, 21))
