"""Unmodified clients, with no set-up, against a real nginx; and `fetch`, inside and outside."""

import os
import shlex

import pytest

from support.origin import TIMEOUT
from support.origin_client import CURL, Egress
from support.origin_nginx import find, git

pytest_plugins = ["support.origin_fixtures"]

PAGE = "a page that is long enough to be compressed\n" * 2000
SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt"
GIT = "git -c user.name=Test -c user.email=test@a.test"

CLIENTS = {
    "curl": f"{CURL} --fail --compressed URL",
    "wget": f"wget -q --tries 1 --timeout {TIMEOUT} -O - URL",
    "urllib": """python3 -c 'from urllib.request import urlopen
print(urlopen("URL").read().decode(), end="")'""",
    "requests": """python3 -c 'import requests
reply = requests.get("URL"); reply.raise_for_status(); print(reply.text, end="")'""",
    "node": """node -e 'fetch("URL").then(async reply => {
process.exitCode = reply.ok ? 0 : 1; process.stdout.write(await reply.text()) })'""",
    "fetch": "fetch URL",
}


def need(name):
    if not find(name):
        pytest.skip(f"needs {name} in /usr/bin")


@pytest.fixture
def web(request, user, nginx, certificates):
    nginx.put("page", PAGE)
    return Egress(user, nginx, certificates, rung=getattr(request, "param", 2))


RUNG_3 = pytest.param(3, marks=pytest.mark.not_sanitized("the proxy does the same at rung 2"))
on_gvisor_too = pytest.mark.parametrize("web", [2, RUNG_3], indirect=True, ids="rung-{}".format)


@on_gvisor_too
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_an_allowed_page_and_no_other(web, client):
    if client == "node":
        need("node")
    web.grant(allow="a.test/page")
    run = web.sh(CLIENTS[client].replace("URL", "https://a.test/page"))
    assert run.check() == PAGE
    assert run.messages == ""
    assert run.result["egress"]["requests"] == 1

    web.grant(allow="a.test/other")
    run = web.sh(CLIENTS[client].replace("URL", "https://a.test/page"))
    assert run.status != 0 and PAGE not in run.stdout
    assert [denial["host"] for denial in run.result["egress"]["denied"]] == ["a.test"]


@on_gvisor_too
def test_git_clones_and_pushes_two_mebibytes(web, nginx):
    path, directory = nginx.repository()
    web.caller.write("noise", os.urandom(2 << 20))
    run = web.sh(
        f"git clone -q https://a.test/{path} one && cd one && cp ../noise . && git add noise"
        f" && {GIT} commit -qm second && git push -q && git rev-parse HEAD"
        f" && git clone -q https://a.test/{path} ../two && cmp ../noise ../two/noise"
    )
    assert run.check().strip() == git("-C", directory, "rev-parse", "main")
    assert run.result["egress"]["bytes"] > 4 << 20


def test_git_cannot_push_where_only_get_is_allowed(web, nginx):
    path, directory = nginx.repository()
    first = git("-C", directory, "rev-parse", "main")
    web.grant(methods="GET")
    run = web.sh(
        f"git init -q && {GIT} commit -q --allow-empty -m other"
        f" && git push -q --force https://a.test/{path} HEAD:main"
    )
    assert run.status != 0
    assert [denial["kind"] for denial in run.result["egress"]["denied"]] == ["method"]
    assert git("-C", directory, "rev-parse", "main") == first


def test_pip_installs_even_where_its_settings_name_other_roots(web, nginx):
    nginx.publish_wheel("greeting", "print('from the index')")
    web.caller.write(".config/pip/pip.conf", f"[global]\ncert = {SYSTEM_ROOTS}\n")
    run = web.sh(
        f"python3 -m pip install -q --disable-pip-version-check --retries 0 --timeout {TIMEOUT}"
        " --index-url https://a.test/simple/ --target . greeting && python3 -m greeting"
    )
    assert run.check() == "from the index\n"


def test_npm_installs_even_where_its_settings_name_other_roots(web, nginx):
    need("npm")
    nginx.publish_npm("greeting", "console.log('from the registry')")
    web.caller.write("package.json", "{}")
    web.caller.write(".npmrc", f"cafile={SYSTEM_ROOTS}\n")
    run = web.sh(
        "npm install --no-audit --no-fund --no-update-notifier --fetch-retries 0"
        " --registry https://a.test/npm/ greeting >&2 && node node_modules/greeting"
    )
    assert run.check() == "from the registry\n"
    assert run.result["egress"]["denied"] == []


def test_a_client_that_ignores_proxy_variables_finds_only_listed_hosts(egress, origin):
    assert egress.sh(f"{CURL} --noproxy '*' https://a.test/").check() == "hello"
    hosts = egress.sh("cat /etc/hosts").check().split()
    assert "a.test" in hosts and "b.test" not in hosts


