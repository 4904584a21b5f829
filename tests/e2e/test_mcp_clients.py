"""`osabox mcp` under the official TypeScript clients, which check every message and schema."""

import shutil

import pytest

from support import BUILD, TOP, program
from support.origin_client import AGENT, STATUS, Egress

pytest_plugins = ["support.origin_fixtures"]

MODULES = BUILD / "npm-mcp/node_modules"

pytestmark = [
    pytest.mark.slow("it needs packages from npm"),
    pytest.mark.not_sanitized("test_mcp.py covers the same code"),
    pytest.mark.skipif(
        not (MODULES.exists() and shutil.which("node")),
        reason="needs the MCP clients, which ./dev test --all fetches if it has npm",
    ),
]


@pytest.mark.parametrize(
    ("mode", "revision"), [("sdk", None), ("legacy", "2025-11-25"), ("auto", "2026-07-28")]
)
def test_an_official_client(root, mode, revision):
    """As root, since the checkout may be closed to others."""
    client = (shutil.which("node"), TOP / "tests/support/mcp_client.cjs", MODULES, mode)
    run = root.call(*client, program("osabox"), "mcp", "--snapshot")
    assert run.status == 0, run
    seen = run.json()
    assert (seen.get("revision"), seen["errors"]) == (revision, [])
    assert {"exec_command", "undo_changes"} <= set(seen["tools"])
    assert seen["read"]["content"] == "héllo" and seen["missing"]["failed"]
    assert (seen["typed"]["output"], seen["typed"]["exit_code"]) == ("hi\n", 0)
    assert seen["progress"] and seen["cancelled"]
    assert seen["changes"]["added"] == seen["undone"]["deleted"] == ["a"]
    assert root.osabox("session", "list", "--json").json() == []


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_an_official_client_asks_its_user(root, origin, certificates, mode, revision):
    Egress(root, origin, certificates).grant(approve="person")
    script = f"{STATUS} https://a.test/one; {STATUS} https://a.test/two"
    client = (shutil.which("node"), TOP / "tests/support/mcp_elicit_client.cjs", MODULES, mode)
    run = root.call(*client, script, program("osabox"), "mcp", *AGENT)
    assert run.status == 0, run
    seen = run.json()
    assert (seen["revision"], seen["output"], len(seen["asked"])) == (revision, "200 403 ", 2)
    assert origin.targets == ["/one"]
