"""The confined proxy asks a name server, in a network namespace that has nothing else."""

import ctypes
import os
from pathlib import Path

import pytest

from support.landlock import landlock_abi
from support.names import NameServer, own_network
from support.origin_client import AGENT, CURL, STATUS, Egress
from support.processes import leave_the_hosts_mounts

pytest_plugins = ["support.origin_fixtures"]

MS_BIND = 0x1000
SETTINGS = {"resolv.conf": "nameserver 127.0.0.1\nsearch .\n", "nsswitch.conf": "hosts: dns\n"}


@pytest.fixture(autouse=True)
def names(root):
    """It comes before the other fixtures, so that their servers listen in its network."""
    if missing := [name for name in SETTINGS if not os.path.exists(f"/etc/{name}")]:
        pytest.skip(f"needs an /etc/{missing[0]} to cover")
    with own_network(), NameServer(["a.test", "proxy.test"], long=["xa.test"]) as server:
        yield server


def ask_for(egress, *hosts):
    """Returns the status and the logged reason of a request to each."""
    caller = egress.caller
    files = {name: caller.write(caller.base / name, text) for name, text in SETTINGS.items()}

    def use_settings():
        leave_the_hosts_mounts()
        for name, path in files.items():
            target = f"/etc/{name}".encode()
            bind = ctypes.c_ulong(MS_BIND)
            assert ctypes.CDLL(None).mount(bytes(path), target, None, bind, None) == 0

    script = "; ".join(f"{STATUS} https://{host}/" for host in hosts)
    statuses = caller.run(*AGENT, "-c", script, as_root=use_settings).check().split()
    return list(zip(map(int, statuses), (line["reason"] for line in egress.audit()), strict=True))


def test_the_answer_is_judged_however_it_comes(caller, egress, names):
    egress.grant(allow="a.test, xa.test, c.test", resolve=None)
    seen = ask_for(egress, "a.test", "xa.test", "c.test")
    assert seen == [(403, "address"), (403, "address"), (502, "lookup")]
    assert {name for name, way in names.asked if way == "tcp"} == {"xa.test"}


def test_a_name_that_is_not_allowed_is_not_looked_up(egress, names):
    egress.grant(resolve=None)
    assert ask_for(egress, "secret.b.test", "a.test") == [(403, "host"), (403, "address")]
    assert names.asked == {("a.test", "udp")}


def test_an_upstream_is_found_by_name_and_the_origin_is_left_to_it(egress, names, upstream):
    egress.grant(f"[proxy]\nupstream = http://proxy.test:{upstream.port}\n", resolve=None)
    assert ask_for(egress, "a.test") == [(200, None)]
    assert names.asked == {("proxy.test", "udp")}


def test_ipv4_is_tried_however_many_ipv6_addresses_come_first(egress, names, upstream):
    """Nothing listens on ::1. Only an upstream proxy's name may lead to loopback."""
    addresses = Path("/proc/thread-self/net/if_inet6")
    if not (addresses.exists() and addresses.read_text()):
        pytest.skip("needs IPv6 on loopback")
    names.sixes = 9
    egress.grant(f"[proxy]\nupstream = http://proxy.test:{upstream.port}\n", resolve=None)
    assert ask_for(egress, "a.test") == [(200, None)]


def test_a_session_follows_the_host_to_new_name_servers(root, names, origin, certificates):
    if landlock_abi() < 1:
        pytest.skip("without Landlock the proxy reads the new file")
    Egress(root, origin, certificates).grant(allow="c.test", resolve=None)
    for name, text in {**SETTINGS, "new": SETTINGS["resolv.conf"]}.items():
        root.write(name, text)
    ask = f"osabox session exec dev -c '{CURL} https://c.test/' 2>&1; echo ---"
    script = f"""mount --bind resolv.conf /etc/resolv.conf
        mount --bind nsswitch.conf /etc/nsswitch.conf
        osabox session start dev {" ".join(AGENT)}; {ask}
        mount --bind new /etc/resolv.conf; {ask}; {ask}; osabox session stop dev"""
    before, lost, after, _ = (
        root.call("unshare", "--mount", "sh", "-c", script).check().split("---")
    )
    assert "Check the name" in before and "name servers have changed" in lost
    assert "Check the name" in after and "rebuilt" in after