def test_a_server_inside_is_reached_directly(egress):
    script = """
import http.server, os, subprocess, threading
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for dropped in ("NO_PROXY", "no_proxy"):
    env = {name: value for name, value in os.environ.items() if name != dropped}
    for host in ("localhost", "127.0.0.1"):
        subprocess.run(["curl", "-sS", f"http://{host}:{server.server_port}/file"], env=env)
"""
    egress.caller.write("file", "near\n")
    run = egress.sh(f"python3 -c {shlex.quote(script)}")
    assert run.check() == "near\n" * 4
    assert run.result["egress"] == {"requests": 0, "bytes": 0, "denied": []}


@pytest.fixture(params=["inside", "outside"])
def fetch(request, egress):
    if request.param == "inside":
        return lambda url, *options: egress.sh(f"fetch {url}", *options)
    return lambda url, *options: egress.fetch(*options, url)


def test_fetch_gives_the_bytes_through_the_proxy(egress, origin, fetch):
    data = os.urandom(300_000)
    origin.routes["/data?x=1"] = lambda exchange: exchange.stream([data[:7], data[7:]])
    run = fetch("https://a.test/data?x=1")
    assert (run.status, run.stdout_bytes, run.messages) == (0, data, "")
    assert [(line["verdict"], line["status"]) for line in egress.audit()] == [("allowed", 200)]


def test_fetch_follows_redirects_and_each_is_counted(egress, origin, fetch):
    egress.grant(allow="a.test, c.test")
    origin.redirect("/one/start", "next")
    origin.redirect("/one/next", "/two", 301)
    origin.redirect("/two", "https://c.test/end", 307)
    assert fetch("https://a.test/one/start").check() == "hello"
    assert [line["host"] + line["path"] for line in egress.audit()] == [
        "a.test/one/start",
        "a.test/one/next",
        "a.test/two",
        "c.test/end",
    ]


@pytest.mark.parametrize(
    ("location", "named"),
    [("https://b.test/docs/", "b.test"), ("/admin", "/docs"), ("http://a.test/docs/", "https")],
)
def test_fetch_checks_a_redirect_again(egress, origin, fetch, location, named):
    egress.grant(allow="a.test/docs/")
    origin.redirect("/docs/away", location)
    run = fetch("https://a.test/docs/away")
    assert run.status != 0 and named in run.messages.lower()
    assert origin.targets == ["/docs/away"]


def test_fetch_gives_up_on_a_loop(origin, fetch):
    origin.redirect("/loop", "/loop")
    run = fetch("https://a.test/loop")
    assert run.status != 0 and "redirect" in run.messages
    assert 1 < len(origin.requests) < 60


def test_fetch_fails_on_an_error_or_a_cut_reply(origin, fetch):
    def cut(exchange):
        exchange.begin(200, {"Content-Length": 100})
        exchange.send(b"a part")
        exchange.close_connection = True

    origin.routes["/cut"] = cut
    origin.serve("/missing", b"no such page", 404)
    run = fetch("https://a.test/missing")
    assert run.status != 0 and "404" in run.messages
    assert fetch("https://a.test/cut").status != 0


def test_fetch_spends_the_sessions_budget(egress, origin, fetch):
    egress.grant(requests=1)
    assert fetch("https://a.test/", "--session", "s").check() == "hello"
    assert fetch("https://a.test/", "--session", "s").status != 0
    assert len(origin.requests) == 1


def test_fetch_outside_needs_a_grant(egress, origin):
    egress.grant(row="walled")
    run = egress.fetch("https://a.test/")
    assert run.status != 0 and run.messages.startswith("osabox: ")
    assert origin.connections == 0


ROOT_VARIABLES = [
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
]


def environment(egress, *entries):
    listed = ",\n  ".join(["LANG=C", *entries])
    egress.grant(f"[level own]\nrung = 1\nenv = {listed}\n", row="own + out")
    return dict(line.split("=", 1) for line in egress.sh("env").check().splitlines())


def test_more_clients_are_told_of_the_proxy_and_its_roots(egress):
    found = environment(egress)
    assert {found[name] for name in ROOT_VARIABLES} == {found["SSL_CERT_FILE"]}
    assert found["NODE_USE_ENV_PROXY"] == "1" and "proxyHost" in found["JAVA_TOOL_OPTIONS"]


def test_what_a_level_sets_for_those_clients_is_kept(egress):
    own = dict.fromkeys([*ROOT_VARIABLES, "NODE_USE_ENV_PROXY"], "own") | {"JAVA_TOOL_OPTIONS": ""}
    found = environment(egress, *(f"{name}={value}" for name, value in own.items()))
    assert {name: found[name] for name in own} == own
    found = environment(egress, "JAVA_TOOL_OPTIONS=-Dhttps.proxyPort=1")
    assert found["JAVA_TOOL_OPTIONS"].endswith(" -Dhttps.proxyPort=1")
