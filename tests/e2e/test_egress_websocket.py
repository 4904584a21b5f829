"""Inspected WebSocket."""

import base64
import hashlib
import queue

import pytest

from support.approvals import answer
from support.origin import TIMEOUT
from support.origin_client import AGENT, STATUS

pytest_plugins = ["support.origin_fixtures"]

KEY = b"sk-Zq7vN2xLw9Rt4Bm8Kd3Hy6Fc"
SECRET = "[secret api]\nenv = TOKEN\nhosts = a.test\n"
HANDSHAKE = ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: " + "A" * 22 + "==")
FINAL, TEXT, BINARY, CLOSE, PING = 0x80, 1, 2, 8, 9

CLIENT = """
import asyncio, os, websockets
async def main():
    token = os.environ.get("TOKEN", "none")
    headers = {"Authorization": token}
    async with websockets.connect("wss://a.test/ws", extra_headers=headers) as socket:
        assert await socket.recv() == token
        for message in ["", "h\\xe9llo", os.urandom(200_000)]:
            await socket.send(message)
            assert await socket.recv() == message
    print(socket.close_code)
asyncio.run(main())
"""


def frame(first, payload):
    size = len(payload)
    if size < 126:
        return bytes([first, size]) + payload
    return bytes([first, 127]) + size.to_bytes(8, "big") + payload


def read_frame(stream):
    first, second = stream.read(2)
    size = second & 127
    if size > 125:
        size = int.from_bytes(stream.read(2 if size == 126 else 8), "big")
    mask = stream.read(4) if second & 128 else bytes(4)
    return first, bytes(byte ^ mask[i % 4] for i, byte in enumerate(stream.read(size)))


def accept(exchange, **more):
    proof = exchange.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    digest = base64.b64encode(hashlib.sha1(proof.encode()).digest()).decode()
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Accept": digest}
    exchange.begin(101, headers | more)
    exchange.close_connection = True


def sending(data, **more):
    def route(exchange):
        accept(exchange, **more)
        exchange.send(data)

    return route


def upgrade(inside, *more):
    """The head of the answer, and the stream after it."""
    client = inside.https()
    client.ask("/ws", *HANDSHAKE, *more)
    stream = client.socket.makefile("rb")
    return client, b"".join(iter(stream.readline, b"\r\n")), stream


@pytest.fixture
def keyed(egress):
    egress.caller.ctl("secret", "set", "api", input=KEY).check()
    egress.grant(SECRET, secrets="api", websocket="yes")
    return egress


@pytest.mark.parametrize("secret", [True, False], ids=["keyed", "plain"])
def test_a_real_client_talks_to_an_origin(keyed, origin, secret):
    pytest.importorskip("websockets")

    def echo(exchange):
        accept(exchange)
        exchange.send(frame(FINAL | TEXT, exchange.headers["Authorization"].encode()))
        first = 0
        while first != FINAL | CLOSE:
            first, payload = read_frame(exchange.rfile)
            exchange.send(frame(first, payload))

    origin.routes["/ws"] = echo
    if not secret:
        keyed.grant(websocket="yes", methods="GET")
    keyed.caller.write("client.py", CLIENT)
    run = keyed.sh("/usr/bin/python3 client.py")
    assert (run.check(), run.messages) == ("1000\n", "")
    (request,) = origin.requests
    assert request.headers["Authorization"] == (KEY.decode() if secret else "none")
    assert "Sec-WebSocket-Extensions" not in request.headers
    (line,) = keyed.audit()
    assert line["status"] == 101 and 400_000 < line["bytes"] < 402_000


def test_only_a_grant_with_the_switch_upgrades_and_only_to_websocket(egress, origin):
    origin.routes["/ws"] = sending(b"")
    with egress.inside() as inside:
        reply = inside.https().get("/ws", *HANDSHAKE)
    assert reply.status == 403 and "`websocket = yes` to [grant out]" in reply.text
    live = egress.section("live", allow="a.test/ws", websocket="yes")
    egress.grant(live, row="walled + out + live")
    with egress.inside() as inside:
        assert inside.https().get("/other", *HANDSHAKE).status == 403
        assert inside.https().get("/ws", "Connection: Upgrade", "Upgrade: h2c").status == 403
        assert not origin.requests
        assert upgrade(inside)[1].startswith(b"HTTP/1.1 101")


