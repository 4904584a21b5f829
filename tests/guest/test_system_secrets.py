"""The system's proxy as systemd runs it, under its own account."""

import contextlib
import json
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from support import program
from support.guest import GuestCaller
from support.origin import Certificates, Origin

pytestmark = pytest.mark.boot("helper")

KEY = "sk-system-7f3a9c1e5b"
NOBODY = 65534
SET_UP = program("osabox-setup-helper").resolve()
CONFIG, STATE, LOG = Path("/etc/osabox"), Path("/var/lib/osabox"), Path("/var/log/osabox")
CURL = 'curl -sS -w " %{http_code}" -H "Authorization: Bearer $TOKEN" https://a.test/'
POLICY = """\
[trust]
*/* = box
coder/own = box + api
[level box]
rung = 1
timeout = 5m
[grant api]
allow = a.test
resolve = a.test=127.0.0.1:{port}
ca_file = {authority}
secrets = api
requests = {requests}
[secret api]
env = TOKEN
hosts = a.test
store = system
users = {users}
"""


def as_root(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done


def run(caller):
    names = ("--agent", "coder", "--trust", "own", "--session", "shared")
    return caller.run("--via", "direct", *names, "-c", CURL)


@pytest.fixture
def service():
    as_root(SET_UP, env={})
    yield
    for directory in (CONFIG, STATE, LOG):
        shutil.rmtree(directory, ignore_errors=True)
    as_root(SET_UP, "--remove")
    assert "osabox" not in [account.pw_name for account in pwd.getpwall()]


def test_system_secrets(service, tester, root, request):
    def keep(thing):
        request.addfinalizer(thing.close)
        return thing

    certificates = keep(Certificates())
    origin, elsewhere = keep(Origin(certificates)), keep(Origin(certificates))
    terms = {"authority": certificates.authority}
    root.ctl("secret", "--system", "set", "api", input=KEY).check()
    system = POLICY.format(port=origin.port, requests=1, users="tester, root", **terms)
    root.write(CONFIG / "policy.ini", system)
    own = POLICY.format(port=elsewhere.port, requests=99, users="tester, nobody", **terms)

    # Tester uses a key that it cannot read, and its own policy neither moves it nor buys more.
    tester.write_policy(own)
    assert run(tester).check() == "hello 200"
    assert run(tester).check().endswith(" 429")
    for file in (CONFIG / "vault.key", STATE / "vault", LOG / "audit.jsonl"):
        assert file.exists() and "Permission denied" in tester.call("cat", file).stderr

    # The same session's name gives another user a budget of its own.
    assert run(root).check() == "hello 200"

    with contextlib.closing(GuestCaller(NOBODY)) as unlisted:
        unlisted.write_policy(own)
        refused = run(unlisted)
    assert refused.status == 125 and f"uid {NOBODY} may not use" in refused.stderr

    assert [seen.headers["Authorization"] for seen in origin.requests] == [f"Bearer {KEY}"] * 2
    assert elsewhere.connections == 0
    lines = map(json.loads, (LOG / "audit.jsonl").read_text().splitlines())
    assert [line["uid"] for line in lines if line["event"] == "release"] == [tester.uid] * 2 + [0]

    as_root(SET_UP, "--remove")
    assert not Path("/run/osabox").exists()
    assert (STATE / "vault").stat().st_uid == pwd.getpwnam("osabox").pw_uid
    assert root.ctl("secret", "--system", "list").check().split() == ["api"]
