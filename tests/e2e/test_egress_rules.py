"""What may go out, how a refusal is told and logged, and how long the proxy lives."""

import contextlib
import re
import ssl
import subprocess

import pytest

from support import program, wait_until
from support.origin import Origin, read_head
from support.origin_client import AGENT, CURL, STATUS
from support.processes import has_ended

pytest_plugins = ["support.origin_fixtures"]


def denials(run):
    return [(denial["host"], denial["kind"]) for denial in run.result["egress"]["denied"]]


def attempt(inside, authority, name=None, host=None):
    """The status of a request, at whichever step it is answered; None if TLS is refused."""
    client = inside.dial()
    client.send(f"CONNECT {authority} HTTP/1.1\r\n\r\n")
    status = int(read_head(client.socket).split()[1])
    if status != 200:
        return status
    try:
        client = inside.secure(client, name)
    except (ssl.SSLError, ConnectionError):
        return None
    return client.get(host=host or authority).status


@pytest.mark.also_via_helper
def test_a_listed_host_is_reached_and_another_is_refused(caller, egress, origin):
    run = egress.sh(f"{CURL} -w ' %{{http_code}}' https://b.test/")
    assert run.stdout.endswith(" 403")
    for told in (run.stdout, run.messages, run.result["egress"]["denied"][0]["reason"]):
        assert all(word in told for word in ("b.test", "a.test", "human")), run
    assert run.messages.startswith("osabox: ")
    assert denials(run) == [("b.test", "host")]
    assert origin.connections == 0

    run = egress.sh(f"{CURL} https://a.test/")
    assert (run.check(), run.messages) == ("hello", "")
    assert run.result["egress"]["denied"] == []
    assert egress.fetch("https://a.test/").check() == "hello"


def test_a_stderr_that_nobody_reads_holds_up_neither_the_watch_nor_the_result(egress):
    caller = egress.caller
    hog = "import time; held = b'x' * (128 << 20); time.sleep(10)"
    script = f'timeout 0.2 yes >&2; {STATUS} https://b.test/; python3 -c "{hog}"'
    process = caller.start(*AGENT, "--memory", "64M", "-c", script)
    assert wait_until(caller.read_result, "the result", seconds=30)["outcome"] == "memory"
    assert '"outcome":"memory"' in egress.audit_text
    assert "b.test is not" in caller.finish(process).stderr


def test_a_file_as_stderr_is_told_of_a_denial_at_once(egress):
    log = egress.caller.write("log", "")
    script = f"{STATUS} https://b.test/; until grep -q b.test log; do sleep 0.02; done"
    with log.open("a") as stderr:
        egress.caller.run(*AGENT, "-c", script, stderr=stderr).check()
    assert log.read_text().count("b.test is not") == 1


def test_plain_http_is_refused(egress, origin):
    run = egress.sh(f"{CURL} -w ' %{{http_code}}' http://a.test/")
    assert run.stdout.endswith(" 403") and "HTTPS" in run.stdout and "HTTPS" in run.messages
    assert len(denials(run)) == 1
    assert origin.connections == 0


def test_an_empty_allowlist_allows_nothing(egress, origin):
    egress.grant(allow="")
    assert egress.statuses("https://a.test/") in ([0], [403])
    assert origin.connections == 0


def test_the_proxy_is_the_only_way_to_the_origin(egress, origin):
    direct = f"{CURL} -k --noproxy '*' https://127.0.0.1:{origin.port}/"
    assert egress.sh(direct).status == 7
    assert origin.connections == 0
    assert egress.caller.call("sh", "-c", direct).check() == "hello"


def test_each_way_in_has_the_same_rules(egress, origin):
    egress.grant(allow="a.test/docs/")
    with egress.inside() as inside:
        for client in (inside.connect(), inside.connect(way="socket"), inside.dial("a.test")):
            client = inside.secure(client)
            assert [client.get(path).status for path in ("/docs/", "/admin")] == [200, 403]
        client = inside.secure(inside.dial("a.test"), "b.test")
        assert client.get("/docs/", host="b.test").status == 403
    assert origin.targets == ["/docs/"] * 3


def test_spellings_of_a_listed_host(egress):
    with egress.inside() as inside:
        assert attempt(inside, "A.Test.:443", "a.test") == 200
        assert attempt(inside, "a.test:443", name=None, host="A.TEST") == 200
        client = inside.dial()
        client.send("CONNECT a.test:443 HTTP/1.0\r\n\r\n")
        assert read_head(client.socket).split()[1] == b"200"
        assert inside.secure(client).get().body == b"hello"
    assert {line["host"] for line in egress.audit()} == {"a.test"}


def test_lookalikes_of_a_listed_host(egress, origin):
    authorities = [
        *["xa.test:443", "a.test.b.test:443", "a.test@b.test:443", "b.test@a.test:443"],
        *["a.test\0.b.test:443", "a.test .b.test:443", "a.test:0", "a.test:65979", "a.test:8443"],
        f"127.0.0.1:{origin.port}",
    ]
    with egress.inside() as inside:
        for authority in authorities:
            assert attempt(inside, authority) in (400, 403), authority
        assert origin.connections == 0
        assert attempt(inside, "a.test:443") == 200
    assert [line["verdict"] for line in egress.audit()].count("denied") == len(authorities)


