"""The resolver inside, for clients that ignore the proxy variables, and hosts under `tcp`."""

import contextlib
import shlex
import socket

import pytest

from support.origin import Server, Upstream
from support.origin_client import AGENT, CURL
from support.session import Session

pytest_plugins = ["support.origin_fixtures"]

DIRECT = f"{CURL} --noproxy '*'"

# talk() is a client of Greeter, and serve() a server of the command's own.
PRELUDE = """
import socket
def talk(host, port, text=b"ping"):
    try:
        with socket.create_connection((host, port), 10) as peer:
            greeting = peer.recv(6, socket.MSG_WAITALL)
            peer.sendall(text)
            peer.shutdown(socket.SHUT_WR)
            return (greeting + peer.makefile("rb").read()).decode()
    except OSError as error:
        return type(error).__name__
def serve(address, port):
    return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else 2)
"""


def python(script):
    return f"python3 -IS -c {shlex.quote(PRELUDE + script)}"


def denied(run):
    return [(denial["host"], denial["kind"]) for denial in run.result["egress"]["denied"]]


class Greeter(Server):
    """Speaks first, as sshd does, and answers in capitals once the client has finished."""

    def __init__(self):
        super().__init__(None)

    def finish_request(self, request, address):
        request.sendall(b"hello ")
        request.sendall(request.makefile("rb").read().upper())


@pytest.fixture
def greeter():
    with contextlib.closing(Greeter()) as made:
        yield made


def grant_tcp(egress, greeter, more="", **keys):
    pins = f"*.a.test=127.0.0.1:{egress.origin.port}, a.test=127.0.0.1:{egress.origin.port}"
    pins += f", db.test=127.0.0.1:{greeter.port}"
    egress.grant(more, **{"tcp": "db.test:5432, db.test:22", "resolve": pins} | keys)


def check_every_way(egress, greeter, run):
    grant_tcp(egress, greeter, allow="*.a.test, a.test:8443")
    script = """
print(talk("db.test", 5432), talk("DB.test.", 22), talk("db.test", 5433), talk("b.test", 22))
print(socket.getaddrinfo("db.test", 22, socket.AF_INET, flags=socket.AI_ADDRCONFIG) != [])
"""
    done = run(f"{DIRECT} https://x.y.a.test/ https://a.test:8443/; echo; {python(script)}")
    assert done.check() == (
        "hellohello\nhello PING hello PING ConnectionRefusedError gaierror\nTrue\n"
    )
    assert denied(done) == [("b.test", "host")]


@pytest.mark.also_via_helper
def test_wildcards_other_ports_and_tcp_are_reached_by_name(caller, egress, greeter):
    check_every_way(egress, greeter, egress.sh)


@pytest.mark.not_sanitized("the proxy does the same under the native engine")
def test_gvisor_does_the_same(egress, greeter):
    egress.rung = 3
    check_every_way(egress, greeter, egress.sh)


def test_a_session_does_the_same(egress, greeter):
    def run(script):
        session = Session(egress.caller, *AGENT)
        try:
            return session.sh(script)
        finally:
            session.command("stop")

    check_every_way(egress, greeter, run)


def test_tcp_is_counted_and_logged(egress, greeter):
    grant_tcp(egress, greeter, allow=None, requests=1)
    run = egress.sh(python('print(talk("db.test", 5432), talk("db.test", 5432))'))
    assert run.check() == "hello PING ConnectionResetError\n"
    assert (greeter.connections, denied(run)) == (1, [("db.test", "requests")])
    fields = ("method", "host", "port", "grant", "bytes", "verdict", "address")
    wanted = ["TCP", "db.test", 5432, "out", 14, "allowed", f"127.0.0.1:{greeter.port}"]
    assert wanted in [[line[field] for field in fields] for line in egress.audit()]


def test_tcp_is_cut_when_the_bytes_run_out(egress, greeter):
    grant_tcp(egress, greeter, bytes="64K")
    run = egress.sh(python('print(len(talk("db.test", 22, b"x" * 40000)))'))
    assert int(run.check()) < 40000 and denied(run) == [("db.test", "bytes")]


def test_tcp_passes_through_connect_and_only_on_its_port(egress, greeter):
    grant_tcp(egress, greeter)
    with egress.inside() as inside:
        client = inside.connect("db.test:22")
        client.send("ping")
        client.socket.shutdown(socket.SHUT_WR)
        assert client.rest() == b"hello PING"
        client = inside.connect("db.test:23")
        client.send("some other protocol\r\n")
        assert b"db.test:23 is not on the allowlist" in client.rest()
    assert greeter.connections == 1


def test_tcp_passes_through_an_upstream_proxy(egress, greeter):
    with contextlib.closing(Upstream(greeter.port)) as upstream:
        more = f"[proxy]\nupstream = http://127.0.0.1:{upstream.port}\n"
        grant_tcp(egress, greeter, more, resolve=None)
        script = 'print(socket.create_connection(("db.test", 22)).recv(6, socket.MSG_WAITALL))'
        assert egress.sh(python(script)).check() == "b'hello '\n"
    assert upstream.heads[0].startswith("CONNECT db.test:22 ")


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_tcp_reaches_loopback_only_by_a_pin(egress, greeter, host):
    egress.grant(tcp=f"{host}:{greeter.port}")
    with egress.inside() as inside:
        assert inside.connect(f"{host}:{greeter.port}").rest() == b""
    assert (greeter.connections, denied(inside.run)) == (0, [(host, "address")])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tcp": "db.test"}, "give a port"),
        ({"tcp": "*.db.test:22"}, "no wildcard"),
        ({"tcp": "db.test:22/x"}, "without paths"),
        ({"tcp": "db.test:22", "approve": "yes"}, "cannot be combined with approve"),
        ({"tcp": "x.a.test:443", "allow": "*.a.test/docs"}, "allow has it inspected"),
        ({"tcp": ", ".join(f"h{n}.test:22" for n in range(65))}, "more than 128 ports"),
    ],
)
def test_a_tcp_entry_that_cannot_work_is_refused(egress, keys, words):
    egress.grant(**keys)
    run = egress.sh("true")
    assert run.status == 125 and words in run.stderr


