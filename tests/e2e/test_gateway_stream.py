"""Output that comes while a run goes on, and a gateway that is slow to read it."""

import os

import pytest

from support import wait_until
from support.gateway import data_of, on_both, wait_until_ended

pytest_plugins = ["support.gateway"]

MEBIBYTE = 1 << 20


@on_both
def test_streams_are_whole_in_order_and_before_the_result(server, client):
    data = {name: os.urandom(2 * MEBIBYTE) for name in "ab"}
    ids = {}
    for name, content in data.items():
        server.caller.write(name, content)
        ids[name] = client.start(f"cat {name}; echo {name} >&2", stream=True)
    for name, id in ids.items():
        result = client.result(id)
        assert not result.get("stdout") and not result.get("stderr") and not result["truncated"]
        assert client.streamed(id) == data[name]
        assert client.streamed(id, "stderr") == f"{name}\n".encode()


def test_a_character_that_is_split_between_writes_stays_text(client):
    script = r"printf 'a\360\237'; until [ -e released ]; do sleep 0.02; done; printf '\230\200b'"
    id = client.start(script, stream=True)
    assert client.expect("output", id)["params"] == {"id": id, "stream": "stdout", "data": "a"}
    client.release(id)
    assert "".join(piece["data"] for piece in client.notifications("output", id)) == "😀b"


def test_long_text_stays_text(server, client):
    text = "aż€😀" * 50_000
    server.caller.write("text", text)
    id = client.start("cat text", stream=True)
    client.result(id)
    assert "".join(piece["data"] for piece in client.notifications("output", id)) == text


def test_half_a_character_at_the_end_is_not_lost(client):
    id = client.start(r"printf 'a\360\237'", stream=True)
    client.result(id)
    assert client.streamed(id) == b"a\xf0\x9f"


def test_max_output_caps_a_stream(client):
    id = client.start("yes | head -c 500000; echo err >&2", stream=True, max_output=100_000)
    assert client.result(id)["truncated"]
    assert (client.streamed(id), client.streamed(id, "stderr")) == (b"y\n" * 50_000, b"err\n")


def test_osaboxs_messages_are_streamed_too(client):
    id = client.start("sleep 30", stream=True, timeout_ms=100)
    assert client.result(id)["outcome"] == "timeout"
    assert b"timeout" in client.streamed(id, "stderr")


@on_both
@pytest.mark.not_sanitized("ASan keeps freed memory")
def test_a_gateway_that_does_not_read_holds_up_its_own_command_alone(server, client):
    size = 32 * MEBIBYTE
    id = client.start(f"yes abcdefg | head -c {size}; touch done", stream=True)
    wait_until(lambda: server.named("head"), "the run to start")
    assert server.connect().run("sleep 0.5; echo other")["stdout"] == "other\n"
    assert server.memory() < size / 2 and not (client.workdir / "done").exists()
    received = 0
    while "method" in (message := client.read()):
        received += len(data_of(message["params"], "data"))
    assert (received, message["id"], message["result"]["exit_code"]) == (size, id, 0)


@on_both
def test_a_timeout_strikes_while_the_gateway_does_not_read(server, client):
    id = client.start("yes", stream=True, timeout_ms=500)
    (line,) = wait_until(server.audit, "the run's audit line")
    assert line["outcome"] == "timeout" and not server.named("yes")
    assert client.result(id)["outcome"] == "timeout"


def test_a_cancel_strikes_while_the_gateway_does_not_read(server, client):
    id = client.start("yes", stream=True)
    pids = wait_until(lambda: server.named("yes"), "the run to start")
    server.connect().run("sleep 0.3")
    client.send(method="cancel", params={"id": id})
    wait_until_ended(pids)
    assert client.result(id)["outcome"] == "cancelled"


def test_replies_that_are_never_read_do_not_pile_up(server, client):
    line = client.line(id="x" * 200, method="nothing")
    before = server.memory()
    client.socket.settimeout(0.5)
    try:
        for _ in range(200):
            client.write(line * 1000)
    except TimeoutError:
        pass
    assert server.memory() - before < 22 * MEBIBYTE
    assert server.connect().run("echo other")["stdout"] == "other\n"
