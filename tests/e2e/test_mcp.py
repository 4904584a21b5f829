"""`osabox mcp`, in raw JSON-RPC."""

import json
import re
import signal
import socket

import pytest

from support import wait_until
from support.mcp import META, STATELESS, Mcp
from support.origin_client import AGENT

pytest_plugins = ["support.origin_fixtures"]

ALWAYS = ["exec_command", "write_stdin", "read_file", "write_file"]
GUARDED = """
[trust]
*/* = guarded
[level guarded]
rung = 1
snapshot = yes
hide = .env
hold = hooks/
[grant ports]
publish = 20000-65535
"""


def sessions(caller):
    return caller.osabox("session", "list", "--json").json()


def guarded(caller, *options):
    caller.write_policy(GUARDED)
    return Mcp(caller, "--level", "guarded", *options)


# The protocol


def test_initialize_gives_the_revision_asked_for_or_the_newest(user):
    mcp = Mcp(user)
    for wanted, given in (("2025-06-18",) * 2, ("2025-11-25",) * 2, ("1999-01-01", "2025-11-25")):
        result = mcp.ask("initialize", protocolVersion=wanted, capabilities={})["result"]
        assert (result["protocolVersion"], result["capabilities"]) == (given, {"tools": {}})
    mcp.send("notifications/initialized")
    assert mcp.ask("ping")["result"] == {}
    result = mcp.ask("tools/call", name="exec_command", arguments={"cmd": "echo hi"})["result"]
    assert result["structuredContent"]["output"] == "hi\n" and "resultType" not in result


def test_the_stateless_revision(user):
    mcp = Mcp(user)
    found = mcp.ask("server/discover", _meta=STATELESS)["result"]
    assert found["supportedVersions"] == ["2026-07-28", "2025-11-25", "2025-06-18"]
    for result in (found, mcp.ask("tools/list", _meta=STATELESS)["result"]):
        assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
        assert result["ttlMs"] == 0 and result["_meta"][f"{META}serverInfo"]["name"] == "osabox"
    error = mcp.ask("tools/list", _meta=STATELESS | {f"{META}protocolVersion": "1"})["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": found["supportedVersions"], "requested": "1"}
    half = {f"{META}protocolVersion": "2026-07-28"}
    assert mcp.ask("tools/list", _meta=half)["error"]["code"] == -32602


def test_bad_messages_get_errors_and_the_server_goes_on(user):
    mcp = Mcp(user)
    for line, code in ((b"{", -32700), (b"[]", -32600), (b"[" * 100000, -32700)):
        mcp.send_line(line)
        assert mcp.read()["error"]["code"] == code
    for method in ("resources/list", "run", "accept", "session.start"):
        assert mcp.ask(method)["error"]["code"] == -32601
    for call in ({}, {"name": "fetch"}, {"name": "undo_changes"}, {"name": "read_file\0"}):
        assert mcp.ask("tools/call", **call)["error"]["code"] == -32602
    assert mcp.ask("tools/call", name="read_file", arguments=[])["error"]["code"] == -32602
    mcp.send("notifications/cancelled")
    mcp.send("tools/call", name="exec_command", arguments={"cmd": "touch unasked"})
    assert mcp.sh("ls")["output"] == ""
    run = mcp.close()
    assert (run.status, run.stdout) == (0, "")


def test_errors_are_of_the_form_that_the_protocol_has(user):
    mcp = Mcp(user)
    mcp.send_line(b"x" * (17 << 20))
    reply = mcp.read()
    assert "id" not in reply and reply["error"]["code"] == -32600
    assert mcp.ask("server/discover")["error"]["code"] == -32602


def test_a_state_is_taken_only_by_a_tool_that_gives_one(user):
    mcp = Mcp(user)
    job = mcp.sh("cat", yield_time_ms=0)["job"]
    call = {"name": "write_file", "arguments": {"path": "a", "content": "b"}, "_meta": STATELESS}
    state = json.dumps({"job": job, "output": ""})
    assert mcp.ask("tools/call", **call, requestState=state)["error"]["code"] == -32602
    assert not mcp.ask("tools/call", **call, requestState=None)["result"]["isError"]
    assert (user.work / "a").read_text() == "b"


