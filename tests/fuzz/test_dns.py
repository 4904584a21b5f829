"""A sandbox chooses every byte that the resolver reads."""

HEADER = b"id\1\0\0\1" + bytes(6)
LONGEST = (b"\x3f" + b"a" * 63) * 3 + b"\x3d" + b"b" * 61
NAMES = [b"", b"\1A\4test", LONGEST, LONGEST + b"\1c", b"\xc0\x0c"]


def test_queries(fuzz):
    seeds = [HEADER + name + b"\0\0\1\0\1" for name in NAMES]
    assert int(fuzz("dns", ["netproxy/rules/dns.c"], seeds, longest=600)) > 100
