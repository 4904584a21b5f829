"""HTTP through the proxy: streams, kept-alive connections, upgrades, framing and limits."""

import contextlib
import os
import queue
import ssl

import pytest

from support import wait_until
from support.origin import TIMEOUT, chunk, read_head
from support.origin_client import STATUS, Egress

pytest_plugins = ["support.origin_fixtures"]

WEBSOCKET = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==",
]


@pytest.mark.parametrize("chunked", [True, False])
def test_each_event_arrives_before_the_next_is_sent(egress, origin, chunked):
    events = queue.Queue()

    def route(exchange):
        pieces = iter(lambda: events.get(timeout=TIMEOUT), None)
        headers = {"Content-Type": "text/event-stream"}
        if chunked:
            return exchange.stream(pieces, headers)
        exchange.begin(200, headers | {"Connection": "close"})
        for piece in pieces:
            exchange.send(piece)

    origin.routes["/events"] = route
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/events")
        with client.response() as response:
            for event in (b"data: one\n\n", b"data: two\n\n"):
                events.put(event)
                assert response.read(len(event)) == event
            events.put(None)
            assert response.read() == b""


def test_an_upload_is_passed_on_as_it_comes(egress, origin):
    pieces = [b"PACK", os.urandom(200_000), b"0\r\n\r\n"]
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/", "Transfer-Encoding: chunked", method="POST")
        client.send(chunk(pieces[0]))
        wait_until(lambda: origin.requests and origin.requests[0].body, "the first chunk")
        client.send(b"".join(map(chunk, [*pieces[1:], b""])))
        assert client.reply().body == b"hello"
    assert [request.body for request in origin.requests] == [b"".join(pieces)]


def test_a_100_is_relayed_and_is_not_final(egress, origin):
    origin.serve("/file", b"stored", 201)
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/file", "Expect: 100-continue", "Content-Length: 4", method="PUT")
        assert read_head(client.socket).startswith(b"HTTP/1.1 100")
        client.send("data")
        reply = client.reply()
        assert (reply.status, reply.body) == (201, b"stored")
        assert client.get().body == b"hello"
    assert origin.requests[0].body == b"data"
    assert [line["status"] for line in egress.audit()] == [201, 200]


def test_a_connection_is_kept_through_replies_of_every_shape(egress, origin):
    origin.routes["/empty"] = lambda exchange: exchange.begin(204)
    origin.routes["/same"] = lambda exchange: exchange.begin(304, {"Content-Length": 5})
    origin.routes["/chunks"] = lambda exchange: exchange.stream([b"a", b"b"])
    with egress.inside() as inside:
        client = inside.https()
        assert client.get(method="HEAD").headers["Content-Length"] == "5"
        assert client.get("/empty").status == 204
        assert client.get("/same").status == 304
        assert client.get("/chunks").body == b"ab"
        assert client.get().body == b"hello"
    assert origin.connections == 1
    assert inside.run.result["egress"]["requests"] == 5


def test_an_origin_that_closes_between_requests_is_dialled_again(egress, origin):
    origin.serve("/last", b"bye", headers={"Connection": "close"})
    run = egress.sh("curl -sS https://a.test/last https://a.test/")
    assert run.check() == "byehello"


def test_a_pipelined_request_is_judged_by_itself(egress, origin):
    egress.grant(allow="a.test/docs/")
    with egress.inside() as inside:
        client = inside.https()
        client.send(
            "POST /docs/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\n\r\nhi"
            "GET /admin HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"
        )
        _, first, second = client.rest().split(b"HTTP/1.1 ")
        assert (first[:3], second[:3]) == (b"200", b"403")
    assert origin.targets == ["/docs/"]