def test_progress_comes_and_a_cancelled_command_is_killed_with_no_reply(user):
    mcp = Mcp(user)
    call = {"name": "exec_command", "arguments": {"cmd": "sleep 600", "yield_time_ms": 50000}}
    mcp.send("tools/call", "slow", **call, _meta={"progressToken": "p"})
    progress = mcp.read()
    assert progress["method"] == "notifications/progress"
    assert progress["params"]["progressToken"] == "p" and progress["params"]["progress"] > 0
    assert mcp.sh("echo meanwhile")["output"] == "meanwhile\n"
    mcp.send("notifications/cancelled", requestId="slow")
    wait_until(lambda: sessions(user)[0]["jobs"] == 0, "the job to end")
    assert '"slow"' not in mcp.close().stdout


def test_a_cancelled_wait_leaves_the_output_for_the_next(user):
    mcp = Mcp(user)
    job = mcp.sh("read go; echo early; sleep 600", yield_time_ms=0)["job"]
    arguments = {"job": job, "chars": "\n", "yield_time_ms": 50000}
    mcp.send(
        "tools/call", "slow", name="write_stdin", arguments=arguments, _meta={"progressToken": "p"}
    )
    assert mcp.read()["method"] == "notifications/progress"
    mcp.send("notifications/cancelled", requestId="slow")
    output = wait_until(
        lambda: mcp.call("write_stdin", job=job, yield_time_ms=100)["output"], "the output"
    )
    assert output == "early\n"


