"""Capabilities: `call NAME JSON` inside a sandbox."""

import json

import pytest

from support.origin_client import AGENT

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


def grant(caller, keys="capabilities = echo, send_mail"):
    return caller.write_policy(
        f"[trust]\n*/* = walled + tools\n[level walled]\nrung = 2\n[grant tools]\n{keys}\n"
    )


def call(caller, *words, **options):
    return caller.run(*AGENT, "--session", "s", "--", "call", *words, **options)


def calls(caller):
    lines = map(json.loads, (caller.state / "audit.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == "call"]


def outcomes(caller):
    return [(line["verdict"], line["reason"]) for line in calls(caller)]


def test_only_a_grant_of_capabilities_brings_the_tool(user):
    grant(user)
    assert user.run("-c", "command -v call").check() == "/run/osabox/bin/call\n"
    grant(user, "allow = a.test")
    assert user.run("-c", "ls /run/osabox/bin").check() == "fetch\n"


def test_a_grant_of_capabilities_opens_no_host(user):
    grant(user)
    run = user.run("--", "fetch", "https://a.test/")
    assert run.status == 1 and "Allowed: nothing" in run.stderr


@pytest.mark.also_via_helper
def test_a_call_with_no_gateway_is_refused_and_logged(caller):
    grant(caller)
    run = call(caller, "echo", '{"a": 1}')
    assert (run.status, run.stdout) == (3, "") and "no gateway is there" in run.stderr
    (line,) = calls(caller)
    wanted = {"session": "s", "agent": "tester", "name": "echo", "arguments": '{"a": 1}'}
    assert line.items() >= (wanted | {"grant": "tools", "verdict": "denied"}).items()
    assert line["time"] and line["reason"] == "gateway"


@pytest.mark.parametrize("name", ["ech", "echo2", "echo/x", "echo x\r\n\x1b[2J"])
def test_a_name_that_is_not_granted_is_refused(user, name):
    grant(user)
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
    grant(user)
    run = call(user, "echo", text)
    assert run.status == 2 and cause in run.stderr
    (line,) = calls(user)
    assert (line["verdict"], line["bytes"]) == ("denied", 0) and len(line["arguments"]) < 520


def test_wrong_usage_and_endless_input_are_refused(user):
    grant(user)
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
    grant(user)
    request = f"{method} osabox://call/echo HTTP/1.1\r\n{rest}"
    user.run("--", "python3", "-IS", "-c", RAW, input=request).check()
    assert outcomes(user) == [("denied", reason)]


def test_calls_are_charged_to_the_session(user):
    grant(user, "capabilities = echo\nrequests = 1")
    assert "not granted" in call(user, "other").stderr
    assert "no gateway" in call(user, "echo").stderr
    run = call(user, "echo")
    assert run.status == 3 and run.result["limits_hit"] == ["requests"]


def test_arguments_are_charged_as_bytes(user):
    grant(user, "capabilities = echo\nbytes = 1K")
    run = call(user, "echo", json.dumps("x" * 2000))
    assert run.status == 3 and run.result["limits_hit"] == ["bytes"]
