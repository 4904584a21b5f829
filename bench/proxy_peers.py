"""The origin and the other proxies of `bench.proxy`. All listen and connect on loopback only."""

import contextlib
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.setting import BenchmarkError, Setting

LOOPBACK = "127.0.0.1"
HOST = "a.test"
FILES = {"large": 128 << 20, "medium": 64 << 10, "small": 100}

NGINX = """\
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path spool;
    fastcgi_temp_path spool;
    proxy_temp_path spool;
    scgi_temp_path spool;
    uwsgi_temp_path spool;
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_certificate origin.pem;
    ssl_certificate_key origin.key;
    root files;
    server {{ listen {address}:{port} ssl; }}
    server {{
        listen {address}:{forgetful_port} ssl;
        ssl_session_tickets off;
        ssl_session_cache off;
    }}
}}
"""

TINYPROXY = """\
Listen {address}
Port {port}
Allow {address}
ConnectPort {origin}
Timeout 60
MaxClients 100
LogLevel Critical
"""


@dataclass(frozen=True)
class Origin:
    port: int
    forgetful_port: int  # resumes no TLS session
    certificate: Path


def free_ports(count: int) -> list[int]:
    held = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in held]
    for listener in held:
        listener.close()
    return ports


def is_listening(port: int) -> bool:
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@contextlib.contextmanager
def serving(setting: Setting, argv: Sequence[str], port: int) -> Iterator[None]:
    deadline = time.monotonic() + 30
    with subprocess.Popen(
        argv, env=setting.environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"{argv[0]} did not start.")
                time.sleep(0.05)
            yield
        finally:
            server.kill()


def make_certificate(key: Path, certificate: Path) -> None:
    argv = [
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-days", "2", "-subj", f"/CN={HOST}"),
        *("-addext", f"subjectAltName=DNS:{HOST},IP:{LOOPBACK}"),
        *("-keyout", str(key), "-out", str(certificate)),
    ]
    subprocess.run(argv, check=True, capture_output=True)


@contextlib.contextmanager
def nginx(setting: Setting) -> Iterator[Origin]:
    base = setting.base
    port, forgetful_port = free_ports(2)
    make_certificate(base / "origin.key", base / "origin.pem")
    (base / "files").mkdir()
    for name, size in FILES.items():
        with open(base / "files" / name, "wb") as file:
            file.truncate(size)
    config = NGINX.format(address=LOOPBACK, port=port, forgetful_port=forgetful_port)
    (base / "nginx.conf").write_text(config)
    argv = ["/usr/sbin/nginx", "-e", "stderr", "-p", str(base), "-c", "nginx.conf"]
    with serving(setting, argv, forgetful_port):
        yield Origin(port, forgetful_port, base / "origin.pem")


@contextlib.contextmanager
def tinyproxy(setting: Setting, origin: Origin) -> Iterator[dict[str, str]]:
    """Gives the variables that send a client through it."""
    (port,) = free_ports(1)
    config = setting.base / "tinyproxy.conf"
    config.write_text(TINYPROXY.format(address=LOOPBACK, port=port, origin=origin.port))
    with serving(setting, ["/usr/bin/tinyproxy", "-d", "-c", str(config)], port):
        yield {"HTTPS_PROXY": f"http://{LOOPBACK}:{port}", "SSL_CERT_FILE": str(origin.certificate)}


@contextlib.contextmanager
def mitmproxy(setting: Setting, origin: Origin) -> Iterator[dict[str, str]]:
    """Gives the variables that send a client through it."""
    (port,) = free_ports(1)
    directory = setting.base / "mitmproxy"
    options = {
        "listen_host": LOOPBACK,
        "listen_port": port,
        "confdir": directory,
        "ssl_verify_upstream_trusted_ca": origin.certificate,
        "onboarding": "false",
        "stream_large_bodies": "1m",  # or it holds a whole reply before it sends the first byte
    }
    argv = ["/usr/bin/mitmdump", "--quiet", *(f"--set={k}={v}" for k, v in options.items())]
    with serving(setting, argv, port):
        roots = directory / "mitmproxy-ca-cert.pem"
        yield {"HTTPS_PROXY": f"http://{LOOPBACK}:{port}", "SSL_CERT_FILE": str(roots)}
