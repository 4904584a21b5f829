"""Requests that wait for a person: `approve = person`, and osaboxctl approvals, approve and deny."""

import os
import time

import pytest

from support.approvals import answer, next_request, waiting
from support.caller import wait_until
from support.origin import chunk
from support.origin_client import AGENT, CURL, STATUS
from support.places import TOP, program
from support.session import Session

pytest_plugins = ["support.origin_fixtures"]

URL = "https://a.test/"


@pytest.fixture
def person(egress):
    egress.grant(allow="*", approve="person")
    return egress.caller


def start(caller, *requests, options=()):
    return caller.start(*AGENT, *options, "-c", "; ".join(f"{STATUS} {each}" for each in requests))


def test_a_request_waits_and_an_answer_holds_for_it_alone(caller, person, egress, origin):
    process = start(caller, f"-d note '{URL}one?q=1'", f"{URL}two", options=["--session", "s"])
    request = next_request(caller)
    expected = {"agent": "tester", "trust": "host", "session": "s", "grant": "out"}
    expected |= {"method": "POST", "url": f"{URL}one?q=1", "uid": caller.uid, "reason": None}
    expected |= {"body": "note", "body_length": 4, "body_truncated": False}
    assert request.items() >= expected.items() and origin.connections == 0
    shown = caller.ctl("approvals").check()
    assert all(word in shown for word in (request["id"], "tester", "POST", "one?q=1", "note"))
    told = next(line for line in process.stderr if b"waits" in line)
    assert f"osaboxctl approve {request['id']}".encode() in told
    answer(caller, "approve")
    assert caller.ctl("approve", request["id"]).status == 1
    answer(caller, "deny")
    run = caller.finish(process)
    assert run.stdout == "200 403 " and "a person denied it" in run.stderr
    assert [(each.target, each.body) for each in origin.requests] == [("/one?q=1", b"note")]
    assert [line.get("approved_by") for line in egress.audit()] == ["person", None]


def test_no_answer_is_a_refusal(egress, origin):
    egress.grant(approve="person", approve_timeout="1s")
    with egress.inside() as inside:
        reply = inside.https().get()
        assert reply.status == 403 and "no answer came in time" in reply.text
        assert waiting(egress.caller) == [] and origin.connections == 0


def test_a_request_that_is_given_up_leaves_the_list(person, egress):
    with egress.inside() as inside:
        client = inside.https()
        client.ask()
        next_request(person)
        client.socket.close()
        wait_until(lambda: not waiting(person), "the request to go")


def test_an_answer_for_a_session_holds_for_that_host_in_later_runs(person, origin):
    process = start(person, URL, f"{URL}again", options=["--session", "kept"])
    answer(person, "approve", "--session")
    assert person.finish(process).stdout == "200 200 "
    (stored,) = (person.state / "approvals").iterdir()
    assert (
        stored.read_text() == (TOP / "tests/fixtures/approvals/version-1" / stored.name).read_text()
    )

    process = start(person, URL, "https://b.test/", options=["--session", "kept"])
    assert answer(person, "deny")["host"] == "b.test"
    assert person.finish(process).stdout == "200 403 "
    for session, age in (("other", 0), ("kept", 25 * 3600)):
        os.utime(stored, (time.time() - age,) * 2)
        process = start(person, URL, options=["--session", session])
        answer(person, "deny")
        assert person.finish(process).stdout == "403 "


def test_with_no_session_it_holds_for_the_run_and_frees_those_that_wait(person, egress):
    with egress.inside() as inside:
        clients = [inside.https(), inside.https()]
        for client in clients:
            client.ask()
        wait_until(lambda: len(waiting(person)) == 2, "both to wait")
        person.ctl("approve", "--session", waiting(person)[0]["id"]).check()
        assert [client.reply().status for client in clients] == [200, 200]
        assert inside.https().get().status == 200
    assert list((person.state / "approvals").iterdir()) == []


def test_the_preview_is_harmless_and_the_body_arrives_whole(person, egress, origin):
    body = b"\x1b[2J\0\xff\r\n\xe2\x80\xae" + b"x" * 100_000
    with egress.inside() as inside:
        client = inside.https()
        client.ask("/", f"Content-Length: {len(body)}", method="PUT")
        client.send(body[:20_000])
        request = next_request(person)
        assert request["body"] == r"\x1b[2J\x00\xff\x0d\x0a\xe2\x80\xae" + "x" * (1024 - 11)
        assert (request["body_length"], request["body_truncated"]) == (len(body), True)
        shown = person.ctl("approvals").check()
        assert shown.replace("\n", "").isprintable() and "only its start" in shown
        answer(person, "approve")
        client.send(body[20_000:])
        assert client.reply().status == 200

        client.ask("/", "Transfer-Encoding: chunked", "Expect: 100-continue", method="PUT")
        assert client.socket.recv(100).startswith(b"HTTP/1.1 100 ")
        client.send(chunk(b"early"))
        request = answer(person, "approve")
        assert [request[f"body{end}"] for end in ("", "_length", "_truncated")] == [
            "early",
            None,
            True,
        ]
        client.send(chunk(b" and late") + chunk(b""))
        assert client.reply().status == 200
    assert [each.body for each in origin.requests] == [body, b"early and late"]


