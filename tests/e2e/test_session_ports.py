"""A published port leads from the host's loopback to a server in the session."""

import asyncio
import contextlib
import os
import socket
import threading
import urllib.request
from pathlib import Path

import pytest

from support.caller import WAIT_MAX
from support.levels import provide_level
from support.origin_client import AGENT
from support.session import Session

pytestmark = pytest.mark.also_via_helper

# Speaks first, echoes, and speaks again after the client's half has closed.
ECHO = """
import socket, sys, threading
def serve(client):
    with client:
        client.sendall(b"hello")
        while data := client.recv(65536):
            client.sendall(data)
        client.sendall(b"bye")
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listener = socket.create_server((sys.argv[1], 8000), family=family)
print("up", flush=True)
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]]).start()
"""

WEBSOCKET_ECHO = """
import asyncio, websockets
async def echo(client):
    await client.send("hello")
    async for message in client:
        await client.send(message)
async def main():
    async with websockets.serve(echo, "127.0.0.1", 8000):
        print("up", flush=True)
        await asyncio.Future()
asyncio.run(main())
"""


@pytest.fixture(params=["strict", "gvisor"])
def level(request):
    return provide_level(request)


def connect(port):
    return socket.create_connection(("127.0.0.1", port), WAIT_MAX / 4)


def start_echo(session, address="127.0.0.1", source=ECHO):
    session.caller.write("echo.py", source)
    session.wait_for_output(session.background(f"python3 echo.py {address}"), "up")
    return session.publish(8000)


def test_a_dev_server_is_reached_from_inside_and_from_the_host(caller, level):
    caller.write("index.html", "page")
    session = Session(caller, "--level", level, "--publish", "0:8000")
    session.wait_for_output(session.background("python3 -u -m http.server 8000"), "Serving")
    assert session.sh("curl -s localhost:8000").check() == "page"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{session.started.stdout.strip()}/", timeout=WAIT_MAX) as reply:
        assert reply.read() == b"page"


def test_both_directions_at_once_and_a_half_close(caller, level):
    data = os.urandom(4 << 20)
    with connect(start_echo(Session(caller, "--level", level))) as client:

        def send():
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)

        assert client.recv(5) == b"hello"
        threading.Thread(target=send).start()
        with client.makefile("rb") as stream:
            assert stream.read() == data + b"bye"


@pytest.mark.direct_only
def test_a_websocket(caller, level):
    websockets = pytest.importorskip("websockets", reason="python3-websockets is not installed")
    port = start_echo(Session(caller, "--level", level), source=WEBSOCKET_ECHO)

    async def talk():
        async with websockets.connect(f"ws://127.0.0.1:{port}/", sock=connect(port)) as server:
            assert await server.recv() == "hello"
            for message in ("żółć", os.urandom(300000)):
                await server.send(message)
                assert await server.recv() == message
            await (await server.ping())
        return server.close_code

    assert asyncio.run(asyncio.wait_for(talk(), WAIT_MAX)) == 1000


def test_a_server_on_the_ipv6_loopback_is_found(user):
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this kernel has no IPv6")
    with connect(start_echo(Session(user), "::1")) as client:
        assert client.recv(5) == b"hello"


def test_a_port_with_no_server_hangs_up(user):
    session = Session(user)
    with connect(session.publish(8000)) as client:
        assert client.recv(1) == b""
    with connect(start_echo(session)) as client:
        assert client.recv(5) == b"hello"


def test_it_listens_on_loopback_only(user):
    port = Session(user).publish(8000)
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]
    assert listening == [f"0100007F:{port:04X}"]


def test_a_port_in_use_is_an_error_and_starts_nothing(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = user.osabox("session", "start", "dev", "--publish", f"{port}:8000")
    assert run.status == 125 and f"127.0.0.1:{port}" in run.stderr and "in use" in run.stderr
    assert user.osabox("session", "list", "--json").json() == []
    assert Session(user, "--publish", f"{port}:8000").started.stdout == f"127.0.0.1:{port}\n"


def test_an_agent_needs_a_grant_for_both_ports(user):
    user.write_policy(
        "[trust]\n*/* = walled + web\n[level walled]\nrung = 2\n"
        "[grant web]\npublish = 3000, 8000-8010\n"
    )
    session = Session(user, *AGENT)
    assert session.publish(3000) != session.publish(8010)
    for ports, refused in (("0:8011", 8011), ("25432:8000", 25432)):
        run = session.command("publish", ports)
        assert run.status == 125 and f"publish = {refused}" in run.stderr


@pytest.mark.parametrize("ports", ["0", "65536", "http", "0.0.0.0:1:2", "1-2", ":1", "1:"])
def test_bad_ports(user, ports):
    run = Session(user).command("publish", ports)
    assert run.status == 125 and "ort" in run.stderr.replace("ORT", "ort")


def test_a_burst_of_connections_is_served_whole(user):
    port = start_echo(Session(user, "--tasks", "256"))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(port)) for _ in range(120)]
        assert [client.recv(5) for client in clients] == [b"hello"] * 120
