"""One line wraps a long-lived program: --env NAME and --no-workdir."""

import json
import re
import subprocess

import pytest

from support.engines import on_each_engine, set_level
from support.places import TOP
from support.session import Session

pytest_plugins = ["support.origin_fixtures"]

AGENT = ("--agent", "a", "--trust", "t")
KEY = {"KEY": "a b=c\n"}
SHOW = 'printf %s "$KEY"'

# Answers each line on standard input with one on standard output, as an MCP server does.
SERVER = """#!/usr/bin/python3
import json, os, pathlib, sys, urllib.request
home = pathlib.Path.home()
for line in sys.stdin:
    request = urllib.request.Request(
        (home / "url").read_text(), headers={"X-Key": os.environ["NOTES_KEY"]}
    )
    (home / "last").write_text(line)
    seen = [os.path.exists(path) for path in json.loads(line)]
    print(json.dumps([urllib.request.urlopen(request).read().decode(), seen]), flush=True)
"""


def test_the_line_in_the_readme(user, origin, certificates):
    line = re.search(r"osabox run --no-workdir.*\\\n.*", (TOP / "README.md").read_text())[0]
    notes = user.home / ".notes"
    server = user.write(notes / "notes-mcp", SERVER, 0o755)
    user.write(notes / "url", "https://a.test/")
    private = user.write(user.home / "private", "")
    user.add_to_policy(
        f"[grant api]\nallow = a.test\nresolve = a.test=127.0.0.1:{origin.port}\n"
        f"ca_file = {certificates.authority}"
    )
    line = line.replace("--allow api.example.com", "--grant api").replace("notes-mcp", str(server))
    options = {"cwd": user.home, "env": {"NOTES_KEY": "key"}}
    process = user.spawn("sh", "-c", f"exec {line}", stdin=subprocess.PIPE, **options)
    question = json.dumps([str(server), str(private)]) + "\n"
    for _ in range(61):  # one more than the default budget
        process.stdin.write(question.encode())
        process.stdin.flush()
        assert json.loads(process.stdout.readline()) == ["hello", [True, False]]
    assert user.finish(process).status == 0
    assert {request.headers["X-Key"] for request in origin.requests} == {"key"}
    assert (notes / "last").read_text() == question


def test_a_variable_is_passed_on(user):
    assert user.run("-c", SHOW, env=KEY).check() == ""
    assert user.run("--env", "KEY", "-c", SHOW, env=KEY).check() == KEY["KEY"]
    assert user.run("--env", "KEY", "-c", "echo ${KEY+set}", env={"KEY": ""}).check() == "set\n"
    assert "a b=c" not in (user.state / "audit.jsonl").read_text()
    run = user.run("--env", "KEY", "--", "true")
    assert run.status == 125 and "not set" in run.stderr


@pytest.mark.parametrize("name", ["TOKEN", "https_proxy"])
def test_a_reserved_variable_stays_outside(user, name):
    user.add_to_policy("[secret s]\nenv = TOKEN\nhosts = a.test")
    run = user.run("--env", name, "--", "true", env={name: "true-value"})
    assert run.status == 125 and "reserved" in run.stderr and "true-value" not in run.stderr


def test_an_agent_gets_only_what_the_level_keeps(user):
    runs = [user.run(*AGENT, "--env", "KEY", "-c", SHOW, env=env) for env in (KEY, {})]
    assert runs[0].status == 125 and "would widen" in runs[0].stderr
    assert runs[0].stderr == runs[1].stderr
    run = Session(user, *AGENT).sh(SHOW, "--env", "KEY", env=KEY)
    assert run.status == 125 and "would widen" in run.stderr
    set_level(user, "keep_env = KEY")
    assert user.run(*AGENT, "--env", "KEY", "-c", SHOW, env=KEY).check() == KEY["KEY"]


def test_a_session_keeps_the_value_of_its_start(user):
    user.env["KEY"] = "first"
    session = Session(user, "--env", "KEY", "--no-workdir")
    session.start("--env", "KEY", "--no-workdir", cwd="/").check()
    user.env["KEY"] = "second"
    assert session.sh(f"pwd; {SHOW}").check() == "/tmp\nfirst"
    assert session.sh(SHOW, "--env", "KEY").check() == "second"
    assert session.start("--env", "KEY", "--no-workdir").status == 125
    assert user.osabox("session", "list").check().split()[5:] == ["dev", "strict", "0", "-", "-"]


@pytest.mark.also_via_helper
@on_each_engine
def test_no_work_directory(caller, level):
    set_level(caller, "snapshot = yes\ngit = yes\nhide = .env\nhold = .envrc\nprotect = p", level)
    script = f"test -e {caller.write('file', '')}; echo $? $PWD $HOME; touch .envrc"
    assert caller.run("-c", script).check().startswith("0 ")
    assert caller.run("--no-workdir", "-c", script).check() == "1 /tmp /tmp\n"


def test_explain_and_the_log_name_none(user):
    plan = user.osabox("explain", "--json", "--no-workdir", *AGENT, cwd="/").json()
    assert (plan["workdir"], plan["chdir"], plan["writable"]) == (None, "/tmp", [])
    assert re.search(r"^workdir +none$", user.osabox("explain", "--no-workdir").check(), re.M)
    user.run("--no-workdir", "--", "true").check()
    assert user.ctl("log", "--json").json()["workdir"] is None


def test_keys_and_osaboxs_own_files_stay_hidden(user):
    files = [user.write(user.home / name, "") for name in ("file", ".ssh/id", user.state / "x")]
    script = "; ".join(f"test -e {file}; echo $?" for file in files)
    assert user.run("--no-workdir", "--ro", user.home, "-c", script).check() == "0\n1\n1\n"


def test_a_kept_home_is_the_sessions_and_is_bounded(user):
    set_level(user, "home = project")
    script = "ls ~; touch ~/mark"
    for options, second in ((("--session", "s"), "mark\n"), ((), "")):
        runs = [user.run("--no-workdir", *options, "-c", script).check() for _ in range(2)]
        assert runs == ["", second]
    grow = ("--work-size", "1M", "-c", "head -c 2M /dev/zero >~/big; sleep 20")
    assert user.run("--no-workdir", "--session", "s", *grow).result["outcome"] == "disk"


@pytest.mark.parametrize("options", [("--workdir", "."), ("--snapshot",), ("--level", "host")])
def test_what_needs_a_work_directory_is_refused(user, options):
    run = user.run("--no-workdir", *options, "--", "true")
    assert run.status == 125 and "--no-workdir" in run.stderr


def test_a_failure_is_explained_with_no_work_directory(user):
    file = user.write("file", "")
    script = f"cat {file} missing /etc/missing; touch /usr/file"
    run = user.run("--level", "coding", "--no-workdir", "--why", "-c", script)
    assert (run.status, run.result["outcome"]) == (1, "exited")
    assert {str(file), "/usr/file"} <= {hint["subject"] for hint in run.result["hints"]}


def test_a_session_with_no_work_directory_reads_relative_paths_from_tmp(user):
    session = Session(user, "--level", "coding", "--no-workdir")
    (hint,) = session.sh("cat missing; touch ../usr/file").result["hints"]
    assert hint["subject"] == "/usr/file"
    assert session.wait_for_result(session.background("cat missing"))["hints"] == []