def test_the_most_hosts_that_fit_are_served(egress, greeter):
    hosts = ", ".join(f"h{n}.db.test:{2000 + n}" for n in range(64))
    egress.grant(tcp=hosts, allow="a.test:8443", resolve=f"*.db.test=127.0.0.1:{greeter.port}")
    assert egress.sh(python('print(talk("h63.db.test", 2063))')).check() == "hello PING\n"


def test_policy_check_takes_tcp_for_a_way_out(egress):
    egress.grant(allow=None, tcp="db.test:22", read="/usr/share")
    assert "private data" in egress.caller.ctl("policy", "check").stderr


def test_a_lookup_of_another_name_is_one_denial_and_costs_nothing(egress):
    egress.grant(allow="*.a.test")
    run = egress.sh(python('print(talk("secret.b.test", 443), talk("a.test", 443))'))
    assert run.check() == "gaierror gaierror\n"
    assert "secret.b.test is not on the allowlist. Allowed: *.a.test." in run.stderr
    assert [(line["method"], line["host"], line["verdict"]) for line in egress.audit()] == [
        ("DNS", "secret.b.test", "denied"),
        ("DNS", "a.test", "denied"),
    ]
    assert "DNS secret.b.test\n" in egress.caller.ctl("log").check()


def test_local_names_and_allowed_ones_leave_no_trace(egress, origin):
    egress.grant(allow="*.a.test")
    script = """
for name in ("localhost", "app.localhost", "osabox", "osabox.localdomain", "b.localdomain", "x.a.test"):
    for family in (socket.AF_INET, socket.AF_INET6):
        try: socket.getaddrinfo(name, 80, family)
        except socket.gaierror: pass
socket.getfqdn(); socket.getfqdn("127.0.0.9")
for family in (socket.AF_UNSPEC, socket.AF_INET6):
    print(socket.getaddrinfo("::1", 80, family, flags=socket.AI_ADDRCONFIG)[0][4][0])
print(socket.gethostbyname("x.a.test"))
"""
    run = egress.sh(python(script))
    assert (run.check(), run.messages) == ("::1\n::1\n127.0.0.2\n", "")
    assert egress.audit() == [] and origin.connections == 0


def test_bad_queries_and_a_flood_of_lookups_leave_the_way_out_open(egress):
    egress.grant(allow="*.a.test")
    script = r"""
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.connect(("127.0.0.1", 53))
def code(name):
    resolver.send(b"id\1\0\0\1" + bytes(6) + name + b"\0\0\1\0\1")
    return resolver.recv(512)[3] & 15
print(code(b"\xc0\x0c"), code(b"\3\x1b[m\1a\4test"), code(b"\3x.a\4test"), code(b"\1x\1a\4test"))
print({code(b"\5n%04d\4test" % number) for number in range(1100)})
"""
    run = egress.sh(f"{python(script)}; {DIRECT} https://x.y.a.test/")
    assert run.check() == "1 3 3 0\n{3}\nhello"
    assert "\x1b" not in run.stderr and len(egress.audit()) <= 251


def test_denied_lookups_crowd_no_denied_request_out_of_the_log(egress):
    egress.grant()
    lookups = "for n in $(seq 240); do getent hosts $(printf %060d $n).b.test; done"
    egress.sh(f"{lookups}; curl -s https://b.test/refused")
    assert egress.audit()[-1]["host"] == "b.test"


@pytest.mark.parametrize("rung", [2, pytest.param(3, marks=pytest.mark.not_sanitized("as at 2"))])
def test_the_commands_own_servers_keep_the_granted_ports(egress, greeter, rung):
    egress.rung = rung
    grant_tcp(egress, greeter, allow="*.a.test:8443")
    script = """
for port in (5432, 8443):
    for address in ("0.0.0.0", "127.0.0.1"):
        with serve(address, port):
            socket.create_connection(("localhost", port)).close()
with serve("127.0.0.1", 5432), serve("0.0.0.0", 8443):
    print(talk("db.test", 5432))
serve("127.0.0.1", 5432)
"""
    assert egress.sh(python(script)).check() == "hello PING\n"


def test_a_port_that_the_command_holds_on_every_address_is_explained(egress, greeter):
    grant_tcp(egress, greeter, tcp="db.test:5432")
    script = """
with serve("0.0.0.0", 5432):
    print(talk("db.test", 5432))
with serve("127.0.0.1", 5432):
    print(talk("db.test", 5432))
"""
    run = egress.sh(python(script))
    assert run.check() == "gaierror\nhello PING\n"
    assert denied(run) == [("db.test", "port")] and "listen on 127.0.0.1" in run.stderr
