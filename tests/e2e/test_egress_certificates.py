"""How the proxy judges an origin's chain. curl, through a tunnel, is the second opinion."""

import contextlib
import subprocess

import pytest

from support.origin import Origin
from support.origin_client import CURL, Egress

pytest_plugins = ["support.origin_fixtures"]

AUTHORITY = ["basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign"]


class Chain:
    """Certificates by name, in the shape that Origin and Egress take. `root` is the `ca_file`."""

    def __init__(self, user):
        self.user, self.base = user, user.base / "chain"
        self.base.mkdir()
        self.base.chmod(0o755)
        self.authority, self.key = self["root"], self.base / "leaf.key"

    def __getitem__(self, name):
        return self.base / f"{name}.pem"

    def issue(self, name, issuer, extensions, key="ec -pkeyopt ec_paramgen_curve:P-256"):
        words = f"req -config /dev/null -x509 -nodes -newkey {key} -subj /CN={name}"
        words += f" -keyout {name}.key -out {name}.pem"
        words += f" -CA {issuer}.pem -CAkey {issuer}.key" if issuer else ""
        words += "".join(f" -addext {extension}" for extension in extensions)
        subprocess.run(["openssl", *words.split()], cwd=self.base, check=True, capture_output=True)
        self[name].chmod(0o644)

    def join(self, name, *parts):
        self[name].write_text("".join(self[part].read_text() for part in parts))

    def build(self, root=(), middle=()):
        self.issue("root", None, [*AUTHORITY, *root])
        self.issue("middle", "root", [*AUTHORITY, *middle])
        self.issue("leaf", "middle", ["subjectAltName=DNS:a.test"])
        self.join("good", "leaf", "middle")

    def visit(self, way="allow"):
        """What curl gets from a.test, and then the status."""
        with contextlib.closing(Origin(self)) as origin:
            egress = Egress(self.user, origin, self)
            egress.grant(**{"allow": None, way: "a.test"})
            told = egress.sh(f"{CURL} -w ' %{{http_code}}' https://a.test/").stdout
        assert bool(origin.requests) == (told == "hello 200")
        return told


@pytest.fixture
def chain(user):
    return Chain(user)


def assert_refused(told, *words):
    assert told.endswith(" 502") and all(word in told for word in words), told


@pytest.mark.parametrize(
    ("constraints", "permitted"),
    [
        ("permitted;DNS:.corp", False),
        ("permitted;DNS:.corp,permitted;DNS:.TEST", True),
        ("permitted;DNS:test", True),
        ("permitted;DNS:a.test", True),
        ("permitted;DNS:est", False),
        ("permitted;DNS:.a.test", False),
        ("permitted;DNS:test,excluded;DNS:a.test", False),
        ("excluded;DNS:b.test", True),
        ("permitted;email:.corp,permitted;IP:192.0.2.0/255.255.255.0", True),
    ],
)
def test_an_intermediates_name_constraints_hold(chain, constraints, permitted):
    chain.build(middle=[f"nameConstraints={constraints}"])
    assert (chain.visit(way="tunnel") == "hello 200") == permitted
    if permitted:
        assert chain.visit() == "hello 200"
    else:
        assert_refused(chain.visit(), "name constraints do not permit")


@pytest.mark.parametrize(
    "constraints",
    ["permitted;DNS:.corp", "excluded;DNS:a.test", "DER:3004a0023005", "DER:3002a200"],
    ids=["permitted", "excluded", "cut-short", "unknown-list"],
)
def test_a_roots_name_constraints_hold_also_against_a_wildcard(chain, constraints):
    told = []
    for extensions in ([], [f"nameConstraints={constraints}"]):
        chain.issue("root", None, AUTHORITY + extensions)
        chain.issue("leaf", "root", ["subjectAltName=DNS:*.test"])
        chain.join("good", "leaf")
        told.append(chain.visit())
    assert told[0] == "hello 200"
    assert_refused(told[1], "name constraints do not permit")


@pytest.mark.parametrize("where", ["middle", "root", "one of two roots"])
def test_critical_name_constraints_are_left_to_a_tunnel(chain, where):
    constraints = ["nameConstraints=critical,permitted;DNS:.test"]
    chain.build(**{"middle" if where == "middle" else "root": constraints})
    if where == "one of two roots":
        chain.issue("other", None, AUTHORITY)
        chain.join("root", "root", "other")
    assert_refused(chain.visit(), "critical name constraints", "`tunnel`")
    assert chain.visit(way="tunnel") == "hello 200"


def test_an_ed25519_authority_is_left_to_a_tunnel(chain):
    chain.issue("root", None, AUTHORITY)
    chain.issue("middle", "root", AUTHORITY, key="ed25519")
    chain.issue("leaf", "middle", ["subjectAltName=DNS:a.test"])
    chain.join("good", "leaf", "middle")
    assert_refused(chain.visit(), "`tunnel`")
    assert chain.visit(way="tunnel") == "hello 200"


def test_intermediates_out_of_order_are_named(chain):
    chain.build()
    chain.issue("lower", "middle", AUTHORITY)
    chain.issue("leaf", "lower", ["subjectAltName=DNS:a.test"])
    chain.join("good", "leaf", "lower", "middle")
    assert chain.visit() == "hello 200"
    chain.join("good", "leaf", "lower")
    assert_refused(chain.visit(), "unknown authority")
    chain.join("good", "leaf", "middle", "lower")
    assert_refused(chain.visit(), "out of order", "`tunnel`")
    assert chain.visit(way="tunnel") == "hello 200"