@pytest.mark.parametrize(
    ("allow", "expected"),
    [
        ("*.a.test", {"x.y.a.test": 200, "a.test": 403, "xa.test": 403}),
        ("a.test:8443", {"a.test:8443": 200, "a.test": 403}),
    ],
)
def test_wildcards_and_ports(egress, allow, expected):
    egress.grant(allow=allow)
    assert egress.statuses(*(f"https://{host}/" for host in expected)) == [*expected.values()]


def test_connect_sni_and_host_must_agree(egress, origin):
    egress.grant(allow="a.test, c.test")
    with egress.inside() as inside:
        for other in ("b.test", "c.test"):
            assert attempt(inside, "a.test:443", "a.test", other) in (400, 403, 421)
            assert attempt(inside, "a.test:443", other, "a.test") in (None, 400, 403, 421)
            assert attempt(inside, "a.test:443", other, other) in (None, 400, 403, 421)
            assert inside.https().get(f"https://{other}/").status in (400, 403, 421)
        assert origin.requests == []
        client = inside.https()
        assert client.get().status == 200
        assert client.get(host="c.test").status in (400, 403, 421)
    assert len(origin.requests) == 1


def test_a_path_is_matched_as_the_origin_will_read_it(egress, origin):
    egress.grant(allow="a.test/docs/")
    refused = [
        *["/", "/admin", "/docsx", "/Docs/", "/admin?/docs/", "/docs/../admin", "/docs/.."],
        *["/docs/%2e%2e/admin", "/docs/.%2E/admin", "/docs/..%2fadmin", "/docs/..\\admin"],
        "/docs/..;/admin",
    ]
    passed = ["/docs/", "/docs/a%20b/%7Ec%7e", "/docs/a..b", "/docs/x?next=../../admin&y=%2e"]
    with egress.inside() as inside:
        for path in refused:
            assert inside.https().get(path).status in (400, 403), path
        for path in passed:
            assert inside.https().get(path).status == 200, path
    assert origin.targets == passed
    assert ("a.test", "path") in denials(inside.run)


def test_one_grant_must_permit_a_request_whole(egress, origin):
    second = egress.section("upload", allow="c.test", methods="POST")
    egress.grant(second, row="walled + out + upload", methods="GET, HEAD")
    requests = [f"{how} https://{host}/" for host in ("a.test", "c.test") for how in ("", "-d x")]
    assert egress.statuses(*requests, "-I https://a.test/") == [200, 403, 403, 200, 200]
    assert [request.method for request in origin.requests] == ["GET", "POST", "HEAD"]


@pytest.mark.parametrize("key", ["allow", "tunnel"])
def test_a_name_that_resolves_to_loopback_needs_a_pin(egress, origin, key):
    listed = {"allow": None, key: f"localhost:{origin.port}"}
    request = f"{STATUS} -k --noproxy '' https://localhost:{origin.port}/"
    egress.grant(**listed)
    run = egress.sh(request)
    assert "loopback" in run.messages and len(denials(run)) == 1
    assert origin.connections == 0

    egress.grant(**listed, resolve=f"localhost=127.0.0.1:{origin.port}")
    assert egress.sh(request).check() == "200 "


def test_a_redirect_off_the_list_is_denied_by_name(egress, origin):
    origin.redirect("/away", "https://b.test/there")
    run = egress.sh(f"{CURL} -L https://a.test/away")
    assert "b.test" in run.stdout and "b.test" in run.messages
    assert denials(run) == [("b.test", "host")]
    assert origin.targets == ["/away"]


def test_approval_with_nobody_to_ask_is_a_refusal(egress, origin):
    egress.grant(approve="yes")
    run = egress.sh(f"{STATUS} https://a.test/")
    assert run.stdout == "403 " and "approv" in run.messages
    assert origin.connections == 0
    egress.grant(approve="no")
    assert egress.statuses("https://a.test/") == [200]


def test_an_origin_is_verified_against_the_grants_authority(egress, origin):
    egress.grant(ca_file=None)
    assert egress.statuses("https://a.test/") == [502]
    assert origin.connections == 1 and origin.requests == []


def test_an_origin_that_speaks_only_tls_1_3(egress, origin, certificates):
    origin.tls.minimum_version = ssl.TLSVersion.TLSv1_3
    told = egress.sh(f"{CURL} -w ' %{{http_code}}' https://a.test/").stdout
    mbedtls_2_28 = b"libmbedtls.so.14" in subprocess.check_output(["ldd", program("osabox-proxy")])
    if mbedtls_2_28:
        assert told.endswith(" 502") and "1.3" in told and "tunnel" in told
    else:
        assert told == "hello 200"
    egress.grant(allow=None, tunnel="a.test")
    authority = egress.caller.write("origins.pem", certificates.authority.read_text())
    assert egress.statuses(f"--cacert {authority} https://a.test/") == [200]


