"""A sandbox chooses the host and the path that the rules read."""

SOURCES = ["netproxy/rules/rules.c", "netproxy/rules/url_path.c", "policy/target.c"]
SEEDS = [
    b"a.test\n/docs/a%20b/c.html?x=/../y",
    b"X.a.test.:8443\n/d%6fcs/%c5%bc/.a/100%25",
    b"[0::1]:443\n/docs/%252e%2e/..;/x",
    b"192.0.2.1\n/",
]


def test_targets_and_paths(fuzz):
    assert int(fuzz("rules", SOURCES, SEEDS, longest=512)) > 10
