"""The sandbox's end of a way out: policies that lead to a test origin, and clients that use them."""

import contextlib
import http.client
import json
import socket
import ssl
from dataclasses import dataclass
from email.message import Message

from support.origin import NAMES, TIMEOUT, read_head
from support.processes import children

AGENT = ["--agent", "tester", "--trust", "host"]
CURL = f"curl -sS --max-time {TIMEOUT}"
STATUS = f"{CURL} -o /dev/null -w '%{{http_code}} '"

# Runs inside. It connects to the proxy when asked, and hands the socket out, so that one test can
# play both ends of an exchange in step.
PORTER = """
import json, os, socket
test = socket.socket(fileno=0)
test.send(json.dumps(dict(os.environ)).encode())
while way := test.recv(256).decode():
    if way == "socket":
        made = socket.socket(socket.AF_UNIX)
        made.connect("/run/osabox/proxy.sock")
    elif way == "port":
        host, port = os.environ["HTTPS_PROXY"].split("/")[2].split(":")
        made = socket.create_connection((host, port))
    else:
        made = socket.create_connection((way, 443))
    with made:
        socket.send_fds(test, [b"."], [made.fileno()])
"""


class Egress:
    """A caller whose every run has the grant `out`. Every test name is pinned to `origin`."""

    def __init__(self, caller, origin, certificates, rung=2):
        self.rung = rung
        self.caller, self.origin, self.certificates = caller, origin, certificates
        self.grant()

    def section(self, name, **keys):
        pins = ", ".join(f"{host}=127.0.0.1:{self.origin.port}" for host in NAMES)
        keys = {"allow": "a.test", "resolve": pins, "ca_file": self.certificates.authority} | keys
        lines = (f"{key} = {value}\n" for key, value in keys.items() if value is not None)
        return f"[grant {name}]\n" + "".join(lines).replace(", ", ",\n  ")

    def grant(self, more="", row="walled + out", **keys):
        """Writes the policy. `keys` are the grant's, and None leaves one out."""
        self.caller.write_policy(
            f"[trust]\n*/* = {row}\n[level walled]\nrung = {self.rung}\ntimeout = {4 * TIMEOUT}s\n"
            + self.section("out", **keys)
            + more
        )

    def sh(self, script, *options):
        return self.caller.run(*AGENT, *options, "-c", script)

    def statuses(self, *requests, options=()):
        """Of one curl for each request, which is a URL after any options."""
        script = "; ".join(f"{STATUS} {request}" for request in requests)
        return [int(word) for word in self.sh(script, *options).stdout.split()]

    def fetch(self, *arguments):
        return self.caller.osabox("fetch", *self.caller.via, *AGENT, *arguments)

    @property
    def audit_text(self):
        return (self.caller.state / "audit.jsonl").read_text()

    def audit(self):
        """The lines about requests."""
        return [line for line in map(json.loads, self.audit_text.splitlines()) if "verdict" in line]

    @contextlib.contextmanager
    def inside(self, *options):
        with contextlib.ExitStack() as stack:
            inside = Inside(self.caller, options, stack)
            yield inside
        inside.run = self.caller.finish(inside.process)


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Client:
    """Sends exactly the bytes that it is given."""

    def __init__(self, connection):
        self.socket = connection

    def send(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def ask(self, target="/", *headers, method="GET", host="a.test"):
        self.send("\r\n".join([f"{method} {target} HTTP/1.1", f"Host: {host}", *headers, "", ""]))

    def response(self, method="GET"):
        """With its body still to be read."""
        response = http.client.HTTPResponse(self.socket, method=method)
        response.begin()
        return response

    def reply(self, method="GET"):
        with self.response(method) as response:
            return Reply(response.status, response.headers, response.read())

    def get(self, *arguments, **options):
        self.ask(*arguments, **options)
        return self.reply(options.get("method"))

    def rest(self):
        """All that comes until the other end closes, which it must."""
        data = b""
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while more := self.socket.recv(65536):
                data += more
        return data


class Inside:
    """A run that lasts until its block ends, and is then in `run`. `env` is its environment."""

    def __init__(self, caller, options, stack):
        self._caller, self._stack = caller, stack
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        stack.enter_context(self._channel).settimeout(TIMEOUT)
        with theirs:
            command = ["--", "python3", "-IS", "-c", PORTER]
            self.process = caller.start(*AGENT, *options, *command, stdin=theirs)
        greeting = self._channel.recv(65536)
        assert greeting, caller.finish(self.process)
        self.env = json.loads(greeting)

    def proxies(self):
        def below(parent):
            for pid, line in children(parent).items():
                yield from [pid] if "(osabox-proxy)" in line else below(pid)

        return list(below(self.process.pid))

    def dial(self, way="port"):
        """By "port", by "socket", or by a name in the sandbox's /etc/hosts."""
        self._channel.send(way.encode())
        descriptors = socket.recv_fds(self._channel, 1, 1)[1]
        assert descriptors, self._caller.finish(self.process)
        connection = self._stack.enter_context(socket.socket(fileno=descriptors[0]))
        connection.settimeout(TIMEOUT)
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Client(connection)

    def secure(self, client, name="a.test", authority=None, protocols=None):
        """Starts TLS, and verifies as strictly as Python 3.13 does."""
        authority = authority or self._caller.state / "authority/certificate.pem"
        context = ssl.create_default_context(cafile=authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.check_hostname = name is not None
        if protocols:
            context.set_alpn_protocols(protocols)
        connection = context.wrap_socket(client.socket, server_hostname=name)
        return Client(self._stack.enter_context(connection))

    def connect(self, authority="a.test:443", way="port"):
        """A CONNECT that is accepted."""
        client = self.dial(way)
        client.ask(authority, method="CONNECT", host=authority)
        head = read_head(client.socket)
        assert head.split()[1:2] == [b"200"], head
        return client

    def https(self, host="a.test", **options):
        return self.secure(self.connect(f"{host}:443"), host, **options)
