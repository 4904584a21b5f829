"""What the first release stored, and the gateways that were written for it, work today.

The first release wrote everything in tests/fixtures/first-release: `home` is a user's,
and `fields.txt` lists the fields that the socket sent in converse(), with each type that does not
depend on the host. Never edit those files, and give this test nothing that the release lacked: it
passes against that release too.
"""

import contextlib
import hashlib
import json
import os
import shutil
import struct
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support import TOP, prefix
from support.gateway import BAD_PARAMETER, REFUSED, Server

pytest_plugins = ["support.origin_fixtures"]

RELEASE = TOP / "tests/fixtures/first-release"
KEY = "made-up-key-of-the-first-release"
GET = "curl -sS -H \"Authorization: Bearer $TOKEN\" -w ' %{http_code}' https://a.test/"

# The stored certificate is in force, and not yet due for renewal, between these.
CERTIFICATE_FRESH = datetime(2026, 12, 26, tzinfo=UTC), datetime(2035, 12, 1, tzinfo=UTC)

POLICY = """\
version = 1

[trust]
tester/host  = walled + api
tester/image = boxed
*/*          = walled

[defaults]
rung    = 2
timeout = 40s
env     = EDITOR=vi

[level walled]

[level boxed]
image = old

[grant api]
allow        = a.test
resolve      = a.test=127.0.0.1:{port}
ca_file      = {roots}
requests     = 3
secrets      = api
capabilities = shout
approve      = yes

[secret api]
env   = TOKEN
hosts = a.test
"""

PYTHON_GATEWAY = """
import asyncio, os, sys, osabox
who = dict(agent="tester", trust="host")
job = dict(who, workdir=os.getcwd())
shout = lambda call: call.arguments.upper()
with osabox.Client(approve=lambda asked: asked.host == "a.test", capabilities={"shout": shout}) as box:
    print(box.run(["call", "shout", '"hi"'], **job).text.strip())
    print(box.start("cat", stdin=b"input", **job).result().stdout.decode())
    print(box.fetch("https://a.test/", **who).status, box.explain(**who).level)
    with box.stream("printf piece", **job) as stream:
        print(next(stream).text, stream.result().ok)
    try:
        box.run("true", **who, workdir="/")
    except osabox.Error as error:
        print(error.code == osabox.Code.REFUSED)

async def main():
    async with osabox.AsyncClient() as box:
        print((await box.run("exit 3", **job)).exit_code)
asyncio.run(main())
"""


def certificate_is_fresh():
    return CERTIFICATE_FRESH[0] < datetime.now(UTC) < CERTIFICATE_FRESH[1]


def restore_home(user):
    """Puts back what git does not keep: owners, modes and times."""
    places = {"config": user.config, "data": user.data, "state": user.state}
    for name, place in places.items():
        user.mkdir(place)
        shutil.copytree(RELEASE / "home" / name, place, symlinks=True, dirs_exist_ok=True)
        for path in [place, *place.rglob("*")]:
            os.lchown(path, user.uid, user.gid)
            if not path.is_symlink():
                path.chmod(0o700 if path.is_dir() else 0o600)
    stamp = time.time() if certificate_is_fresh() else 0
    os.utime(user.state / "authority/certificate.pem", (stamp, stamp))

    # A budget is named for its user, and lasts a day from the time at offset 8.
    [budget] = (user.state / "budgets").iterdir()
    with budget.open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("<q", int(time.time())))
    budget.rename(budget.with_name(hashlib.sha256(f"{user.uid}\napi\nold".encode()).hexdigest()))


@pytest.fixture
def server(user, origin, certificates):
    restore_home(user)
    origin.serve("/", b"hello", headers={"X-Kind": "test"})
    with contextlib.closing(Server(user)) as made:
        user.write_policy(POLICY.format(port=origin.port, roots=certificates.authority))
        made.start(with_policy=False)
        yield made


def answer(client, method, id, result):
    request = client.expect(method, id)
    client.send(id=request["id"], result=result)
    return request["params"]


def get(client, **params):
    id = client.start(GET, **params)
    answer(client, "approve", id, {"allow": True})
    return client.result(id)


