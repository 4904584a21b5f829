"""The fetch tool on its own, with a scripted server in the proxy's place."""

import base64
import json
import random
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from support import prefix


def answer(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status}", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


def redirect(status, location):
    return answer(f"{status} Moved", b"not shown", f"Location: {location}")


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        self.raw_requestline = self.rfile.readline()
        self.parse_request()
        self.server.seen.append(self)
        reply = self.server.answers.pop(0)
        if callable(reply):
            reply(self)
        else:
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.wfile.write(reply)


@pytest.fixture
def proxy(user):
    path, tool = user.base / "proxy.sock", prefix() / "libexec/osabox/osabox-fetch"
    env = {"OSABOX_PROXY_SOCKET": path}
    with socketserver.UnixStreamServer(str(path), Handler) as server:
        path.chmod(0o666)
        server.answers, server.seen = [], []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(
            path=path,
            tool=tool,
            answers=server.answers,
            seen=server.seen,
            fetch=lambda *words, **options: user.call(tool, *words, env=env, **options),
            start=lambda *words: user.spawn(tool, *words, env=env),
        )
        user.end_processes()
        server.shutdown()


def test_it_names_the_whole_url_to_the_proxy(proxy):
    proxy.answers += [answer("200 OK", b"hi", "X-A: b")] * 2
    assert proxy.fetch("https://a.test:8443/a b?c#d").check() == "hi"
    assert proxy.seen[0].requestline == "GET https://a.test:8443/a%20b?c HTTP/1.1"
    assert proxy.seen[0].headers["Host"] == "a.test:8443"
    shown = proxy.fetch("a.test", "-i", "-XHEAD").check()
    assert shown == "HTTP/1.1 200 OK\r\nX-A: b\r\nContent-Length: 2\r\n\r\n"


def test_the_body_is_streamed(proxy):
    arrived = threading.Event()

    def slowly(handler):
        handler.wfile.write(answer("200 OK", b"one\ntwo\n")[:-4])
        if arrived.wait(20):
            handler.wfile.write(b"two\n")

    proxy.answers.append(slowly)
    process = proxy.start("a.test")
    assert process.stdout.readline() == b"one\n"
    arrived.set()
    assert (process.stdout.read(), process.wait()) == (b"two\n", 0)


def test_an_echo_may_start_before_the_upload_ends(proxy, user):
    data = random.randbytes(4 << 20)

    def echo(handler):
        handler.wfile.write(answer("200 OK", data)[: -len(data)])
        for _ in range(len(data) // 4096):
            handler.wfile.write(handler.rfile.read(4096))

    proxy.answers.append(echo)
    assert proxy.fetch("-d", "@-", "-o", "out", "a.test", input=data).check() == ""
    assert (user.work / "out").read_bytes() == data


def test_a_refusal_gives_its_reason_and_spares_the_file(proxy, user):
    kept = user.write("out", "kept")
    refusal = answer("403 Forbidden", b"osabox: b.test is not allowed.\x1b[2J\n")
    proxy.answers.append(lambda handler: handler.wfile.write(refusal))
    run = proxy.fetch("-d", "@" + str(user.write("big", bytes(4 << 20))), "-o", "out", "b.test")
    assert (run.status, kept.read_text()) == (1, "kept")
    assert run.stderr == "osabox: 403 Forbidden for b.test: b.test is not allowed.\\x1b[2J\n"


@pytest.mark.parametrize("other", ["https://b.test/", "https://a.test:8443/", "http://a.test/"])
def test_credentials_stay_with_their_origin(proxy, other):
    proxy.answers += [redirect(307, "next"), redirect(308, other), redirect(302, "//a.test")]
    proxy.answers.append(redirect(303, "https://a.test/"))
    proxy.answers.append(answer("200 OK", b"done"))
    headers = ["-HAuthorization: k", "-HX-Api-Key: k", "-HCookie: k", "-HAccept: x/y"]
    assert proxy.fetch(*headers, "-d", "data", "a.test/a/b").check() == "done"
    assert [seen.path for seen in proxy.seen[1:3]] == ["https://a.test/a/next", other]
    assert [seen.headers.values().count("k") for seen in proxy.seen] == [3, 3, 0, 0, 0]
    assert {seen.headers["Accept"] for seen in proxy.seen} == {"x/y"}
    sent = [(seen.command, seen.body) for seen in proxy.seen]
    assert sent == [("POST", b"data")] * 3 + [("GET", b"")] * 2


@pytest.mark.parametrize("count, status", [(10, 0), (11, 3)])
def test_ten_redirects_are_followed(proxy, count, status):
    proxy.answers += [redirect(301, "/")] * count + [answer("200 OK")]
    assert (proxy.fetch("a.test").status, len(proxy.seen)) == (status, 11)


@pytest.mark.parametrize("reply", [b"", answer("200 OK", b"whole")[:-1], b"not HTTP\r\n"])
def test_no_whole_answer_is_an_error(proxy, reply):
    proxy.answers += [reply] * 2
    assert proxy.fetch("a.test").status == 3
    run = proxy.fetch("--json", "a.test")
    assert (run.status, run.stdout) == (3, "") and run.stderr.startswith("osabox: ")


def test_json(proxy):
    proxy.answers.append(answer("404 Gone", "ż\n".encode(), "X-A: 1", "x-a: \xff"))
    run = proxy.fetch("--json", "a.test")
    headers = {"x-a": "1, \ufffd", "content-length": "3"}
    assert run.json() == {
        "status": 404,
        "url": "https://a.test/",
        "headers": headers,
        "body": "ż\n",
    }
    assert run.status == 1
    for body in [b"\0", b"\xff\xfe", b"a\0b", bytes(range(256))]:
        proxy.answers.append(answer("200 OK", body))
        shown = json.loads(proxy.fetch("--json", "a.test").check())
        assert shown["body_base64"] == base64.b64encode(body).decode() and "body" not in shown


def test_wrong_usage_sends_nothing(proxy):
    for words in [
        ["b.test"],
        ["-z"],
        ["-H", "X: a\r\nY: b"],
        ["-H", "no colon"],
        ["-H", "content-length: 1"],
        ["-X", "GET /"],
        ["-d", "@missing"],
    ]:
        run = proxy.fetch("a.test", *words)
        assert run.status == 2 and run.stderr.startswith("osabox: "), words
    assert proxy.seen == []


def test_without_a_proxy_it_says_so(proxy):
    proxy.path.unlink()
    run = proxy.fetch("a.test")
    assert run.status == 3 and "cannot reach the proxy" in run.stderr
