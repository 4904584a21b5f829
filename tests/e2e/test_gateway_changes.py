"""The socket's `changes`, `undo` and `accept`."""

import fcntl
import os

import pytest

from support.gateway import BAD_PARAMETER, POLICY, REFUSED, Session, on_both
from support.workspace import snapshot

pytest_plugins = ["support.gateway"]


def call(client, method, **params):
    return client.call(method, agent=None, trust=None, **params)


def error(client, method, code, **params):
    return client.error(client.ask(method, agent=None, trust=None, **params), code)["message"]


@on_both
def test_a_run_is_listed_and_undone(server, client):
    server.caller.write("old", "1\n")
    assert client.run("true")["changes"] is None
    run = client.run("rm old; echo 2 >new", snapshot=True)
    assert (run["changes"]["added"], run["changes"]["deleted"]) == (["new"], ["old"])
    listed = call(client, "changes", run=run["id"], diff=True, paths=["new"])
    assert (listed["added"], listed["deleted"]) == (["new"], []) and "\n+2\n" in listed["diff"]
    server.caller.write("new", "mine")
    undone = call(client, "undo", run=run["id"], workdir=str(client.workdir))
    assert (undone["added"], undone["conflicts"]) == (["old"], ["new"])
    forced = call(client, "undo", run=run["id"], force=True)
    assert os.listdir(client.workdir) == ["old"]
    call(client, "undo", run=forced["id"])
    assert (client.workdir / "new").read_text() == "mine"


def test_a_sessions_held_files_are_shown_and_accepted(server, client):
    server.write_policy(POLICY.replace("[defaults]", "[defaults]\nhold = .envrc") + "[grant out]\n")
    session = Session(client, snapshot=True)
    run = session.sh("echo planted >.envrc; echo x >new")
    assert run["held"] == [".envrc"] and "osabox accept" in run["stderr"]
    waiting = call(client, "changes", session="dev", diff=True, held=True)
    assert waiting["held"] == [".envrc"] and waiting["diff"].endswith("\n+planted\n")
    call(client, "undo", session="dev")
    assert os.listdir(client.workdir) == []
    assert call(client, "accept", run=run["id"])["added"] == [".envrc"]
    assert (client.workdir / ".envrc").read_text() == "planted\n"
    assert call(client, "changes", run=run["id"])["held"] == []


def hide(server):
    keys = "[defaults]\nhide = .env*, !*.example, /keys/"
    server.write_policy(POLICY.replace("[defaults]", keys) + "[grant out]\n")


def test_hidden_files_are_neither_shown_nor_undone(server, client):
    hide(server)
    hidden = ["keys/one", "linked", "sub/.env.local"]
    for name in hidden[:2]:
        server.caller.write(name, "old secret\n")
    server.caller.symlink(".env", "linked")
    running = client.hold(snapshot=True)
    for name in hidden:
        server.caller.write(name, "new secret\n")
    server.caller.write(".env.example", "public\n")
    server.caller.write("released", "")
    run = client.result(running)["id"]

    listed = call(client, "changes", run=run, diff=True)
    assert listed["skipped"] == ["keys", "linked", "sub/.env.local"]
    assert "+public" in listed["diff"] and "secret" not in listed["diff"]
    assert call(client, "changes", run=run, paths=["released"])["skipped"] == []
    assert call(client, "changes", run=run, paths=["keys/one"], diff=True)["diff"] == ""
    undone = call(client, "undo", run=run, force=True)
    assert undone["deleted"] == [".env.example", "released"]
    assert undone["skipped"] == listed["skipped"]
    assert {(client.workdir / name).read_text() for name in hidden} == {"new secret\n"}

    assert "+new secret" in server.caller.osabox("changes", "--diff", run).check()
    server.caller.osabox("undo", run).check()
    assert (client.workdir / "linked").read_text() == "old secret\n"


def test_force_does_not_clear_a_hidden_file_out_of_the_way(server, client):
    hide(server)
    server.caller.write("conf", "a file\n")
    run = client.run("rm conf; mkdir conf", snapshot=True)["id"]
    secret = server.caller.write("conf/.env", "secret\n")
    assert call(client, "undo", run=run, force=True)["conflicts"] == ["conf"]
    assert secret.exists()
    secret.rename(secret.with_name("plain"))
    assert call(client, "undo", run=run, force=True)["conflicts"] == []


def test_no_parameter_turns_the_levels_snapshot_off(server, client):
    server.write_policy(
        POLICY.replace("[defaults]", "[defaults]\nsnapshot = yes") + "[grant out]\n"
    )
    assert client.run("echo x >new", snapshot=False)["changes"]["added"] == ["new"]


def test_a_call_that_waits_for_the_store_holds_up_no_other(server, client):
    run = client.run("echo x >new", snapshot=True)["id"]
    store = os.open(*server.caller.state.glob("workspaces/*"), os.O_RDONLY)
    try:
        fcntl.flock(store, fcntl.LOCK_EX)
        waiting = client.ask("undo", agent=None, trust=None, run=run)
        assert client.run("ls")["stdout"] == "new\n"
    finally:
        os.close(store)
    assert client.result(waiting)["deleted"] == ["new"]


def test_a_persons_commands_are_out_of_reach(server, client):
    run = snapshot(server.caller, "echo x >new", "--session", "mine")["id"]
    for method in ("changes", "undo", "accept"):
        error(client, method, REFUSED, run=run)
        error(client, method, REFUSED, session="mine", workdir=str(client.workdir))
    assert os.listdir(client.workdir) == ["new"]


def test_bad_parameters_undo_nothing(client):
    run = client.run("echo x >new", snapshot=True)["id"]
    wrong = [{"run": None}, {"run": ""}, {"paths": []}, {"paths": [""]}, {"paths": "new"}]
    for params in [*wrong, {"force": 1}, {"diff": True}, {"workdir": "relative"}]:
        assert next(iter(params)) in error(client, "undo", BAD_PARAMETER, **{"run": run} | params)
    for path in ("../new", "/etc/passwd"):
        error(client, "undo", REFUSED, run=run, paths=[path])
    assert os.listdir(client.workdir) == ["new"]


@pytest.mark.not_sanitized("it writes 33M")
def test_a_patch_that_is_too_long_is_refused(client):
    run = client.run("yes $(seq 100) | head -c 33M >large", snapshot=True)["id"]
    assert "32 MiB" in error(client, "changes", REFUSED, run=run, diff=True)
