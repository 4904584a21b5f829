"""The socket and the way out: fetch, egress notifications, the veto and capabilities."""

import json
import os
import shlex

import pytest

from support import approvals, wait_until
from support.gateway import BAD_PARAMETER, NO_ANSWER, REFUSED, data_of, on_both
from support.origin_client import AGENT, CURL, STATUS

pytest_plugins = ["support.gateway", "support.origin_fixtures"]

URL = "https://a.test/"
ALLOW = {"allow": True}


def answer(client, method, id, **fields):
    """Returns the parameters of the request that it answered."""
    request = client.expect(method, id)
    client.send(id=request["id"], **fields)
    return request["params"]


# fetch


@on_both
def test_fetch_follows_redirects(server, client, grant, origin):
    origin.redirect("/old", "/new")
    origin.serve("/new", "żółć".encode(), 404, {"X-Kind": "test"})
    result = client.call("fetch", url=f"{URL}old")
    assert (result["status"], result["body"], result["url"]) == (404, "żółć", f"{URL}new")
    headers = {name.lower(): value for name, value in result["headers"].items()}
    assert headers["x-kind"] == "test" and "location" not in headers
    assert [line["path"] for line in server.audit(None) if "verdict" in line] == ["/old", "/new"]


def test_fetch_carries_any_bytes(client, grant, origin):
    body = os.urandom(2 << 20)
    origin.serve("/", body, headers={"X-Latin": "caf\xe9"})
    assert data_of(client.call("fetch", url=URL), "body") == body


def test_a_denied_fetch_is_a_result(client, grant, origin):
    grant(requests=1)
    denied = client.call("fetch", url="https://b.test/")
    assert denied["status"] == 403 and "b.test" in denied["body"]
    reply = client.reply(client.ask("fetch", url=URL, trust="web"))
    assert reply["result"]["status"] == 403 and origin.requests == []
    statuses = [client.call("fetch", url=URL, session=name)["status"] for name in "aab"]
    assert statuses == [200, 429, 200]


def test_fetch_gives_no_part_of_an_answer(client, grant, origin):
    def cut(exchange):
        exchange.begin(200, {"Content-Length": 100})
        exchange.send(b"half")
        exchange.close_connection = True

    grant(bytes="100M")
    origin.routes["/cut"] = cut
    origin.serve("/big", b"x" * ((32 << 20) + 1))
    for path in ("cut", "big"):
        client.error(client.ask("fetch", url=URL + path), NO_ANSWER)


def test_fetch_checks_its_parameters(client, grant, origin):
    for params in ({}, {"url": 1}, {"url": URL, "agent": None}, {"url": URL, "allow": "b.test"}):
        client.error(client.ask("fetch", **params), BAD_PARAMETER)
    for url in ("", "file:///etc/passwd"):
        assert "error" in client.reply(client.ask("fetch", url=url)), url
    assert client.call("fetch", url="--help")["status"] == 403
    assert origin.requests == []


def test_a_fetch_can_be_cancelled(client, grant, origin):
    grant(approve="yes")
    id = client.ask("fetch", url=URL)
    client.expect("approve", id)
    assert client.call("cancel", id=id) == {"cancelled": True}
    assert "error" in client.reply(id) and origin.requests == []


# Runs


@on_both
def test_a_stream_tells_of_each_request(client, grant):
    script = f"{STATUS} {URL}one; {STATUS} https://b.test/"
    id = client.start(script, stream=True)
    assert client.result(id)["egress"]["requests"] == 1
    allowed, denied = client.notifications("egress", id)
    expected = {"method": "GET", "host": "a.test", "path": "/one", "status": 200}
    assert allowed.items() >= (expected | {"verdict": "allowed"}).items() and allowed["bytes"] >= 5
    assert (denied["host"], denied["verdict"]) == ("b.test", "denied") and denied["reason"]
    client.unread.clear()
    assert "b.test" in client.run(script)["stderr"] and client.unread == []


def test_env_cannot_replace_the_proxy(client, grant):
    client.error(client.start("true", env={"HTTPS_PROXY": "http://127.0.0.1:1"}), REFUSED)


# The veto


