"""A session's budget of requests and bytes."""

import subprocess

import pytest

from support.caller import wait_until
from support.origin_client import AGENT, CURL, STATUS

pytest_plugins = ["support.origin_fixtures"]

URL = "https://a.test/"
SESSION = ("--session", "s")


def test_the_61st_request_is_refused_on_a_kept_connection(egress, origin):
    with egress.inside() as inside:
        client = inside.https()
        assert [client.get().status for _ in range(60)] == [200] * 60
        reply = client.get()
    assert reply.status == 429 and "60" in reply.text and "requests" in reply.text
    assert (len(origin.requests), origin.connections) == (60, 1)
    assert "60" in inside.run.messages
    assert inside.run.result["limits_hit"] == ["requests"]
    assert [denial["host"] for denial in inside.run.result["egress"]["denied"]] == ["a.test"]
    assert [line["verdict"] for line in egress.audit()] == ["allowed"] * 60 + ["denied"]


@pytest.mark.also_via_helper
def test_runs_of_a_session_share_a_budget(caller, egress):
    egress.grant(requests=3)
    assert egress.statuses(URL, URL, options=SESSION) == [200, 200]
    assert egress.statuses(URL, URL, options=SESSION) == [200, 429]
    assert egress.statuses(URL, options=["--session", "other"]) == [200]


def test_a_run_without_a_session_is_its_own(egress):
    egress.grant(requests=1)
    assert egress.statuses(URL, URL) == egress.statuses(URL, URL) == [200, 429]


def test_each_grant_has_its_own_budget_and_a_denial_costs_none(egress):
    egress.grant(egress.section("other", allow="c.test"), row="walled + out + other", requests=1)
    urls = ["https://b.test/", "https://c.test/", URL, URL, "https://c.test/"]
    assert egress.statuses(*urls, options=SESSION) == [403, 200, 200, 429, 200]


def test_a_flag_lowers_a_budget_and_cannot_raise_it(egress):
    egress.grant(requests=2)
    assert egress.statuses(URL, URL, options=["--requests", "1"]) == [200, 429]
    assert egress.sh("true", "--requests", "3").status == 125


def test_runs_at_once_get_exactly_the_budget(egress, origin):
    egress.grant(requests=25)
    script = f"echo; read go; {STATUS} '{URL}[1-15]'"
    caller = egress.caller
    argv = caller.launch(*AGENT, *SESSION, "-c", script)
    runs = [caller.spawn(*argv, stdin=subprocess.PIPE, bufsize=0) for _ in range(4)]
    for run in runs:
        run.stdout.read(1)
    for run in runs:
        run.stdin.write(b"\n")
    statuses = [word for run in runs for word in caller.finish(run).check().split()]
    assert sorted(statuses) == ["200"] * 25 + ["429"] * 35
    assert len(origin.requests) == 25
    assert len(egress.audit()) == 60


@pytest.mark.parametrize("limit", [{"requests": 2}, {"bytes": "100K"}], ids=["requests", "bytes"])
def test_a_killed_run_gets_nothing_back(egress, origin, limit):
    def unfinished(exchange):
        exchange.begin(200, {"Content-Length": 90_000})
        exchange.send(bytes(70_000))
        exchange.rfile.read(1)

    origin.routes["/unfinished"] = unfinished
    origin.serve("/more", bytes(50_000))
    egress.grant(**limit)
    with egress.inside(*SESSION) as inside:
        client = inside.https()
        client.ask("/unfinished")
        with client.response() as response:
            assert len(response.read(70_000)) == 70_000
            inside.process.kill()
    assert egress.statuses(f"{URL}more", URL, options=SESSION)[1] == 429
    assert egress.statuses(f"{URL}more", URL, options=["--session", "other"]) == [200, 200]