def test_the_preview_has_no_secret(egress, origin):
    key, user = "sk-0123456789abcdefghij", egress.caller
    user.ctl("secret", "set", "api", input=key).check()
    egress.grant("[secret api]\nenv = KEY\nhosts = a.test\n", approve="person", secrets="api")
    user.write("body", key + "." * 980 + key)
    process = start(user, f'-H "Authorization: $KEY" -d @- {URL}?{key} <body')
    request = answer(user, "approve")
    assert "osabox-placeholder" in request["body"] and key[:4] not in str(request)
    assert user.finish(process).stdout == "200 "
    assert origin.requests[0].headers["Authorization"] == key


def test_any_host_is_resolved_inside_and_a_named_host_does_not_wait(egress, origin):
    more = egress.section("named", allow="b.test")
    egress.grant(more, row="walled + out + named", allow="*", approve="person")
    process = start(egress.caller, "https://b.test/", "--noproxy '*' https://x.y.a.test/")
    assert answer(egress.caller, "approve")["host"] == "x.y.a.test"
    assert egress.caller.finish(process).stdout == "200 200 "


def test_an_approval_does_not_lift_the_address_rules(person, origin):
    process = person.start(*AGENT, "-c", f"{CURL} --noproxy '' https://127.0.0.1:{origin.port}/")
    answer(person, "approve")
    assert "not public" in person.finish(process).stdout and origin.connections == 0


@pytest.mark.parametrize(
    "keys", [{}, {"approve": "yes"}, {"approve": "person", "allow": "*/path"}], ids=str
)
def test_only_a_person_may_be_asked_about_any_host(egress, keys):
    egress.grant(**{"allow": "*"} | keys)
    checked = egress.caller.ctl("policy", "check")
    assert checked.status == 1 and "allow" in checked.stderr
    egress.grant(allow="*", approve="person")
    egress.caller.ctl("policy", "check").check()
    assert "person" in egress.caller.ctl("policy", "show").check()
    assert egress.caller.run("--allow", "*", "--", "true").status == 125


# Speaks to the run as osaboxctl does, and makes the ticket if it can.
ANSWERER = """
import contextlib, socket, sys
run, id, directory = sys.argv[1:]
with contextlib.suppress(OSError):
    open(f"{directory}/{id}.once.0", "w").close()
with socket.socket(socket.AF_UNIX) as call:
    call.bind(f"\\0osabox/verdict/{id}.once.0")
    call.connect(f"\\0osabox/run/{run}")
    print(call.recv(1000))
"""


def test_nothing_in_a_sandbox_can_answer(caller, person, origin):
    process = start(caller, URL)
    request = next_request(caller)
    tickets = caller.mkdir(caller.state / "approvals")
    command = ["python3", "-ISc", ANSWERER, request["run"], request["id"], tickets]
    assert "ConnectionRefusedError" in caller.call(*caller.launch(*AGENT, "--", *command)).stderr
    shared_network = [program("osabox-bwrap"), "--ro-bind", "/", "/"]
    assert "takes answers only from" in caller.call(*shared_network, *command).check()
    assert next_request(caller) == request and origin.connections == 0
    caller.call(*command).check()
    assert caller.finish(process).stdout == "200 "


def test_only_its_user_and_root_can_answer(person, root, origin):
    theirs = start(person, URL)
    (request,) = wait_until(lambda: waiting(root, of=person), "root to see it")
    root.ctl("approve", request["id"]).check()
    assert request["uid"] == person.uid and person.finish(theirs).stdout == "200 "
    root.write_policy((person.config / "policy.ini").read_text())
    roots = start(root, URL)
    request = next_request(root)
    assert waiting(person, of=root) == [] and person.ctl("approve", request["id"]).status == 1
    answer(root, "deny")
    assert root.finish(roots).stdout == "403 "


def test_a_kept_session_asks_for_its_commands_and_its_jobs(person):
    session = Session(person, *AGENT)
    process = person.spawn(*session.argv("-c", f"{STATUS} {URL}"))
    assert answer(person, "approve")["session"] == "dev"
    run = person.finish(process)
    assert run.stdout == "200 " and "osaboxctl approve" in run.stderr
    job = session.background(f"{STATUS} {URL}")
    answer(person, "approve", "--session")
    session.wait_for_output(job, "200")
    assert session.sh(f"{STATUS} {URL}").stdout == "200 "


def test_an_answer_for_the_session_does_not_outlast_a_source(egress):
    user = egress.caller
    more = egress.section("web", allow="b.test") + "[source web]\ngrants = web\n"
    private = user.mkdir(user.base / "private")
    egress.grant(more, row="walled + out + web", read=private, approve="person")
    process = start(user, URL, URL, "https://b.test/", URL, URL, options=["--session", "s"])
    assert answer(user, "approve", "--session")["reason"] is None
    assert "web" in answer(user, "approve", "--session")["reason"]
    assert user.finish(process).stdout == "200 " * 5