def test_ambiguous_framing_is_refused(egress, origin):
    cases = [
        ["Content-Length: 5", "Content-Length: 0"],
        ["Content-Length: 5", "Content-Length: 5"],
        ["Content-Length: 5", "Transfer-Encoding: chunked"],
        ["Transfer-Encoding: chunked", "Content-Length: 5"],
        ["Content-Length : 5"],
        ["Transfer-Encoding : chunked"],
        ["Content-Length: +5"],
        ["Content-Length: 0 5"],
        ["Transfer-Encoding: chunked, identity"],
        ["Host: a.test", "Content-Length: 5"],
    ]
    with egress.inside() as inside:
        for headers in cases:
            client = inside.https()
            client.send("\r\n".join(["POST / HTTP/1.1", "Host: a.test", *headers, "", "0", "", ""]))
            assert client.rest().startswith(b"HTTP/1.1 400"), headers
        assert origin.requests == []
        assert inside.https().get("/", "Content-Length: 0", method="POST").status == 200


def test_a_message_is_written_anew(egress, origin):
    with egress.inside() as inside:
        client = inside.https()
        hops = ["Proxy-Authorization: Basic eDp5", "Connection: X-Hop, Host", "X-Hop: 1"]
        client.ask("/", "Transfer-Encoding:\tChunked ", "X-Kept: a, b", *hops, method="POST")
        client.send(b"0004;note=1\r\ndata\r\n0\r\n\r\n")
        assert client.reply().status == 200
    [request] = origin.requests
    assert (request.body, request.headers["Transfer-Encoding"]) == (b"data", "chunked")
    assert (request.headers["X-Kept"], request.headers["Host"]) == ("a, b", "a.test")
    assert "Proxy-Authorization" not in request.headers


def test_an_origins_ambiguous_framing_is_refused(egress, origin):
    head = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n%s\r\n\r\n0\r\n\r\n"
    origin.routes["/lengths"] = lambda exchange: exchange.send(head % b"Content-Length: 1")
    origin.routes["/both"] = lambda exchange: exchange.send(head % b"Transfer-Encoding: chunked")
    origin.routes["/plain"] = lambda exchange: exchange.send(head % b"X-Other: 1")
    urls = [f"https://a.test{path}" for path in origin.routes]
    assert egress.statuses(*urls) == [502, 502, 200]


@pytest.mark.parametrize(
    ("lines", "body"),
    [
        ("X-A : b\r\nContent-Length: 2", "hi"),
        ("X-A: b\r\nContent-Length  : 2", "hi"),
        ("X-A: b\r\nTransfer-Encoding : chunked", "2\r\nhi\r\n0\r\n\r\n"),
        ("Content-Length: 2\r\nX-A: b\r\ncontent-length: 2", "hi"),
    ],
)
def test_an_origins_untidy_head_is_passed_on_tidy(egress, origin, lines, body):
    reply = f"HTTP/1.1 200 OK\r\n{lines}\r\n\r\n{body}".encode()
    origin.routes["/untidy"] = lambda exchange: exchange.send(reply)
    with egress.inside() as inside:
        client = inside.https()
        reply = client.get("/untidy")
        assert (reply.status, reply.headers["X-A"], reply.text) == (200, "b", "hi")
        assert len(reply.headers) == 2
        assert client.get().text == "hello"
    assert origin.connections == 1


@pytest.mark.parametrize(
    "lines",
    [
        "Content-Length: 5\r\nContent-Length : 1",
        "Content-Length: 5\r\nContent-Length: 1\r\nContent-Length: 5",
        "Content-Length: 5\r\nContent-Length:",
        "Content-Length: 5\r\nTransfer-Encoding : chunked",
        "Content-Length: 5\r\nX A: b",
    ],
)
def test_tidying_lets_no_ambiguous_head_through(egress, origin, lines):
    reply = f"HTTP/1.1 200 OK\r\n{lines}\r\n\r\n0\r\n\r\n".encode()
    origin.routes["/"] = lambda exchange: exchange.send(reply)
    assert egress.statuses("https://a.test/") == [502]


