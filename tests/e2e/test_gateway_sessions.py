"""Sessions on the socket: commands, jobs, files, ports, and which sessions a socket reaches."""

import base64

import pytest

from support.gateway import (
    NO_SESSION,
    Session,
    on_both,
)

pytest_plugins = ["support.gateway", "support.origin_fixtures"]

MIB = 1 << 20
GRANT = "[grant out]\n"


@pytest.fixture
def session(client):
    return Session(client)


def in_base64(data):
    return base64.b64encode(data).decode()


@on_both
def test_a_session_keeps_its_sandbox(server, client, session):
    assert (session.started["session"], session.started["level"]) == ("dev", "loose")
    session.sh("echo kept > /tmp/note; mkdir sub")
    result = session.sh(
        "cat /tmp/note - ; pwd; echo $A >&2; exit 3", stdin="in\n", env={"A": "b"}, chdir="sub"
    )
    assert (result["exit_code"], result["stderr"]) == (3, "b\n")
    assert result["stdout"] == f"kept\nin\n{client.workdir}/sub\n"
    fresh = client.run("cat /tmp/note", session="dev")
    assert fresh["exit_code"] == 1 and fresh.keys() == result.keys()
    assert [line["id"] for line in server.audit()].count(result["id"]) == 1
    assert Session(client).started["id"] == session.started["id"]
    with pytest.raises(AssertionError, match="is there already"):
        Session(client, trust="web")
    assert [each["session"] for each in client.call("session.list")["sessions"]] == ["dev"]
    assert session.call("session.stop") == {}
    assert client.call("session.list") == {"sessions": []}
    session.error("session.exec", NO_SESSION, command="true")
    session.error("session.stop", NO_SESSION)
