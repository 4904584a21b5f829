"""A command uses a key that it cannot read; and the vault that keeps the key."""

import base64
import contextlib
import gzip
import json
import queue
import resource
import signal

import pytest

from support import program
from support.origin import TIMEOUT, Origin
from support.origin_client import CURL, Egress

pytest_plugins = ["support.origin_fixtures"]

KEY = "sk-Zq7vN2xLw9Rt4Bm8Kd3Hy6Fc"
BEARER = '-H "Authorization: Bearer $TOKEN"'


def store(caller, name="api", value=KEY):
    run = caller.ctl("secret", "set", name, input=value + "\n")
    assert value not in run.check() + run.stderr


def grant(egress, more=""):
    """The key is for a.test alone, and c.test is allowed too."""
    secret = f"[secret api]\nenv = TOKEN\nhosts = a.test\n{more}\n"
    egress.grant(secret, allow="a.test, c.test", secrets="api")
    return egress


@pytest.fixture
def keyed(egress):
    store(egress.caller)
    return grant(egress)


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def echo(exchange):
    value = exchange.headers["Authorization"]
    exchange.reply(f"<{value}>".encode(), headers={"X-Echo": value})


def value_in_use(egress):
    egress.sh(f"{CURL} {BEARER} https://a.test/").check()
    return egress.origin.requests[-1].headers["Authorization"].removeprefix("Bearer ")


@pytest.mark.also_via_helper
@pytest.mark.parametrize("rung", [2, 3])
def test_the_origin_gets_the_key_and_the_command_a_placeholder(caller, keyed, origin, rung):
    keyed.rung = rung
    if rung == 3:
        caller.via = []
    grant(keyed)
    origin.routes["/echo"] = echo
    run = keyed.sh(f'echo "$TOKEN"; {CURL} -i {BEARER} https://a.test/echo')
    placeholder = run.check().split()[0]
    assert origin.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert f"X-Echo: Bearer {placeholder}\r\n" in run.stdout
    assert run.stdout.endswith(f"<Bearer {placeholder}>")
    assert [line["secrets"] for line in keyed.audit()] == [["api"]]
    assert KEY not in repr(run) + keyed.audit_text


def test_the_key_is_nowhere_inside_or_on_disk(keyed):
    search = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rah '' /etc /run /tmp ."
    keyed.caller.write("planted", "a control")
    run = keyed.sh(f"{CURL} {BEARER} https://a.test/; {search}; cat {keyed.caller.data}/*")
    assert run.stdout.startswith("hello") and "a control" in run.stdout and "TOKEN=" in run.stdout
    assert KEY not in run.stdout + run.stderr + keyed.caller.osabox("explain", "--json").check()
    files = [path for path in keyed.caller.base.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("pattern", ["{}:", "x:{}", "xy:{}", "xyz:{}"])
def test_basic_credentials_are_substituted_and_scrubbed(keyed, origin, pattern):
    origin.routes["/echo"] = echo
    with keyed.inside() as inside:
        sent = basic(pattern.format(inside.env["TOKEN"]))
        reply = inside.https().get("/echo", f"Authorization: {sent}")
    assert origin.requests[0].headers["Authorization"] == basic(pattern.format(KEY))
    assert (reply.headers["X-Echo"], reply.text) == (sent, f"<{sent}>")


def test_git_authenticates_with_the_placeholder(user, nginx, certificates):
    path, _ = nginx.repository("private")
    nginx.admit("git", KEY)
    store(user)
    egress = grant(Egress(user, nginx, certificates))
    assert egress.sh(f"git clone -q https://git:$TOKEN@c.test/{path} one").status != 0
    egress.sh(f"git clone -q https://git:$TOKEN@a.test/{path} two").check()
    assert KEY not in (user.work / "two/.git/config").read_text()


def test_a_secret_may_name_its_header(keyed, origin):
    grant(keyed, "header = X-Api-Key")
    keyed.sh(f'{CURL} {BEARER} -H "x-api-key: $TOKEN" https://a.test/').check()
    assert origin.requests[0].headers["X-Api-Key"] == KEY
    assert KEY not in origin.requests[0].headers["Authorization"]


@pytest.mark.parametrize(("host", "header"), [("a.test", "X-Other"), ("c.test", "Authorization")])
def test_elsewhere_the_placeholder_stays_and_the_attempt_is_logged(keyed, origin, host, header):
    with keyed.inside() as inside:
        client = inside.https(host)
        for value in ("harmless", inside.env["TOKEN"], basic("x:" + inside.env["TOKEN"])):
            assert client.get("/", f"{header}: {value}", host=host).status == 200
            assert origin.requests[-1].headers[header] == value
    lines = keyed.audit()
    assert [line["secrets"] for line in lines] == [[]] * 3
    assert ["api" in json.dumps(line) for line in lines] == [False, True, True]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ('-H "x-api-key: $TOKEN" https://a.test/', "set `header = x-api-key` in [secret api]"),
        ("https://a.test/?key=$TOKEN", "in a URL, where the key is never put. Send it in Auth"),
        (
            f"{BEARER} https://c.test/",
            "[secret api] and not the key, which goes only to its `hosts`",
        ),
    ],
    ids=["header", "query", "host"],
)
def test_a_placeholder_that_stayed_is_explained_once(keyed, origin, arguments, advice):
    run = keyed.sh(f"{CURL} {arguments}; {CURL} {arguments}")
    assert run.check() == "hellohello"
    assert run.messages.count(advice) == run.result["message"].count(advice) == 1
    assert run.result["egress"]["denied"] == []


