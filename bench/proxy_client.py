"""The client of `bench.proxy`, the same for every proxy: python3 -c SOURCE MODE HOST PORT AMOUNT."""

import http.client
import os
import ssl
import sys
import time
import urllib.parse


def fetch(context: ssl.SSLContext, host: str, port: int, path: str) -> http.client.HTTPConnection:
    """On a new connection with a full handshake, which it leaves open."""
    proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
    connection = http.client.HTTPSConnection(proxy.netloc, context=context, timeout=30)
    connection.set_tunnel(host, port)
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        sys.exit(f"status {response.status}: {body!r}")
    return connection


def print_rate(context: ssl.SSLContext, host: str, port: int, count: int) -> None:
    fetch(context, host, port, "/small").close()
    start = time.perf_counter()
    for _ in range(count):
        fetch(context, host, port, "/small").close()
    print(count / (time.perf_counter() - start))


def hold(context: ssl.SSLContext, host: str, port: int, count: int) -> None:
    """Until its input ends."""
    connections = [fetch(context, host, port, "/medium") for _ in range(count)]
    print(len(connections), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    mode = {"rate": print_rate, "hold": hold}[sys.argv[1]]
    roots = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    mode(roots, sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
