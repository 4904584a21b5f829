"""An origin chooses the response, and the redirect in it, that the fetch tool reads."""

SOURCES = [f"tools/client/{name}.c" for name in ["output", "response", "url"]]
SOURCES += ["netproxy/http/http.c"]
SEEDS = [
    b"\xffHTTP/1.1 302 Found\r\nLocation: ../a/./b/..?c#d\r\n\r\n",
    b"\x07HTTP/1.1 403 No\r\nLocation: https://b.test:443/\r\nContent-Length: 2\r\n\r\n\xff\0",
    b"\0HTTP/1.1 100 Go\r\nA:\r\n\r\nHTTP/1.1 200 OK\r\nA: 1\r\na: 2\r\n"
    b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nB: 3\r\n\r\n",
]


def test_responses_and_redirects(fuzz):
    assert int(fuzz("fetch", SOURCES, SEEDS, ["http_parser", "jansson"], longest=512)) > 100