def test_a_request_that_got_its_key_needs_no_explanation(keyed):
    run = keyed.sh(f'{CURL} {BEARER} -H "x-api-key: $TOKEN" https://a.test/')
    assert (run.check(), run.messages) == ("hello", "")


def test_a_path_or_a_body_never_gets_the_key(keyed, origin):
    placeholder = keyed.sh(
        f'echo $TOKEN; {CURL} -d "$TOKEN" "https://a.test/$TOKEN"'
    ).stdout.split()[0]
    [request] = origin.requests
    assert (request.target, request.body.decode()) == (f"/{placeholder}", placeholder)


def test_another_grant_for_the_host_does_not_get_the_key(keyed, origin):
    more = "[secret api]\nenv = TOKEN\nhosts = a.test\n" + keyed.section(
        "open", allow="a.test/open"
    )
    keyed.grant(more, row="walled + out + open", allow="a.test/keyed", secrets="api")
    origin.serve("/open", KEY.encode())
    run = keyed.sh(f"{CURL} {BEARER} https://a.test/keyed https://a.test/open")
    assert [KEY in request.headers["Authorization"] for request in origin.requests] == [True, False]
    assert KEY not in run.check()


def test_an_echo_is_scrubbed_wherever_it_is_split(keyed, origin):
    key = KEY.encode()
    splits = [piece for at in range(1, len(key)) for piece in (key[:at], key[at:] + b" ")]
    origin.routes["/splits"] = lambda exchange: exchange.stream(splits)
    origin.routes["/bytes"] = lambda exchange: exchange.stream(bytes([byte]) for byte in key)
    origin.serve("/many", key * 10_000)
    origin.serve("/almost", key[:5] + key + key[:-1])
    with keyed.inside() as inside:
        client, placeholder = inside.https(), inside.env["TOKEN"]
        assert client.get("/splits").text.split() == [placeholder] * (len(key) - 1)
        assert client.get("/bytes").text == placeholder
        assert client.get("/many").text.split(placeholder) == [""] * 10_001
        assert client.get("/almost").text == KEY[:5] + placeholder + KEY[:-1]


def test_no_part_of_a_reply_shows_the_key(keyed, origin):
    reply = (
        "HTTP/1.1 103 KEY\r\nLink: KEY\r\n\r\n"
        "HTTP/1.1 200 KEY\r\nX-KEY: 1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        "4;note=KEY\r\nbody\r\n0\r\nX-Trailer: KEY\r\n\r\n"
    ).replace("KEY", KEY)
    origin.routes["/"] = lambda exchange: exchange.send(reply.encode())
    with keyed.inside() as inside:
        client = inside.https()
        client.ask("/", "Connection: close")
        received = client.rest().decode()
    assert "body" in received and KEY.lower() not in received.lower()


def test_scrubbing_holds_back_only_a_possible_start_of_the_key(keyed, origin):
    events = queue.Queue()
    pieces = iter(lambda: events.get(timeout=TIMEOUT), None)
    origin.routes["/events"] = lambda exchange: exchange.stream(pieces)
    with keyed.inside() as inside:
        client = inside.https()
        client.ask("/events")
        steps = [
            ("data: one\n\n", "data: one\n\n"),
            ("data: " + KEY[:9], "data: "),
            (KEY[9:] + "\n\n", inside.env["TOKEN"] + "\n\n"),
        ]
        with client.response() as response:
            for sent, seen in steps:
                events.put(sent.encode())
                assert response.read(len(seen)).decode() == seen
            events.put(None)
            assert response.read() == b""


def test_a_secrets_host_gets_no_range_and_no_compression(keyed, origin):
    origin.serve("/packed", gzip.compress(KEY.encode()), headers={"Content-Encoding": "gzip"})
    requests = [f"--compressed -r 0- https://{host}/packed" for host in ("a.test", "c.test")]
    assert keyed.statuses(*requests) == [502, 200]
    guarded, other = (request.headers for request in origin.requests)
    assert (guarded["Range"], guarded["Accept-Encoding"]) == (None, "identity")
    assert other["Range"] == "bytes=0-" and "gzip" in other["Accept-Encoding"]


