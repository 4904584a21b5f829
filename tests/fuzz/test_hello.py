"""The proxy reads a sandbox's ClientHello itself, to check a tunnel's name."""


def vector(width, content):
    return len(content).to_bytes(width, "big") + content


def names(*hosts):
    return b"\0\0" + vector(2, vector(2, b"".join(b"\0" + vector(2, host) for host in hosts)))


def protocols(*offered):
    return b"\0\x10" + vector(2, vector(2, b"".join(vector(1, name) for name in offered)))


def hello(*extensions, record=16384):
    body = b"\3\3" + bytes(32) + vector(1, b"") + vector(2, b"\x13\1") + vector(1, b"\0")
    message = b"\1" + vector(3, body + vector(2, b"".join(extensions)))
    starts = range(0, len(message), record)
    return b"".join(b"\x16\3\1" + vector(2, message[at : at + record]) for at in starts)


SEEDS = [
    hello(),
    hello(names(b"a.test"), protocols(b"h2", b"http/1.1")),
    hello(protocols(b"h2"), names(b"a" * 255), record=3),
    hello(names(b"a.test", b"b.test")),
    hello(names(b"a.test"), names(b"b.test")),
    hello(names(b"a.test")) + bytes(100),
]


def test_hello_reader(fuzz):
    named = int(fuzz("hello", ["netproxy/tls/hello.c"], SEEDS, longest=20_000))
    assert named > 100, "the seeds no longer match the format, so little was tried"
