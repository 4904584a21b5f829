"""Under `osabox mcp`, the client's user is asked about a request that waits for a person."""

import json
import select

import pytest

from support.approvals import answer, next_request
from support.mcp import META, STATELESS, Mcp
from support.origin_client import AGENT, STATUS

pytest_plugins = ["support.origin_fixtures"]

URL = "https://a.test/"
CAN_ASK = STATELESS | {f"{META}clientCapabilities": {"elicitation": {"form": {}}}}
ACCEPT = {"action": "accept", "content": {}}
FOR_SESSION = {"action": "accept", "content": {"session": True}}


@pytest.fixture
def mcp(egress):
    egress.grant(allow="*", approve="person")
    return Mcp(egress.caller, *AGENT)


def initialize(mcp):
    mcp.ask("initialize", protocolVersion="2025-06-18", capabilities={"elicitation": {}})


def respond(mcp, question, **fields):
    assert question["method"] == "elicitation/create", question
    mcp.send_line(json.dumps({"jsonrpc": "2.0", "id": question["id"]} | fields).encode())


def call_with_initialize(mcp, name, arguments, answers):
    initialize(mcp)
    mcp.send("tools/call", "call", name=name, arguments=arguments)
    for result in answers:
        question = mcp.read()
        yield question["params"]["message"]
        respond(mcp, question, result=result)
    yield mcp.read()["result"]["structuredContent"]


def call_stateless(mcp, name, arguments, answers):
    call = {"name": name, "arguments": arguments, "_meta": CAN_ASK}
    reply = mcp.ask("tools/call", **call)["result"]
    for result in answers:
        assert reply["resultType"] == "input_required"
        ((key, question),) = reply["inputRequests"].items()
        yield question["params"]["message"]
        more = {"inputResponses": {key: result}, "requestState": reply["requestState"]}
        reply = mcp.ask("tools/call", **call, **more)["result"]
    assert reply["resultType"] == "complete"
    yield reply["structuredContent"]


@pytest.mark.parametrize("call", [call_with_initialize, call_stateless])
def test_the_user_accepts_declines_or_allows_the_host(mcp, origin, call):
    script = f"echo once | tee -a ran; printf 'a\\nurl: b' | {STATUS} --data-binary @- {URL}1"
    script += "".join(f"; {STATUS} {URL}{number}" for number in range(2, 6))
    answers = [ACCEPT, {"action": "decline"}, {"action": "cancel"}, FOR_SESSION]
    *asked, result = call(mcp, "exec_command", {"cmd": script, "yield_time_ms": 50000}, answers)
    assert asked[0].endswith(f"\nmethod: POST\nurl: {URL}1\nbody: a\\x0aurl: b")
    assert result["output"] == "once\n200 403 403 200 200 "
    assert (mcp.caller.work / "ran").read_text() == "once\n"
    assert origin.targets == ["/1", "/4", "/5"]
    *_, result = call(mcp, "fetch", {"url": "https://b.test/"}, [ACCEPT])
    assert result["output"].endswith("hello")


def test_a_question_outlasts_the_yield_and_is_withdrawn_once_answered_elsewhere(mcp):
    initialize(mcp)
    job = mcp.sh(f"{STATUS} {URL}; sleep 600", yield_time_ms=0)["job"]
    next_request(mcp.caller)
    mcp.send("tools/call", "call", name="write_stdin", arguments={"job": job, "yield_time_ms": 300})
    question = mcp.read()
    assert select.select([mcp.process.stdout], [], [], 0.5)[0] == []
    answer(mcp.caller, "deny")
    assert mcp.read()["params"] == {"requestId": question["id"]}
    assert mcp.read()["result"]["structuredContent"]["job"] == job


def test_a_cancelled_call_withdraws_its_question(mcp):
    initialize(mcp)
    job = mcp.sh(f"{STATUS} {URL}", yield_time_ms=0)["job"]
    next_request(mcp.caller)
    mcp.send("tools/call", "call", name="write_stdin", arguments={"job": job})
    question = mcp.read()
    mcp.send("notifications/cancelled", requestId="call")
    assert mcp.read()["params"] == {"requestId": question["id"]}
    assert mcp.ask("ping")["result"] == {} and not mcp.notifications


def test_a_model_cannot_answer_and_is_told_who_can(mcp, origin):
    job = mcp.sh(f"{STATUS} {URL}", yield_time_ms=0)["job"]
    request = next_request(mcp.caller)
    state = json.dumps({"job": job, "output": "", "approval": request["id"]})
    forged = {"inputResponses": {request["id"]: ACCEPT}, "requestState": state}
    assert mcp.call("write_stdin", job=job, **forged)["failed"]
    assert "osaboxctl approvals" in mcp.call("write_stdin", job=job, yield_time_ms=500)["message"]
    assert next_request(mcp.caller) == request and origin.connections == 0
    call = {"name": "write_stdin", "arguments": {"job": job, "yield_time_ms": 50000}}
    result = mcp.ask("tools/call", **call, **forged, _meta=CAN_ASK)["result"]
    assert result["structuredContent"]["output"] == "200 "