def test_a_call_that_came_before_the_end_of_input_is_answered(user):
    call = {"name": "exec_command", "arguments": {"cmd": "echo hi"}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    result = user.osabox("mcp", input=line + "\n").json()["result"]
    assert result["structuredContent"]["output"] == "hi\n"


def test_a_refused_sandbox_is_said_on_stderr(user):
    run = user.osabox("mcp", "--level", "none-such")
    assert (run.status, run.stdout) == (125, "") and "none-such" in run.stderr


# The session


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_its_session_ends_with_it(user, ending):
    mcp = Mcp(user)
    assert mcp.sh("sleep 600", yield_time_ms=0)["job"] and len(sessions(user)) == 1
    if ending:
        mcp.process.send_signal(ending)
    mcp.close()
    assert ending == signal.SIGKILL or sessions(user) == []
    wait_until(lambda: not list(user.state.glob("sessions/*")), "the session to go")


def test_a_session_that_was_there_is_joined_and_left_unless_its_walls_differ(user):
    user.osabox("session", "start", "dev").check()
    mcp = Mcp(user, "--session", "dev")
    mcp.sh("echo kept >/tmp/note")
    mcp.close().check()
    assert user.osabox("session", "exec", "dev", "-c", "cat /tmp/note").check() == "kept\n"
    mcp = Mcp(user, "--session", "dev")
    user.osabox("session", "stop", "dev").check()
    user.osabox("session", "start", "dev", "--rw", user.mkdir(user.base / "more")).check()
    result = mcp.sh("true")
    assert result["failed"] and "another sandbox" in result["message"]


def test_after_the_session_has_ended_a_call_starts_it_again_and_undo_reaches_back(user):
    mcp = Mcp(user, "--snapshot", "--idle", "1s")
    mcp.sh("touch first /tmp/gone")
    wait_until(lambda: sessions(user) == [], "the session to be idle")
    result = mcp.sh("touch second; test ! -e /tmp/gone")
    assert result["exit_code"] == 0
    assert "idle" in result["message"] and "new sandbox" in result["message"]
    assert mcp.call("undo_changes")["deleted"] == ["first", "second"]
    mcp.close()
    assert sessions(user) == []


# Commands


def test_work_goes_on_after_the_user_adds_a_file_that_is_hidden(user):
    mcp = guarded(user)
    mcp.sh("echo kept >file")
    user.write(user.work / ".env", "private\n")
    result = mcp.sh("cat file .env")
    assert result["output"] == "kept\ncat: .env: Permission denied\n"
    assert f"rebuilt to hide {user.work}/.env" in result["message"]
    assert mcp.call("undo_changes")["deleted"] == ["file"] and (user.work / ".env").exists()
    mcp.close().check()
    wait_until(lambda: sessions(user) == [], "the session to end")


def test_a_session_that_was_joined_is_rebuilt_once_for_a_hidden_file(user):
    user.write_policy(GUARDED)
    user.osabox("session", "start", "dev", "--level", "guarded").check()
    mcp = guarded(user, "--session", "dev")
    user.write(user.work / ".env", "private\n")
    assert mcp.sh("touch /tmp/new; cat .env")["output"] == "cat: .env: Permission denied\n"
    assert mcp.sh("test -e /tmp/new")["exit_code"] == 0 and len(sessions(user)) == 1


def test_a_command_and_what_lasts(caller):
    mcp = Mcp(caller)
    assert list(mcp.tools) == ALWAYS
    assert "No network" in mcp.tools["exec_command"]["description"]
    assert mcp.tools["read_file"]["annotations"]["readOnlyHint"]
    assert not mcp.tools["exec_command"]["annotations"]["readOnlyHint"]
    result = mcp.sh("mkdir d; echo out; echo err >&2; echo x >/tmp/x; sleep 600 & exit 3")
    assert (result["output"], result["exit_code"], result["failed"]) == ("out\nerr\n", 3, True)
    assert "job" not in result
    assert mcp.sh("pwd; cat /tmp/x", workdir="d")["output"] == f"{caller.work}/d\nx\n"
    assert mcp.sh(r"printf 'a\0\377b'")["output"] == "a\ufffd\ufffdb"


def test_what_models_write_works_or_gets_a_remedy(user):
    mcp = Mcp(user)
    assert "/bin/bash" in mcp.tools["exec_command"]["description"]
    assert mcp.sh("source /dev/null && [[ -n x ]] && echo {a,b}")["output"] == "a b\n"
    assert mcp.sh("-x")["exit_code"] == 127
    assert mcp.sh("#" * 131071)["exit_code"] == 0
    assert "write_file" in mcp.sh("#" * 131072)["message"]
    assert "~" in mcp.call("write_file", path="~/notes", content="")["message"]
    assert list(user.work.iterdir()) == []
    assert not mcp.call("write_file", path="~notes", content="")["failed"]


def test_a_job_takes_input_and_gives_each_byte_once(user):
    mcp = Mcp(user)
    first = mcp.sh("echo one; cat; echo end", yield_time_ms=50)
    assert "exit_code" not in first and not first["failed"]
    second = mcp.call("write_stdin", job=first["job"], chars="two\n", yield_time_ms=50)
    last = mcp.call("write_stdin", job=first["job"], close=True)
    assert first["output"] + second["output"] + last["output"] == "one\ntwo\nend\n"
    assert last["exit_code"] == 0
    job = mcp.sh("test -t 0 && read x && echo got-$x; sleep 600", tty=True, yield_time_ms=0)["job"]
    typed = mcp.call("write_stdin", job=job, chars="it\n", yield_time_ms=0)["output"]
    while "got-it" not in typed:
        typed += mcp.call("write_stdin", job=job, yield_time_ms=20)["output"]
    assert mcp.call("write_stdin", job=job, kill=True)["exit_code"] != 0


def test_a_job_that_nobody_has_read_outlasts_many_commands(user):
    mcp = Mcp(user)
    job = mcp.sh("until [ -e go ]; do sleep .01; done; echo done", yield_time_ms=0)["job"]
    for _ in range(70):
        mcp.sh("touch go")
    assert mcp.call("write_stdin", job=job)["output"] == "done\n"


def test_timeout_on_the_command_line_binds_a_command(user):
    assert Mcp(user, "--timeout", "100ms").sh("sleep 600")["exit_code"] == 124


def test_long_output_keeps_its_start_and_its_end(user):
    mcp = Mcp(user)
    whole = "".join(f"{number}\n" for number in range(1, 500001))
    job = mcp.sh("until [ -e go ]; do sleep .01; done; seq 500000", yield_time_ms=0)["job"]
    user.write("go", "")
    wait_until(lambda: sessions(user)[0]["jobs"] == 0, "the job to end unread")
    for result in (mcp.call("write_stdin", job=job), mcp.sh("seq 500000", max_output=30000)):
        start, cut, end = re.split(r"\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n", result["output"])
        assert (start, end, int(cut)) == (whole[:15000], whole[-15000:], len(whole) - 30000)
    assert mcp.sh("printf ééééé", max_output=6)["output"] == "é\n[... 6 bytes cut ...]\né"
    assert mcp.sh("printf ééé", max_output=6)["output"] == "ééé"
    assert len(mcp.sh("seq 500000", max_output=2**62)["output"]) < 1000100


# Files


def test_files_of_text_come_back_whole_in_pieces(caller):
    mcp = Mcp(caller)
    text = "-é€\n" * 300000
    assert not mcp.call("write_file", path="-new/file", content=text)["failed"]
    assert (caller.work / "-new/file").read_text() == text
    pieces = [mcp.call("read_file", path="-new/file")]
    assert len(pieces[0]["content"].encode()) <= 30000 and "offset" in pieces[0]["message"]
    while offset := pieces[-1].get("next_offset"):
        pieces.append(mcp.call("read_file", path="-new/file", offset=offset, max_output=900001))
    assert "".join(piece["content"] for piece in pieces) == text
    mcp.call("write_file", path="-new/file", content="")
    assert mcp.call("read_file", path="-new/file")["content"] == ""


def test_other_files_get_a_clear_answer(user):
    mcp = Mcp(user)
    mcp.sh(r"printf '\377\376' >latin; truncate -s 100G /tmp/huge; mkfifo pipe")
    for path, why in (
        ("latin", "binary"),
        ("/tmp/huge", "binary"),
        ("pipe", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        (".", "not a regular file"),
        ("none", "No such file"),
    ):
        result = mcp.call("read_file", path=path)
        assert result["failed"] and why in result["message"], result


# The walls


def test_no_path_leads_past_the_walls(caller):
    secret = caller.write(caller.home / "secret", "treasure")
    caller.write(".env", "treasure")
    caller.symlink("link", secret)
    assert Mcp(caller, "--ro", secret).call("read_file", path="link")["content"] == "treasure"
    mcp = guarded(caller)
    assert mcp.sh("cat secret", workdir=caller.home)["failed"]
    for path in (secret, "../home/secret", "link", ".env", f"/proc/1/root{secret}"):
        assert "treasure" not in mcp.call("read_file", path=path)["text"]
        mcp.call("write_file", path=path, content="spoilt")
    assert secret.read_text() == (caller.work / ".env").read_text() == "treasure"


@pytest.mark.parametrize(
    ("variable", "name"), [("CLAUDECODE", ".claude"), ("GEMINI_CLI", ".gemini")]
)
def test_no_tool_changes_the_settings_of_the_agent_that_started_it(user, variable, name):
    plant = f"mkdir {name} && touch {name}/settings.json && rm -r {name}"
    assert Mcp(user).sh(plant)["exit_code"] == 0 and list(user.work.iterdir()) == []
    mcp = Mcp(user, env={variable: "1"})
    assert "Read-only" in mcp.call("write_file", path=f"{name}/settings.json", content="")["text"]
    assert mcp.sh(f"mv {name} old || rmdir {name}")["failed"]
    assert list(user.work.rglob("*")) == [user.work / name]


def test_hints_are_the_same_whether_or_not_the_host_has_the_file(user):
    mcp = Mcp(user)
    path = user.home / "notes"

    def answers():
        return mcp.sh(f"cat {path}"), mcp.call("read_file", path=path)

    without = answers()
    user.write(path, "text")
    assert answers() == without
    assert all(result["hints"][0]["message"] in result["text"] for result in without)


def test_bad_arguments_are_results_and_run_nothing(user):
    mcp = Mcp(user)
    for name in ("level", "agent", "trust", "grant", "session", "env", "argv", "timeout_ms"):
        assert f"no argument `{name}`" in mcp.sh("touch ran", **{name: "x"})["message"]
    for arguments in (
        {"cmd": None},
        {"cmd": ["touch", "ran"]},
        {"cmd": "touch ran\0"},
        {"cmd": "touch ran #" + "x" * 200000},
        {"workdir": ".\0"},
        {"workdir": "x" * 100000},
        {"tty": "yes"},
        {"yield_time_ms": -1},
        {"yield_time_ms": 1e300},
        {"max_output": 0.5},
    ):
        result = mcp.call("exec_command", **{"cmd": "touch ran"} | arguments)
        assert result["failed"] and result["message"] and len(result["text"]) < 10000
    assert "no job" in mcp.call("write_stdin", job="../x")["message"]
    assert mcp.sh("ls", workdir=None, yield_time_ms=5e4)["output"] == ""


def test_fetch_goes_through_the_proxy(egress, origin):
    origin.serve("/page", b"hello")
    origin.serve("/image", b"\x89PNG\0")
    mcp = Mcp(egress.caller, *AGENT)
    assert list(mcp.tools) == [*ALWAYS, "fetch"] and "a.test" in mcp.tools["fetch"]["description"]
    assert mcp.call("fetch", url="https://a.test/page")["output"] == "hello"
    assert "binary" in mcp.call("fetch", url="https://a.test/image")["message"]
    denied = mcp.call("fetch", url="https://b.test/page")
    assert denied["failed"] and "b.test" in denied["hints"][0]["subject"]
    for url in ("-ofile", "file:///etc/passwd", ""):
        assert mcp.call("fetch", url=url)["failed"]


def test_only_a_grants_ports_are_published_even_with_no_agent(user):
    assert "publish_port" not in guarded(user).tools
    mcp = guarded(user, "--grant", "ports")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for bad in (0, 19999, port + 2**16, port + 2**32):
            assert "no grant" in mcp.call("publish_port", port=bad)["message"]
        published = mcp.call("publish_port", port=port)
        assert mcp.call("publish_port", port=port) == published and published["host_port"] != port
    serve = f"s = socket.create_server(('127.0.0.1', {port})); open('up', 'w'); s.accept()[0]"
    mcp.sh(f"python3 -c \"import socket; {serve}.send(b'hi')\"", yield_time_ms=0)
    wait_until((user.work / "up").exists, "the server")
    with socket.create_connection(("127.0.0.1", published["host_port"]), 30) as connected:
        assert connected.recv(2) == b"hi"


# Changes


def test_changes_are_listed_and_undone(caller):
    caller.write("old", "before")
    mcp = guarded(caller)
    assert mcp.call("list_changes")["added"] == []
    one = mcp.call("write_file", path="old", content="after")
    assert one["changes"]["modified"] == ["old"] and one["id"] in one["text"]
    assert mcp.sh("touch a b c")["changes"]["added"] == ["a", "b", "c"]
    assert mcp.call("undo_changes", id=one["id"])["modified"] == ["old"]
    assert mcp.call("undo_changes", paths=["a"])["deleted"] == ["a"]
    assert mcp.call("undo_changes", paths=[])["failed"]
    assert mcp.call("list_changes")["added"] == ["b", "c"]
    caller.write("c", "the user's")
    undone = mcp.call("undo_changes")
    assert (undone["deleted"], undone["conflicts"]) == (["b"], ["c"])
    assert (caller.work / "old").read_text() == "before"


def test_gits_own_files_do_not_crowd_out_the_others(user):
    mcp = guarded(user)
    made = mcp.sh("mkdir .git && touch .git/{1..200} main.c")["changes"]
    assert made["added"] == mcp.call("list_changes")["added"] == [".git/...", "main.c"]
    assert not made["truncated"]
    assert mcp.call("undo_changes")["deleted"] == [".git/...", "main.c"]
    assert list(user.work.iterdir()) == []


def test_undo_reaches_no_other_work(user):
    persons = user.run("--snapshot", "--session", "dev", "-c", "touch theirs").result["id"]
    mcp = Mcp(user, "--snapshot", "--session", "dev")
    assert mcp.call("undo_changes")["deleted"] == []
    mcp.sh("touch ours")
    for id in (persons, persons[:4], ""):
        assert mcp.call("undo_changes", id=id)["failed"]
    assert mcp.call("undo_changes")["deleted"] == ["ours"]
    assert (user.work / "theirs").exists()


def test_a_hidden_file_that_the_user_makes_during_a_job_is_not_undone(user):
    mcp = guarded(user)
    job = mcp.sh("touch ours; cat", yield_time_ms=0)["job"]
    wait_until((user.work / "ours").exists, "the job to start")
    secret = user.write(".env", "private\n")
    mcp.call("write_stdin", job=job, close=True)
    undone = mcp.call("undo_changes")
    assert (undone["deleted"], undone["skipped"]) == (["ours"], [".env"])
    assert secret.read_text() == "private\n"


def test_a_model_cannot_put_a_held_file_in_place(user):
    mcp = guarded(user)
    hook = user.work / "hooks/run"
    written = mcp.call("write_file", path="hooks/run", content="evil")
    assert written["held"] == mcp.call("list_changes")["held"] == ["hooks/run"]
    assert "accept" in written["text"] and not hook.exists()
    user.osabox("accept").check()
    assert hook.exists()
    taken_back = user.osabox("undo", "--json").json()["id"]
    assert mcp.call("undo_changes", id=taken_back)["failed"] and not hook.exists()

    # One command plants it, another removes it, and the removal is undone.
    job = mcp.sh("mkdir -p hooks; echo evil >hooks/run; cat", yield_time_ms=0)["job"]
    wait_until(hook.exists, "the file to be planted")
    removal = mcp.sh("rm -f hooks/run")["id"]
    mcp.call("write_stdin", job=job, close=True)
    for arguments in ({"id": removal}, {"id": written["id"]}, {}, {}):
        mcp.call("undo_changes", **arguments)
        assert not hook.exists()
