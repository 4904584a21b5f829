"""The proxy holds a run's secrets while it reads what the sandbox and the origins send."""

REQUEST, RESPONSE, BARE_RESPONSE = range(3)

CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\n1\r\n\n\r\n0\r\nSum: 1\r\n\r\n"
MESSAGES = [
    (REQUEST, b"GET /a?b HTTP/1.1\r\nHost: a.test\r\nEmpty:\r\nConnection: a, close\r\n\r\nGET"),
    (REQUEST, b"CONNECT a.test:443 HTTP/1.0\r\n\r\n\x16\x03"),
    (REQUEST, b"PUT https://a.test/ HTTP/1.1\r\nContent-Length: 3 \r\n\r\nabc"),
    (REQUEST, b"POST / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: a\r\n" + CHUNKS),
    (REQUEST, b"POST / HTTP/1.1\r\nContent-Length : 3\r\nA: b\r\n c\r\n" + CHUNKS),
    (RESPONSE, b"HTTP/1.1 200 OK\r\n" + CHUNKS),
    (RESPONSE, b"HTTP/1.1 100\r\n\r\nHTTP/1.0 200 OK\r\n\r\nabc"),
    (RESPONSE, b"HTTP/1.1 404 Not Found\nContent-Length: 1\n\na"),
    (RESPONSE, b"HTTP/1.1 200 OK\r\nContent-Length : 1\r\nA : b\r\nContent-Length: 1\r\n\r\na"),
    (BARE_RESPONSE, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"),
]


def test_http_reader(fuzz):
    seeds = [bytes([kind, piece]) + text for kind, text in MESSAGES for piece in (0, 6)]
    accepted = int(fuzz("http", ["netproxy/http/http.c"], seeds, libraries=["http_parser"]))
    assert accepted > 100, "the seeds are no longer read as messages, so little was tried"