def test_a_key_is_scrubbed_however_its_message_is_cut(keyed, origin):
    cuts = range(len(KEY) + 1)
    origin.routes["/ws"] = sending(
        b"".join(
            frame(BINARY, b"<" + KEY[:cut])
            + frame(FINAL | PING, KEY)
            + frame(0, b"")
            + frame(FINAL, KEY[cut:] + b">")
            for cut in cuts
        )
        + frame(FINAL | CLOSE, b"\x03\xe8" + KEY * 4),
        Echo=KEY.decode(),
    )
    with keyed.inside() as inside:
        token = inside.env["TOKEN"].encode()
        _, head, stream = upgrade(inside)
        assert token in head and KEY not in head
        for _ in cuts:
            frames = [read_frame(stream)]
            while frames[-1][0] != FINAL:
                frames.append(read_frame(stream))
            frames.remove((FINAL | PING, token))
            assert frames[0][0] == BINARY
            assert b"".join(payload for _, payload in frames) == b"<" + token + b">"
        assert read_frame(stream) == (FINAL | CLOSE, b"\x03\xe8")


def test_a_key_is_scrubbed_when_its_frame_comes_in_parts(keyed, origin):
    seen = queue.Queue()

    def halting(exchange):
        accept(exchange)
        data = frame(FINAL | TEXT, b"key: " + KEY)
        exchange.send(data[:-9])
        seen.get(timeout=TIMEOUT)
        for byte in data[-9:]:
            exchange.send(bytes([byte]))

    origin.routes["/ws"] = halting
    with keyed.inside() as inside:
        stream = upgrade(inside)[2]
        assert read_frame(stream) == (TEXT, b"key: ")
        seen.put(True)
        assert read_frame(stream) == (FINAL, inside.env["TOKEN"].encode())


def test_what_cannot_be_searched_is_not_passed_on(keyed, origin):
    masked = bytes([FINAL | TEXT, 128 | len(KEY)]) + bytes(4) + KEY
    with keyed.inside() as inside:
        origin.routes["/ws"] = sending(b"", **{"Sec-WebSocket-Extensions": "permessage-deflate"})
        assert upgrade(inside)[1].startswith(b"HTTP/1.1 502")
        for data in [masked, frame(0xC1, KEY), frame(FINAL, KEY), frame(FINAL | PING, KEY * 9)]:
            origin.routes["/ws"] = sending(data)
            assert upgrade(inside)[2].read() == b""
    assert [line["reason"] for line in keyed.audit()] == ["upgrade"] + ["malformed"] * 4


@pytest.mark.parametrize("way", ["up", "down"])
def test_the_bytes_run_out_both_ways(egress, origin, way):
    data, arrived = frame(FINAL | BINARY, bytes(30_000)), queue.Queue()

    def route(exchange):
        accept(exchange)
        exchange.send(data if way == "down" else b"")
        arrived.put(exchange.rfile.read())

    origin.routes["/ws"] = route
    egress.grant(websocket="yes", bytes="20K")
    with egress.inside() as inside:
        client, _, stream = upgrade(inside)
        client.send(data if way == "up" else b"")
        passed = stream.read() + arrived.get(timeout=TIMEOUT)
    assert 10_000 < len(passed) < 20 << 10
    assert inside.run.result["limits_hit"] == ["bytes"]


def test_it_reaches_loopback_only_by_a_pin(egress, origin):
    origin.routes["/ws"] = sending(b"")
    host = f"localhost:{origin.port}"
    egress.grant(allow=host, websocket="yes")
    with egress.inside() as inside:
        assert inside.dial().get(f"https://{host}/ws", *HANDSHAKE, host=host).status == 403
    assert ([line["reason"] for line in egress.audit()], origin.connections) == (["address"], 0)
    egress.grant(websocket="yes")
    with egress.inside() as inside:
        assert inside.dial().get("https://a.test/ws", *HANDSHAKE).status == 101


def test_among_the_grants_that_upgrade_one_with_a_secret_comes_first(keyed, origin):
    origin.routes["/ws"] = sending(b"")
    more = keyed.section("bare", websocket="yes")
    more += keyed.section("live", websocket="yes", secrets="api")
    keyed.grant(SECRET + more, row="walled + out + bare + live", secrets="api")
    with keyed.inside() as inside:
        _, head, _ = upgrade(inside, "Authorization: " + inside.env["TOKEN"])
    assert head.startswith(b"HTTP/1.1 101")
    assert origin.requests[0].headers["Authorization"] == KEY.decode()


@pytest.mark.parametrize(
    ("headers", "preview"), [(HANDSHAKE, (None, True)), ((), (0, False))], ids=["upgrade", "plain"]
)
def test_an_approver_sees_that_more_may_follow_a_handshake(user, egress, headers, preview):
    egress.grant(websocket="yes", approve="person")
    options = " ".join(f"-H '{header}'" for header in headers)
    process = user.start(*AGENT, "-c", f"{STATUS} --http1.1 {options} https://a.test/ws")
    request = answer(user, "deny")
    assert (request["body_length"], request["body_truncated"]) == preview
    assert user.finish(process).stdout == "403 "