@on_both
def test_the_gateway_sees_each_request_first_and_can_refuse_it(server, client, grant, origin):
    grant(approve="yes")
    id = client.start(f"{CURL} -w ' %{{http_code}}\n' '{URL}one?q=1' {URL}two", session="s")
    request = client.expect("approve", id)
    expected = {"agent": "tester", "trust": "host", "session": "s", "grant": "out"}
    expected |= {"method": "GET", "host": "a.test", "port": 443, "url": f"{URL}one?q=1"}
    assert request["params"].items() >= expected.items()
    assert request["params"]["path"].startswith("/one")
    assert client.run("echo meanwhile")["stdout"] == "meanwhile\n" and origin.connections == 0
    client.send(id=request["id"], result=ALLOW)
    answer(client, "approve", id, result={"allow": False, "reason": "not today"})
    result = client.result(id)
    assert result["stdout"].startswith("hello 200\n") and result["stdout"].endswith(" 403\n")
    assert "not today" in result["stdout"] and "not today" in str(result["egress"]["denied"])
    assert origin.targets == ["/one?q=1"]
    verdicts = [line["verdict"] for line in server.audit(None) if "verdict" in line]
    assert verdicts == ["allowed", "denied"]


def test_the_gateway_sees_the_start_of_the_body(client, grant, origin):
    grant(approve="yes")
    id = client.start(f"printf 'a\\033b' | {STATUS} -d @- {URL}")
    params = answer(client, "approve", id, result=ALLOW)
    assert params.items() >= {"body": r"a\x1bb", "body_length": 3, "body_truncated": False}.items()
    assert client.result(id)["stdout"] == "200 " and origin.requests[0].body == b"a\x1bb"


def test_a_gateway_is_not_asked_for_a_person_and_cannot_answer(server, client, grant, origin):
    grant(approve="person")
    id = client.start(f"{STATUS} {URL}")
    request = approvals.next_request(server.caller)
    client.send(id=request["id"], result=ALLOW)
    assert client.run("true")["exit_code"] == 0 and origin.connections == 0
    approvals.answer(server.caller, "approve")
    assert client.result(id)["stdout"] == "200 " and client.unread == []


def test_the_gateway_is_told_when_a_source_is_why_it_is_asked(server, client, grant):
    private = server.caller.mkdir(server.caller.base / "private")
    grant(approve="yes", read=private)
    policy = server.policy.read_text().replace("[trust]\n", "[trust]\ntester/web = tight + out\n")
    server.write_policy(policy + "[source web]\ngrants = out\n")
    id = client.start(f"{STATUS} {URL}; {STATUS} {URL}")
    before, after = (answer(client, "approve", id, result=ALLOW)["reason"] for _ in range(2))
    assert before is None and "web" in after and client.result(id)["stdout"] == "200 200 "


def test_any_other_answer_is_a_refusal(client, grant, origin):
    grant(approve="yes")
    wrong = [True, None, {}, "allow", {"allow": "true"}, {"allow": 1}, [ALLOW]]
    wrong += [{"allow": False, "reason": reason} for reason in (5, "ż" * 100_000, "a\0\r\nb")]
    error = {"error": {"code": 1, "message": "no"}}
    answers = [{"result": result} for result in wrong] + [error, error | {"result": ALLOW}]
    for fields in answers:
        id = client.ask("fetch", url=URL)
        answer(client, "approve", id, **fields)
        assert client.result(id)["status"] == 403, fields
    assert origin.connections == 0
    id = client.ask("fetch", url=URL)
    answer(client, "approve", id, result=ALLOW)
    assert client.result(id)["status"] == 200


def test_an_answer_reaches_only_the_request_that_it_names(server, client, grant, origin):
    grant(approve="yes")
    ids = [client.ask("fetch", url=URL + name) for name in ("first", "second")]
    first, second = (client.expect("approve", id)["id"] for id in ids)
    other = server.connect()
    other.send(id=first, result=ALLOW)
    other.call("explain")
    client.send(id=second, result=ALLOW)
    client.send(id=first, result={"allow": False})
    client.send(id=first, result=ALLOW)
    assert [client.result(id)["status"] for id in ids] == [403, 200]
    assert origin.targets == ["/second"]


def test_the_gateway_cannot_allow_what_the_policy_denies(client, grant):
    grant(approve="yes")
    assert client.call("fetch", url="https://b.test/")["status"] == 403 and client.unread == []