@pytest.mark.parametrize(
    ("kind", "word"), [("expired", "expired"), ("self-signed", "self-signed"), ("misnamed", "name")]
)
def test_a_bad_certificate_is_named_and_gets_no_key(user, certificates, kind, word):
    store(user)
    with contextlib.closing(Origin(certificates, kind)) as origin:
        egress = grant(Egress(user, origin, certificates))
        told = egress.sh(f"{CURL} {BEARER} -w ' %{{http_code}}' https://a.test/").stdout
    assert told.endswith(" 502") and word in told
    assert origin.connections == 1 and origin.requests == []


def test_a_missing_secret_says_how_to_set_it(egress, origin):
    run = grant(egress).sh(f"{CURL} --fail {BEARER} https://a.test/")
    assert run.status != 0 and "osaboxctl secret set api" in run.messages
    assert origin.requests == []


def test_set_list_rekey_and_rm(keyed):
    caller = keyed.caller
    store(caller, "other", "another value")
    store(caller, "api", "a-replacement")
    assert caller.ctl("secret", "list").check().split() == ["api", "other"]
    before = {path: path.read_bytes() for path in vault_files(caller)}
    caller.ctl("secret", "rekey").check()
    assert not {path.read_bytes() for path in vault_files(caller)} & set(before.values())
    assert value_in_use(keyed) == "a-replacement"
    caller.ctl("secret", "rm", "api").check()
    assert caller.ctl("secret", "list").check().split() == ["other"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("keys.json", json.dumps({"api": KEY})), (".env", f'# keys\nexport api="{KEY}"\n')],
    ids=["json", "env"],
)
def test_import(egress, name, text):
    run = egress.caller.ctl("secret", "import", egress.caller.write(name, text, 0o600))
    assert KEY not in run.check() + run.stderr
    assert value_in_use(grant(egress)) == KEY


def vault_files(caller):
    """The vault, then its key."""
    paths = [*caller.data.iterdir(), *caller.config.iterdir()]
    return [path for path in paths if path.name != "policy.ini" and path.stat().st_size]


def test_a_vault_or_key_that_others_can_read_is_refused(keyed, origin):
    vault, key = vault_files(keyed.caller)
    for path in (vault, key):
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o644)
        run = keyed.sh(f"{CURL} --fail {BEARER} https://a.test/")
        assert run.status != 0 and "chmod" in run.messages and str(path) in run.messages
        path.chmod(0o600)
    assert origin.requests == []
    assert value_in_use(keyed) == KEY


def test_a_changed_vault_is_refused_and_kept(user):
    store(user)
    vault, _ = vault_files(user)
    changed = bytearray(vault.read_bytes())
    changed[-20] ^= 1
    vault.write_bytes(changed)
    assert user.ctl("secret", "list").status != 0
    assert user.ctl("secret", "set", "other", input="a value").status != 0
    assert vault.read_bytes() == changed


def test_a_write_that_fails_loses_nothing(keyed):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    assert keyed.caller.ctl("secret", "set", "api", input="x" * 30, prepare=no_room).status != 0
    assert keyed.caller.ctl("secret", "rekey", prepare=no_room).status != 0
    assert value_in_use(keyed) == KEY


def test_writers_at_once_lose_nothing(user):
    names = [f"name{number}" for number in range(8)]
    script = f'echo "the value of $0" | {program("osaboxctl")} secret set "$0"'
    for writer in [user.spawn("sh", "-c", script, name) for name in names]:
        user.finish(writer).check()
    assert user.ctl("secret", "list").check().split() == names


def test_policy_check_warns_of_private_data_with_a_way_out(egress):
    notes = f"[grant notes]\nread = {egress.caller.mkdir(egress.caller.base / 'notes')}\n"
    for row, warned in (("walled + out + notes", True), ("walled + out", False)):
        egress.grant(notes, row=row)
        run = egress.caller.ctl("policy", "check")
        assert ("private" in run.check() + run.stderr) == warned, run


def test_a_key_goes_in_each_listed_header_and_no_other(keyed, origin):
    grant(keyed, "header = X-Api-Key, authorization")
    keyed.sh(f'{CURL} {BEARER} -H "X-Api-Key: $TOKEN" -H "X-Other: $TOKEN" https://a.test/').check()
    headers = origin.requests[0].headers
    assert (headers["Authorization"], headers["X-Api-Key"]) == (f"Bearer {KEY}", KEY)
    assert headers["X-Other"].startswith("osabox-placeholder")