def test_the_vault_the_authority_and_the_budget(server, origin):
    """The session has spent two of its three requests."""
    client, state = server.connect(), server.caller.state
    assert get(client, session="old")["stdout"] == "hello 200"
    assert origin.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    spent = client.run(GET, session="old")
    assert spent["stdout"].endswith(" 429") and spent["limits_hit"] == ["requests"]
    assert get(client, session="new")["stdout"] == "hello 200"
    for name in ["key.pem", "certificate.pem"] if certificate_is_fresh() else ["key.pem"]:
        stored = RELEASE / "home/state/authority" / name
        assert (state / "authority" / name).read_bytes() == stored.read_bytes()


def test_the_image(server):
    busybox = server.caller.write("busybox", Path("/bin/busybox").read_bytes(), 0o755)
    argv = [str(busybox), "cat", "/etc/issue"]
    result = server.connect().call("run", trust="image", argv=argv)
    assert (result["stdout"], result["image"]) == ("old\n", "old")


def test_the_log_goes_on(server):
    stored = (RELEASE / "home/state/audit.jsonl").read_text().splitlines()
    server.connect().run("exit 3")
    *old, new = map(json.loads, server.caller.ctl("log", "--json").check().splitlines())
    assert old == [json.loads(line) for line in stored]
    assert new.keys() >= old[-1].keys() and new["exit_code"] == 3
    requests = server.caller.ctl("log", "--event", "request", "--session", "old").check()
    assert requests.count(" -- GET a.test:443/\n") == 2


def converse(client):
    """Uses each method and parameter. Returns each kind of message that the server sent."""
    sent = {"explain": client.call("explain", command="true", session="s", timeout_ms=9000)}
    assert (sent["explain"]["level"], sent["explain"]["grants"]) == ("walled", ["api"])

    sent["run"] = client.run("echo $EDITOR $A; cat", env={"A": "a"}, stdin="input", max_output=7)
    assert (sent["run"]["stdout"], sent["run"]["truncated"]) == ("vi a\nin", True)
    sent["binary"] = client.call("run", argv=["cat"], stdin_base64="/wA=")
    assert sent["binary"]["stdout_base64"] == "/wA="
    assert client.run("printf '\\0\\033'")["stdout"] == "\0\033"
    sent["denied"] = client.run("fetch https://b.test/")

    id = client.ask("fetch", url="https://a.test/", session="s")
    sent["approve"] = answer(client, "approve", id, {"allow": True})
    sent["fetch"] = client.result(id)
    assert (sent["fetch"].pop("headers")["x-kind"], sent["fetch"]["body"]) == ("test", "hello")

    id = client.start(f"call shout 1; {GET} >&2; sleep 60", stream=True, session="s")
    sent["call"] = answer(client, "call", id, "answered")
    answer(client, "approve", id, {"allow": True})
    sent["output"] = client.expect("output", id)["params"]
    assert (sent["output"]["stream"], sent["output"]["data"]) == ("stdout", '"answered"\n')
    sent["egress"] = client.take(lambda message: "status" in message.get("params", {}))["params"]
    sent["cancel"] = client.call("cancel", id=id)
    assert client.result(id)["outcome"] == "cancelled"

    sent["refused"] = client.error(client.start("true", workdir="/"), REFUSED)
    client.error(client.start(1), BAD_PARAMETER)
    return sent


def fields(value, path):
    """The path of each field, alone and with its type."""
    yield path
    if isinstance(value, dict):
        for name, item in value.items():
            yield from fields(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif value is not None:
        yield f"{path} {type(value).__name__}"


def test_a_gateway_that_speaks_json_rpc(server):
    sent = converse(server.connect())
    found = {field for kind, message in sent.items() for field in fields(message, kind)}
    assert set((RELEASE / "fields.txt").read_text().splitlines()) - found == set()


def test_a_gateway_that_uses_the_python_client(server):
    variables = {
        "PYTHONPATH": prefix() / "lib/python3/dist-packages",
        "OSABOX_SOCKET": server.socket,
    }
    run = server.caller.call(sys.executable, "-c", PYTHON_GATEWAY, env=variables)
    assert run.check().splitlines() == ['"HI"', "input", "200 walled", "piece True", "True", "3"]