def test_a_reply_that_was_cut_does_not_look_whole(egress, origin):
    def cut(exchange):
        exchange.begin(200, {"Transfer-Encoding": "chunked"})
        exchange.send(chunk(b"a part"))
        exchange.close_connection = True

    origin.routes["/cut"] = cut
    assert egress.sh("curl -sS https://a.test/cut").status in (18, 56)


def test_headers_have_a_limit(egress, origin):
    def headers(count):
        return {f"X-{number}": "x" * 4000 for number in range(count)}

    origin.serve("/large", headers=headers(64))
    with egress.inside() as inside:
        client = inside.https()
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            client.ask("/", *map(": ".join, headers(64).items()))
        assert client.rest().startswith(b"HTTP/1.1 431")
        assert origin.requests == []
        assert inside.https().get("/large").status == 502
        assert inside.https().get("/", *map(": ".join, headers(3).items())).status == 200


def test_connections_have_a_limit_and_idle_ones_hold_up_nobody(egress):
    with egress.inside() as inside:
        idle = [inside.connect() for _ in range(511)]
        assert inside.https().get().status == 200
        reply = inside.dial().reply()
        assert reply.status == 503 and "512" in reply.text
        assert inside.secure(idle[0]).get().status == 200
        for client in idle:
            client.socket.close()
        wait_until(lambda: inside.dial().get("http://a.test/").status == 403, "room")


def test_a_client_that_leaves_ends_the_origins_stream(egress, origin):
    ended = queue.Queue()

    def endless(exchange):
        exchange.begin(200, {"Transfer-Encoding": "chunked"})
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            exchange.rfile.read(1)
        ended.put(True)

    origin.routes["/events"] = endless
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/events")
        read_head(client.socket)
        client.socket.close()
        assert ended.get(timeout=TIMEOUT)


def test_a_refusal_in_place_of_a_100_ends_the_upload(nginx, user, certificates):
    nginx.put("page", "hello")
    user.write("upload", bytes(2 << 20))
    run = Egress(user, nginx, certificates).sh(
        f"{STATUS} --expect100-timeout {TIMEOUT} -T upload https://a.test/page"
    )
    assert run.check() == "405 "


def test_a_reader_that_waits_holds_up_nobody_and_loses_nothing(egress, origin):
    data = os.urandom(12 << 20)
    origin.serve("/large", data)
    with egress.inside() as inside:
        slow = inside.https()
        slow.ask("/large")
        with slow.response() as response:
            assert inside.https().get().body == b"hello"
            intact = response.read() == data
    assert intact


def test_websocket_needs_a_tunnel(egress, origin, certificates):
    frame = b"\x81\x82\0\0\0\0hi"

    def echo(exchange):
        exchange.begin(101, {"Connection": "Upgrade", "Upgrade": "websocket"})
        exchange.send(exchange.rfile.read(len(frame)))
        exchange.close_connection = True

    origin.routes["/socket"] = echo
    egress.grant(tunnel="c.test")
    with egress.inside() as inside:
        reply = inside.https().get("/socket", *WEBSOCKET)
        assert reply.status >= 400 and "WebSocket" in reply.text and "tunnel" in reply.text
        assert origin.requests == []

        client = inside.https("c.test", authority=certificates.authority)
        client.ask("/socket", *WEBSOCKET, host="c.test")
        assert read_head(client.socket).startswith(b"HTTP/1.1 101")
        client.send(frame)
        assert client.socket.recv(100) == frame
    assert "tunnel" in inside.run.messages


def test_grpc_needs_a_tunnel(egress, origin, certificates):
    origin.tls.set_alpn_protocols(["h2"])
    egress.grant(tunnel="c.test")
    with egress.inside() as inside:
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            client = inside.https(protocols=["h2"])
            client.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            client.rest()
        assert origin.connections == 0
        client = inside.https("c.test", authority=certificates.authority, protocols=["h2"])
        assert client.socket.selected_alpn_protocol() == "h2"
    assert "gRPC" in inside.run.messages and "tunnel" in inside.run.messages
