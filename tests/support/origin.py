"""Servers on loopback that stand for the outside: a scriptable origin and a company's proxy."""

import contextlib
import http.server
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from dataclasses import dataclass
from email.message import Message

from support.places import public_directory, remove_tree

# How long either end of a connection waits for the other. It only ends a test that hangs.
TIMEOUT = 10

# What the good certificate is for. A test pins them all, so that none is ever looked up.
NAMES = ("a.test", "b.test", "c.test", "xa.test", "x.y.a.test", "a.test.b.test")

OPENSSL_CONFIG = """\
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[ca]
default_ca = issuer
[issuer]
database = index
serial = serial
new_certs_dir = .
certificate = authority.pem
private_key = authority.key
default_md = sha256
unique_subject = no
copy_extensions = copy
policy = policy
[policy]
commonName = supplied
"""


class Certificates:
    """An authority, and certificates by kind: good, expired, misnamed and self-signed."""

    def __init__(self):
        self.base = public_directory()
        self.authority = self.base / "authority.pem"
        self.key = self.base / "origin.key"
        (self.base / "config").write_text(OPENSSL_CONFIG)
        (self.base / "index").touch()
        (self.base / "serial").write_text("01\n")
        for key in ("authority.key", "origin.key"):
            self._openssl(f"ecparam -genkey -noout -name prime256v1 -out {key}")
        self._openssl(
            "req -config config -x509 -key authority.key -subj /CN=origins"
            " -extensions authority -out authority.pem"
        )
        self.authority.chmod(0o644)
        self._issue("good", (*NAMES, "localhost"), "-days 30")
        self._issue("expired", NAMES, "-startdate 20200101000000Z -enddate 20200102000000Z")
        self._issue("misnamed", ["other.test"], "-days 30")
        self._request(NAMES, "-x509 -out self-signed.pem")

    def _openssl(self, words):
        subprocess.run(["openssl", *words.split()], cwd=self.base, check=True, capture_output=True)

    def _request(self, names, output):
        alternatives = ",".join(f"DNS:{name}" for name in names)
        self._openssl(
            f"req -config config -new -key origin.key -subj /CN={names[0]}"
            f" -addext subjectAltName={alternatives} {output}"
        )

    def _issue(self, kind, names, validity):
        self._request(names, "-out request")
        self._openssl(f"ca -config config -batch -notext -in request {validity} -out {kind}.pem")

    def __getitem__(self, kind):
        return self.base / f"{kind}.pem"

    def close(self):
        remove_tree(self.base)


class Server(socketserver.ThreadingTCPServer):
    """Serves from the moment it is made, and counts its `connections`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.connections = 0
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, address = self.get_request()
                connection.settimeout(TIMEOUT)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                self.process_request(connection, address)

    def handle_error(self, *arguments):
        """Many tests have the peer hang up."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*arguments)

    def close(self):
        if self._thread.is_alive():
            self.socket.shutdown(socket.SHUT_RDWR)
            self._thread.join()
            self.server_close()


@dataclass
class Request:
    """As it reached the origin. The body grows as it arrives."""

    method: str
    target: str
    headers: Message
    body: bytearray


class Exchange(http.server.BaseHTTPRequestHandler):
    """What a route is given: the request in `seen`, and the means to answer it."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        self.seen = Request(self.command, self.requestline.split()[1], self.headers, bytearray())
        self.server.requests.append(self.seen)
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
                self._take(size)
                self.rfile.readline()
            while self.rfile.readline().strip():
                pass
        else:
            self._take(int(self.headers["Content-Length"] or 0))
        self.server.routes.get(self.path, Exchange.reply)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def _take(self, size):
        while size:
            if not (data := self.rfile.read1(size)):
                raise ConnectionResetError
            self.seen.body += data
            size -= len(data)

    def log_message(self, *_):
        pass

    def send(self, data):
        self.wfile.write(data)

    def begin(self, status=200, headers=None):
        self.send_response_only(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body=b"hello", status=200, headers=None):
        self.begin(status, {"Content-Length": len(body)} | (headers or {}))
        if self.command != "HEAD":
            self.send(body)

    def stream(self, pieces, headers=None):
        """Sends each piece as a chunk, when it is produced."""
        self.begin(200, {"Transfer-Encoding": "chunked"} | (headers or {}))
        for piece in pieces:
            self.send(chunk(piece))
        self.send(chunk(b""))


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Origin(Server):
    """HTTPS. `routes` maps a path to a function of an Exchange; any other path says "hello"."""

    def __init__(self, certificates, kind="good"):
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificates[kind], certificates.key)
        self.routes = {}
        self.requests = []
        super().__init__(Exchange)

    def finish_request(self, request, address):
        with self.tls.wrap_socket(request, server_side=True) as connection:
            Exchange(connection, address, self)
            connection.unwrap()

    def serve(self, path, body=b"", status=200, headers=None):
        self.routes[path] = lambda exchange: exchange.reply(body, status, headers)

    def redirect(self, path, location, status=302):
        self.serve(path, status=status, headers={"Location": location})

    @property
    def targets(self):
        return [request.target for request in self.requests]


def read_head(connection):
    """Up to the empty line or the end of the stream, and not a byte more."""
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


class Upstream(Server):
    """Notes each CONNECT in `heads` and, whatever it names, joins it to one port of loopback."""

    def __init__(self, port):
        self.destination = ("127.0.0.1", port)
        self.status = 200
        self.heads = []
        self.relayed = bytearray()
        super().__init__(None)

    def finish_request(self, request, address):
        self.heads.append(read_head(request).decode())
        request.sendall(b"HTTP/1.1 %d Upstream\r\n\r\n" % self.status)
        if self.status != 200:
            return
        with socket.create_connection(self.destination, TIMEOUT) as onward:
            other = {request: onward, onward: request}
            while ready := select.select(list(other), [], [], TIMEOUT)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                self.relayed += data
                other[ready[0]].sendall(data)
