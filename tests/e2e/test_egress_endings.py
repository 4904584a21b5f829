"""However a connection ends, a peer gets what was paid for, and can tell a cut from an end."""

import contextlib
import functools
import select
import socket
import ssl
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_until
from support.origin import TIMEOUT, Exchange
from support.processes import state_of

pytest_plugins = ["support.origin_fixtures"]

MEBIBYTE = 1 << 20
MORE_THAN_BUFFERS = 32 * MEBIBYTE


def client_hello():
    written = ssl.MemoryBIO()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with pytest.raises(ssl.SSLWantReadError):
        tls.wrap_bio(ssl.MemoryBIO(), written, server_hostname="a.test").do_handshake()
    return written.read()


HELLO = client_hello()


@contextlib.contextmanager
def tunnel(egress, budget="1G"):
    """Its ends, as bare sockets, and fill() for them. The origin's end outlasts the run."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        pin = f"a.test=127.0.0.1:{listener.getsockname()[1]}"
        egress.grant(allow=None, tunnel="a.test", resolve=pin, bytes=budget)
        listener.settimeout(TIMEOUT)
        with egress.inside() as inside:
            client = inside.connect().socket
            client.sendall(HELLO)
            far = listener.accept()[0]
            assert far.recv(len(HELLO), socket.MSG_WAITALL) == HELLO
            far.settimeout(TIMEOUT)
            yield client, far, functools.partial(fill_up, inside)


def fill_up(inside, end):
    """Sends until the proxy sleeps and still takes nothing more. Returns how much that was."""
    [proxy], sent = inside.proxies(), 0
    while True:
        wait_until(lambda: state_of(proxy) == "S", "the proxy to rest")
        if not select.select([], [end], [], 0.1)[1] and state_of(proxy) == "S":
            return sent
        while select.select([], [end], [], 0)[1]:
            sent += end.send(bytes(1 << 14))


def spoil(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def read_rest(end, pause=lambda: None):
    """Returns how much came, and how it ended."""
    count = 0
    with end:
        try:
            while data := end.recv(1 << 16):
                count += len(data)
                pause()
        except ConnectionResetError:
            return count, "reset"
    return count, "end"


def charged(egress):
    [line] = egress.audit()
    return line["bytes"] - len(HELLO)


def test_each_way_of_a_tunnel_ends_by_itself(egress):
    with tunnel(egress) as (client, far, _):
        client.sendall(b"question")
        client.shutdown(socket.SHUT_WR)
        assert far.makefile("rb").read() == b"question"
        with far:
            far.sendall(b"answer")
        assert read_rest(client) == (6, "end")
    assert (charged(egress), egress.audit()[0]["reason"]) == (14, None)


@pytest.mark.parametrize("said", [b"", b"x"], ids=["silent", "speaking"])
def test_an_origins_reset_reaches_the_client(egress, said):
    """The proxy learns of it from a read or, if the client speaks, from a write."""
    with tunnel(egress) as (client, far, fill):
        fill(far)
        with far:
            spoil(far)
        client.sendall(said)
        received, ending = read_rest(client)
    assert ending == "reset" and 0 <= charged(egress) - received <= len(said)


@pytest.mark.not_sanitized("it mostly waits")
def test_a_steady_reader_is_given_the_time_that_it_takes(egress):
    with tunnel(egress, "1M") as (client, far, _), far:
        far.sendall(bytes(MEBIBYTE))
        wait_until(egress.audit, "the cut")
        pauses = iter([1.5] * 8)  # longer, in all, than the proxy waits for one that reads nothing
        assert read_rest(client, lambda: time.sleep(next(pauses, 0))) == (charged(egress), "reset")


def test_a_cut_one_way_loses_nothing_of_the_other(egress):
    with tunnel(egress, "32M") as (client, far, fill), ThreadPoolExecutor() as threads:
        fill(far)
        uploaded = threads.submit(read_rest, far)
        client.sendall(bytes(32 * MEBIBYTE))
        (down, ending), (up, far_ending) = read_rest(client), uploaded.result()
    assert (down + up, ending, far_ending) == (charged(egress), "reset", "reset")


@pytest.mark.not_sanitized("it mostly waits")
def test_a_cut_does_not_wait_long_for_an_origin_that_only_writes(egress):
    with tunnel(egress, "32M") as (client, far, fill), far, ThreadPoolExecutor() as threads:
        fill(client)
        for end in (client, far):
            end.settimeout(3 * TIMEOUT)
        threads.submit(far.sendall, bytes(64 * MEBIBYTE))
        assert read_rest(client)[1] == "reset"
    assert [line["reason"] for line in egress.audit()] == ["bytes"]


def test_a_client_that_writes_before_it_reads_outlasts_a_tunnels_origin(egress):
    with tunnel(egress) as (client, far, fill):
        fill(far), fill(client)
        with far:
            spoil(far)
        with contextlib.suppress(ConnectionError):
            client.sendall(bytes(MORE_THAN_BUFFERS))
        assert read_rest(client)[0] > 0


def test_a_client_that_writes_before_it_reads_outlasts_an_inspected_origin(egress, monkeypatch):
    def answer_early_and_give_up(exchange):
        exchange.begin(200, {"Content-Length": MORE_THAN_BUFFERS})
        fill_up(inside, exchange.connection)
        spoil(exchange.connection)
        raise ConnectionResetError

    monkeypatch.setattr(Exchange, "do_POST", answer_early_and_give_up)
    egress.grant(bytes="1G")
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/", f"Content-Length: {MORE_THAN_BUFFERS}", method="POST")
        client.send(bytes(MORE_THAN_BUFFERS))
        assert client.rest().startswith(b"HTTP/1.1 200")
    assert [line["reason"] for line in egress.audit()] == ["truncated"]


@pytest.mark.parametrize(("whole", "ending"), [(True, "end"), (False, "reset")])
def test_an_upload_that_the_runs_end_cuts_does_not_look_whole(egress, whole, ending):
    with tunnel(egress) as (client, far, fill):
        sent = client.send(b"little") if whole else fill(client)
    received, seen = read_rest(far)
    assert (received == sent, seen) == (whole, ending)
    assert egress.audit()[0]["reason"] == (None if whole else "ended")


def test_a_client_that_leaves_the_unix_socket_frees_the_origin(egress, origin):
    origin.routes["/silent"] = lambda exchange: exchange.rfile.read(1)
    with egress.inside() as inside:
        client = inside.dial("socket")
        client.ask("https://a.test/silent")
        wait_until(lambda: origin.requests, "the request")
        client.socket.close()
        assert [line["reason"] for line in wait_until(egress.audit, "the end")] == ["client"]
