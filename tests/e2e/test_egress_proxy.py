"""What keeps the proxy's log, its connections and its rulings from being worn down or sidestepped."""

import socket

import pytest

from support import wait_until

pytest_plugins = ["support.origin_fixtures"]


def test_denials_cannot_flush_the_log(egress, origin):
    with egress.inside() as inside:
        kept = inside.https()
        assert kept.get("/marker").status == 200
        client = inside.dial()
        for _ in range(1000):
            client.send(
                b"GET https://b.test/%s HTTP/1.1\r\nHost: b.test\r\n\r\n" % (b"\xff" * 9000)
            )
            assert client.reply().status == 403
        kept.ask("/late")
        assert kept.rest() == b""
    lines = egress.audit()
    assert (lines[0]["path"], lines[-1]["reason"]) == ("/marker", "denials")
    assert len(egress.audit_text) < 100_000
    assert len(origin.requests) == 1
    assert "now closed" in inside.run.stderr


@pytest.mark.parametrize("name", ["X-HTTP-Method-Override", "x_http_method", "X-Method-Override"])
def test_a_method_cannot_be_overridden_where_methods_are_listed(egress, name):
    request = f"-H '{name}: DELETE' https://a.test/"
    assert egress.statuses(request) == [200]
    egress.grant(methods="GET")
    assert egress.statuses(request, "https://a.test/") == [403, 200]


def test_headers_that_reroute_are_dropped(egress, origin):
    names = ["X-Original-URL", "X_Rewrite_URL", "X-Forwarded-Host", "Forwarded", "X-Kept"]
    with egress.inside() as inside:
        assert inside.https().get("/", *(f"{name}: /admin" for name in names)).status == 200
    assert [name for name in names if name in origin.requests[0].headers] == ["X-Kept"]


def test_a_client_that_leaves_within_its_hello_is_let_go(egress):
    with egress.inside() as inside:
        client = inside.connect("b.test:443")
        client.send(b"\x16")
        client.socket.shutdown(socket.SHUT_WR)
        assert client.rest() == b""
        wait_until(egress.audit, "the denial")
    assert [(line["host"], line["reason"]) for line in egress.audit()] == [("b.test", "host")]


def test_an_upstream_is_not_asked_for_an_address_that_is_not_public(egress, origin):
    address = f"127.0.0.1:{origin.port}"
    egress.grant(f"[proxy]\nupstream = http://{address}\n", allow=address)
    with egress.inside() as inside:
        assert inside.dial().get(f"https://{address}/", host=address).status == 403
    assert ([line["reason"] for line in egress.audit()], origin.connections) == (["address"], 0)


def test_connections_have_a_limit(egress):
    with egress.inside() as inside:
        held = [inside.dial() for _ in range(512)]
        assert inside.dial().reply().status == 503
        assert held[-1].get("https://a.test/").status == 200


def test_a_post_pattern_is_not_met_by_an_encoded_end_of_the_path(egress, origin):
    egress.grant(methods="GET", post="a.test/*/*/git-upload-pack")
    paths = ["app/x", "app/git-receive-pack%3F", "app/git-receive-pack%23"]
    requests = [f"-d x https://a.test/{path}/git-upload-pack" for path in paths]
    assert egress.statuses(*requests) == [200, 403, 403]