@on_both
def test_a_gateway_that_can_answer_no_more_refuses(client, grant, origin):
    grant(approve="yes")
    id = client.start(f"{STATUS} {URL}; {STATUS} {URL}")
    client.expect("approve", id)
    client.half_close()
    assert client.result(id)["stdout"] == "403 403 " and origin.connections == 0


def test_a_gateway_that_is_gone_refuses(server, client, grant, origin):
    grant(approve="yes")
    client.expect("approve", client.start(f"{STATUS} {URL}"))
    client.close()
    wait_until(server.audit, "the run to end")
    alone = server.caller.run("--policy", server.policy, *AGENT, "-c", f"{STATUS} {URL}")
    assert alone.stdout == "403 " and origin.connections == 0


# Capabilities


@on_both
def test_a_command_calls_a_function_of_the_gateways(server, client, grant):
    grant(capabilities="send_mail", allow=None, resolve=None, ca_file=None)
    arguments = {"to": "żaneta", "lines": [1, None, "\n"]}
    id = client.start(f"call send_mail {shlex.quote(json.dumps(arguments))}", session="s")
    params = answer(client, "call", id, result={"sent": [True, "ż"]})
    expected = {"agent": "tester", "trust": "host", "session": "s", "grant": "out"}
    assert params.items() >= (expected | {"name": "send_mail", "arguments": arguments}).items()
    result = client.result(id)
    assert (result["exit_code"], json.loads(result["stdout"])) == (0, {"sent": [True, "ż"]})
    assert any("send_mail" in str(line) for line in server.audit(None) if line["event"] != "run")


@pytest.mark.parametrize(
    "value", [None, False, 0, "a\0b", "x" * 59_998], ids=lambda value: ascii(value)[:9]
)
def test_a_function_may_return_any_json(client, grant, value):
    grant(capabilities="f")
    id = client.start("call f {}")
    answer(client, "call", id, result=value)
    result = client.result(id)
    assert (result["exit_code"], json.loads(result["stdout"])) == (0, value)


def test_a_function_that_fails_fails_the_call(client, grant):
    grant(capabilities="f")
    id = client.start("for _ in 1 2 3; do call f {} || echo failed; done")
    answer(client, "call", id, error={"code": 1, "message": "mailbox full"})
    answer(client, "call", id, result="x" * 100_000)
    client.expect("call", id)
    client.half_close()
    result = client.result(id)
    assert result["stdout"] == "failed\n" * 3 and "mailbox full" in result["stderr"]


@pytest.mark.parametrize("loses", ["grant", "privacy"])
@pytest.mark.parametrize("reply", [{"result": "mail"}, {"error": {"code": 1, "message": "mail"}}])
def test_a_calls_reply_meets_a_source(server, client, loses, reply):
    papers = server.caller.mkdir(server.caller.base / "papers")
    rows = "loose + out + papers" if loses == "privacy" else "loose + out"
    server.write_policy(
        f"[trust]\ntester/host = {rows}\ntester/mail = {rows if loses == 'privacy' else 'loose'}\n"
        f"*/* = loose\n[level loose]\nrung = 1\n[grant papers]\nread = {papers}\n"
        "[grant out]\ncapabilities = f\n[source mail]\ngrants = out\n"
    )
    id = client.start("call f {}; call f {}", session="s")
    answer(client, "call", id, **reply)
    result = client.result(id)
    assert result["sources"][0]["by"] == "a reply from f under [grant out]"
    assert result["exit_code"] != 0 and "met the source mail" in result["stderr"]
    assert client.run("call f {}", session="s")["exit_code"] != 0 and client.unread == []


def test_only_a_listed_function_with_json_reaches_the_gateway(server, client, grant):
    grant(capabilities="listed")
    for command in ("call unlisted {}", "call listed '{'", "call listed/../x {}"):
        result = client.run(command)
        assert result["exit_code"] not in (0, 127) and result["stderr"], command
    assert client.run("call listed {}", trust="web")["exit_code"] != 0
    assert client.unread == []
    assert any("unlisted" in str(line) for line in server.audit(None) if line["event"] != "run")


def test_many_large_answers_at_once_all_arrive(client, grant):
    grant(capabilities="f")
    id = client.start("for i in $(seq 20); do call f >out$i & done; wait; cat out* | wc -l")
    questions = [client.expect("call", id) for _ in range(20)]
    for question in questions:
        client.send(id=question["id"], result="x" * 59_000)
    assert client.result(id)["stdout"] == "20\n"