def test_an_origin_that_hangs_up_is_a_502(egress, origin):
    origin.routes["/mute"] = lambda exchange: setattr(exchange, "close_connection", True)
    assert egress.statuses("https://a.test/mute", "https://a.test/") == [502, 200]


def test_each_host_goes_to_its_own_pin(egress, origin, certificates):
    with contextlib.closing(Origin(certificates)) as other:
        pins = f"a.test=127.0.0.1:{origin.port}, c.test=127.0.0.1:{other.port}"
        egress.grant(allow="a.test, c.test", resolve=pins)
        assert egress.statuses("https://a.test/a https://c.test/c -o /dev/null") == [200, 200]
        assert (origin.targets, other.targets) == (["/a"], ["/c"])


def test_a_tunnel_is_unopened_and_its_sni_must_match(egress, origin, certificates):
    egress.grant(allow=None, tunnel="a.test", methods="GET")
    trust = {"authority": certificates.authority}
    with egress.inside() as inside:
        for name in ("b.test", None):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                inside.secure(inside.connect(), name, **trust)
        assert origin.connections == 0
        assert inside.https(**trust).get(method="DELETE").body == b"hello"
        assert inside.secure(inside.dial("a.test"), **trust).get().body == b"hello"
    assert sorted(line["verdict"] for line in egress.audit()) == ["allowed"] * 2 + ["denied"] * 2


@pytest.mark.parametrize("key", ["allow", "tunnel"])
def test_an_upstream_carries_what_is_allowed(egress, origin, upstream, key):
    setting = f"[proxy]\nupstream = http://127.0.0.1:{upstream.port}\n"
    egress.grant(setting, **{"allow": None, key: "a.test"})
    assert egress.statuses("-k https://a.test/private", "https://b.test/") == [200, 403]
    [head] = upstream.heads
    assert head.split()[:2] in (["CONNECT", "a.test:443"], ["CONNECT", f"127.0.0.1:{origin.port}"])
    assert upstream.relayed and b"/private" not in upstream.relayed

    upstream.status = 407
    run = egress.sh(f"{CURL} -k https://a.test/")
    assert "407" in run.stdout + run.messages
    assert origin.connections == 1


def test_every_request_is_an_audit_line(egress, origin):
    origin.serve("/made", bytes(3000), 201)
    egress.caller.write("upload", bytes(2000))
    run = egress.sh(
        f"{STATUS} -T upload https://a.test/made; {STATUS} https://b.test/off", "--session", "s1"
    )
    allowed, denied = egress.audit()
    fields = ("session", "agent", "method", "host", "path", "status", "verdict")
    assert [[line[field] for field in fields] for line in (allowed, denied)] == [
        ["s1", "tester", "PUT", "a.test", "/made", 201, "allowed"],
        ["s1", "tester", "GET", "b.test", "/off", 403, "denied"],
    ]
    assert re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", allowed["time"])
    assert allowed["address"].startswith("127.0.0.1") and not denied.get("address")
    assert 5000 <= allowed["bytes"] < 6000
    assert allowed["secrets"] == [] and denied["reason"] == "host"
    assert run.result["egress"]["bytes"] == allowed["bytes"] + denied["bytes"]
    assert "b.test" in egress.caller.ctl("log").check()


def test_a_request_that_is_open_when_the_run_ends_is_logged(egress, origin):
    origin.routes["/slow"] = lambda exchange: exchange.rfile.read(1)
    with egress.inside() as inside:
        inside.https().ask("/slow")
        wait_until(lambda: origin.requests, "the request")
    assert [line["path"] for line in egress.audit()] == ["/slow"]
    assert inside.run.result["egress"]["requests"] == 1


def test_a_requests_text_stays_text(egress):
    egress.grant(allow="a.test/docs/")
    with egress.inside() as inside:
        assert inside.https().get('/","verdict":"allowed').status in (400, 403)
        client = inside.https()
        client.send(b"GET /\xff\x1b[2J HTTP/1.1\r\nHost: a.test\r\n\r\n")
        assert client.reply().status in (400, 403)
        assert attempt(inside, "\x1b[2J.test:443") in (400, 403)
    assert [line["verdict"] for line in egress.audit()] == ["denied"] * 3
    assert "\x1b" not in inside.run.stderr + egress.audit_text


def test_the_proxy_starts_at_the_first_connection_and_ends_with_the_run(egress):
    with egress.inside() as inside:
        assert inside.proxies() == []
        assert inside.https().get().status == inside.https().get().status == 200
        [proxy] = inside.proxies()
        with open(f"/proc/{proxy}/status") as status:
            assert {"Seccomp:\t2\n", "NoNewPrivs:\t1\n"} <= set(status)
    assert has_ended(proxy)


@pytest.mark.also_via_helper
def test_the_proxy_does_not_outlive_a_killed_launcher(caller, egress, origin, orphans):
    origin.routes["/slow"] = lambda exchange: exchange.rfile.read(1)
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/slow")
        wait_until(lambda: origin.requests, "the request")
        [proxy] = inside.proxies()
        inside.process.kill()
        wait_until(lambda: has_ended(proxy), "the proxy to end")
        assert b"hello" not in client.rest()
    assert [line["path"] for line in egress.audit()] == ["/slow"]