@pytest.mark.parametrize("key", ["allow", "tunnel"])
def test_a_download_is_cut_when_the_bytes_run_out(egress, origin, key):
    origin.routes["/large"] = lambda exchange: exchange.stream([bytes(1024)] * 200)
    listed = {"allow": None, key: "a.test"}
    egress.grant(**listed, bytes="100K")
    run = egress.sh(f"{CURL} -k {URL}large", *SESSION)
    assert run.status in (18, 56) and 60_000 < len(run.stdout) <= 100 << 10
    assert run.result["limits_hit"] == ["bytes"] and "100K" in run.messages
    assert run.result["egress"]["bytes"] <= 100 << 10
    assert egress.statuses(f"-k {URL}", options=SESSION) != [200]
    assert len(origin.requests) == 1

    egress.grant(**listed, bytes="300K")
    assert len(egress.sh(f"{CURL} -k {URL}large").check()) == 200 << 10


@pytest.mark.parametrize("key", ["allow", "tunnel"])
def test_a_slow_reader_gets_what_was_paid_for_before_the_reset(egress, origin, key):
    """It reads only after the cut. Its socket cannot hold all that has been sent by then."""

    def until_close(exchange):
        exchange.begin(200, {"Connection": "close"})
        exchange.send(bytes(800 << 10))

    origin.routes["/large"] = until_close
    egress.grant(**{"allow": None, key: "a.test"}, bytes="400K")
    with egress.inside() as inside:
        client = inside.https(authority=egress.certificates.authority if key == "tunnel" else None)
        client.send("GET /large HTTP/1.0\r\nHost: a.test\r\n\r\n")
        wait_until(egress.audit, "the cut")
        received = client.rest()
    assert 380 << 10 < len(received) <= 400 << 10


def test_an_upload_is_cut_and_both_directions_count(egress, origin):
    egress.grant(bytes="100K")
    origin.serve("/down", bytes(60_000))
    egress.caller.write("up", bytes(60_000))
    assert egress.statuses(f"-T up {URL}") == [200]
    down, up = egress.statuses(f"{URL}down", f"-T up {URL}")
    assert down == 200 and up != 200
    assert sum(len(request.body) for request in origin.requests[1:]) <= (100 << 10) - 60_000


def test_headers_count_as_bytes(egress, origin):
    egress.grant(bytes="10K")
    request = f"-H 'X-Data: {'x' * 4000}' {URL}"
    assert egress.statuses(request, request, request) == [200, 200, 429]
    assert len(origin.requests) == 2


def test_the_default_is_twenty_mebibytes(egress, origin):
    origin.serve("/large", bytes(21 << 20))
    run = egress.sh(f"{CURL} {URL}large | wc -c")
    assert 19 << 20 < int(run.stdout) <= 20 << 20
    assert "20M" in run.messages


def test_a_tunnel_counts_as_a_request(egress, origin):
    egress.grant(allow=None, tunnel="a.test", requests=1)
    first, second = egress.statuses(f"-k {URL}", f"-k {URL}")
    assert first == 200 and second != 200
    assert origin.connections == 1


def test_a_budget_that_refills_says_when(egress):
    egress.grant(requests="2/h")
    assert egress.statuses(URL, options=SESSION) == [200]
    with egress.inside(*SESSION) as inside:
        client = inside.https()
        assert client.get().status == 200
        reply = client.get()
    assert reply.status == 429 and "2 requests in 1h. Retry in " in reply.text
    assert 3500 < int(reply.headers["Retry-After"]) <= 3600
    assert reply.headers["X-Should-Retry"] == "false"


@pytest.mark.parametrize("limit", [{"requests": "1/s"}, {"bytes": "1K/s"}], ids=str)
def test_a_client_that_waits_as_told_gets_through(egress, origin, limit):
    egress.grant(**limit)
    request = f"{CURL} --fail --retry 1 -H 'X-Data: {'x' * 600}' {URL}"
    assert egress.sh(f"{request} && {request}").check() == "hello" * 2


def test_an_agents_flag_cannot_make_a_budget_refill_sooner(egress):
    for granted, asked, status in [
        ("5/h", "5/m", 125),
        ("5", "1/d", 125),
        ("5/h", "6/d", 125),
        ("5/h", "5/d", 0),
        ("5/h", "5", 0),
    ]:
        egress.grant(requests=granted)
        assert egress.sh("true", "--requests", asked).status == status, (granted, asked)
