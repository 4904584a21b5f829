"""A client may wait for its answer for as long as the run lasts, and is told when that is in vain."""

import os
import queue
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import TOP, wait_until
from support.origin import TIMEOUT
from support.origin_client import AGENT, CURL
from support.wrapped_proxy import preload_in_proxy

pytest_plugins = ["support.origin_fixtures"]

KEEPALIVE_TIMER = "02"


@pytest.fixture
def answers(origin):
    """The origin is silent about /slow until it is given a body here."""
    bodies = queue.Queue()
    origin.routes["/slow"] = lambda exchange: exchange.reply(bodies.get(timeout=TIMEOUT))
    return bodies


@pytest.fixture
def leaping_clock(request, monkeypatch, tmp_path):
    library = tmp_path / "clock.so"
    source = TOP / "tests/support/leaping_clock.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    library.chmod(0o755)
    preload_in_proxy(request, monkeypatch, library)


def ask_slowly(inside, egress, key):
    client = inside.https(authority=egress.certificates.authority if key == "tunnel" else None)
    client.ask("/slow")
    wait_until(lambda: egress.origin.requests, "the request")
    return client


def seconds_to_keepalive(port):
    """Of the established connection to that port of loopback, or None if it has no such timer."""
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        remote, state, _, timer = line.split()[2:6]
        if (remote, state, timer[:2]) == (f"0100007F:{port:04X}", "01", KEEPALIVE_TIMER):
            return int(timer[3:], 16) / os.sysconf("SC_CLK_TCK")
    return None


@pytest.mark.parametrize("key", ["allow", "tunnel"])
def test_a_connection_to_a_silent_origin_is_kept_alive(egress, origin, answers, key):
    egress.grant(**{"allow": None, key: "a.test"})
    with egress.inside() as inside:
        client = ask_slowly(inside, egress, key)
        assert wait_until(lambda: seconds_to_keepalive(origin.port), "a keepalive timer") <= 60
        answers.put(b"late")
        assert client.reply().body == b"late"


@pytest.mark.not_sanitized("it preloads a library")
@pytest.mark.parametrize("key", ["allow", "tunnel"])
def test_an_origin_may_be_silent_for_a_day(leaping_clock, egress, answers, key):
    egress.grant(**{"allow": None, key: "a.test"})
    with egress.inside() as inside:
        idle = inside.connect()
        client = ask_slowly(inside, egress, key)
        os.kill(*inside.proxies(), signal.SIGUSR1)
        assert idle.rest() == b""  # so the proxy has seen the time pass
        answers.put(b"late")
        assert client.reply().body == b"late"


@pytest.mark.parametrize("limit", [{"requests": 1}, {"bytes": "1K"}], ids=["requests", "bytes"])
def test_a_run_that_retries_until_its_timeout_is_told_of_the_budget(egress, limit):
    egress.grant(**limit)
    twice = f"{CURL} -i -H 'X-Data: {'x' * 600}' https://a.test/ https://a.test/"
    run = egress.sh(f"{twice}; sleep 60", "--timeout", "3s")
    assert "HTTP/1.1 429" in run.stdout and "X-Should-Retry: false\r\n" in run.stdout
    assert (run.status, run.result["outcome"]) == (124, "timeout")
    [key] = limit
    assert run.result["message"].endswith(f"Ask a human to raise `{key}` in [grant out].")
    assert f"osabox: {run.result['message']}\n" in run.messages


def test_a_timeout_with_budget_left_does_not_blame_it(egress):
    run = egress.sh(f"{CURL} https://b.test/; sleep 60", "--timeout", "1s")
    assert run.status == 124 and "More time" not in run.messages


def connect(inside, way):
    """Returns a client and its target."""
    if way.startswith("tls"):
        return inside.secure(inside.connect(way=way.removeprefix("tls-"))), "/slow"
    return inside.dial(way), "https://a.test/slow"


def stop_writing(client):
    """Leaves TLS as it is, which the method of an SSLSocket would not."""
    socket.socket.shutdown(client.socket, socket.SHUT_WR)


@pytest.mark.parametrize("way", ["port", "socket", "tls-port", "tls-socket"])
@pytest.mark.parametrize("body", ["", "data"])
def test_a_client_that_has_stopped_writing_gets_its_reply(egress, origin, answers, way, body):
    large = os.urandom(8 << 20)
    with egress.inside() as inside:
        client, target = connect(inside, way)
        client.ask(target, f"Content-Length: {len(body)}", method="POST")
        client.send(body)
        stop_writing(client)
        wait_until(lambda: origin.requests, "the request")
        answers.put(large)
        intact = client.reply().body == large
        assert intact and client.rest() == b""
    assert origin.requests[0].body.decode() == body
    assert [line["reason"] for line in egress.audit()] == [None]


@pytest.mark.parametrize("way", ["tls-port", "tls-socket"])
@pytest.mark.parametrize("in_steps", [False, True])
def test_a_client_that_has_gone_is_not_waited_for(egress, origin, way, in_steps):
    origin.routes["/slow"] = lambda exchange: exchange.rfile.read(1)
    with egress.inside() as inside:
        client, target = connect(inside, way)
        client.ask(target)
        if in_steps:
            stop_writing(client)
        wait_until(lambda: origin.requests, "the request")
        client.socket.close()
        assert [line["reason"] for line in wait_until(egress.audit, "the end")] == ["client"]


def test_under_gvisor_a_half_close_is_told_from_a_close(egress, origin):
    script = """
import os, socket, sys, http.client
host, port = os.environ["HTTPS_PROXY"].split("/")[2].split(":")
for path in ("/slow", "/"):
    connection = http.client.HTTPSConnection(host, port)
    connection.set_tunnel("a.test")
    connection.request("GET", path)
    if path == "/slow":
        connection.close()
socket.socket.shutdown(connection.sock, socket.SHUT_WR)
print(connection.getresponse().read().decode())
sys.stdin.read()
"""
    origin.routes["/slow"] = lambda exchange: exchange.rfile.read(1)
    egress.rung = 3
    egress.grant()
    caller = egress.caller
    process = caller.start(*AGENT, "--", "python3", "-uc", script, stdin=subprocess.PIPE, bufsize=0)
    assert process.stdout.readline() == b"hello\n"
    wait_until(lambda: len(egress.audit()) == 2, "both ends")
    caller.finish(process).check()
    assert {line["path"]: line["reason"] for line in egress.audit()} == {
        "/slow": "client",
        "/": None,
    }
