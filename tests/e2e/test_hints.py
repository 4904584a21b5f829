"""Each denial is explained, and the advice works when it is followed."""

import re
import shlex
import socket

import pytest

from support.gateway import Session as SocketSession
from support.landlock import landlock_abi
from support.origin_client import AGENT, CURL
from support.session import Session

pytest_plugins = ["support.origin_fixtures", "support.gateway"]

PROGRAM = "#!/bin/sh\necho ran\n"
TRACE = "python3 -c 'import ctypes; exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))'"
CONNECT = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{shown}/socket\")'"

DENIALS = {
    "tmp": ("noexec", "cp /bin/true /tmp/true && /tmp/true"),
    "read-only": ("read_only", "touch {shown}/sub/new"),
    "unshown write": ("read_only", "echo >'{out}/new'"),
    "protected": ("protected", "echo >>.git/config"),
    "hidden": ("hidden", "echo >notes"),
    "file": ("not_shown", "cat '{out}/file'"),
    "module": ("not_shown", "cd /; PYTHONPATH='{out}' python3 -B -c 'import module'"),
    "program": ("program", "'{out}/bin/tool'"),
    "link": ("program", "./link"),
    "toolchain": ("program", "{home}/.cargo/bin/cargo-tool"),
    "ptrace": ("syscall", TRACE),
    "socket": ("socket", CONNECT),
    "limit": ("limit", "head -c 1500K /dev/zero >/tmp/big"),
}


def write_policy(user, level="", grant=""):
    rung = "" if level.startswith("rung") else "rung = 2"
    room = "" if level.startswith("tmp_size") else "tmp_size = 1M"
    user.write_policy(
        "[trust]\n*/* = walled + more\n"
        f"[level walled]\n{rung}\n{room}\nprotect = .git/config\nhide = notes, .env\n{level}\n"
        f"[grant more]\nread = {user.base}/shown\n{grant}\n"
    )


@pytest.fixture
def places(user):
    out, shown = user.base / "not shown", user.mkdir(user.base / "shown")
    user.mkdir(shown / "sub")
    for path in out / "file", out / "module.py", "notes", ".env":
        user.write(path, "")
    user.write(out / "bin/tool", PROGRAM, 0o755)
    user.write(user.home / ".cargo/bin/cargo-tool", PROGRAM, 0o755)
    user.write(user.home / ".cargo/credentials.toml", "")
    user.symlink("link", out / "bin/tool")
    user.call("git", "init", "-q").check()
    write_policy(user)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(shown / "socket"))
        listener.listen()
        (shown / "socket").chmod(0o777)
        yield {"out": out, "shown": shown, "home": user.home}


def only_hint(run, kind):
    assert run.status != 0, run
    assert [hint["kind"] for hint in run.result["hints"]] == [kind], run
    (hint,) = run.result["hints"]
    assert hint["message"] in run.stderr
    return hint


def flags_of(hint):
    found = re.search(r"use `(--.*?)`", hint["message"])
    return shlex.split(found[1]) if found else []


def kinds(result):
    return [hint["kind"] for hint in result["hints"]]


@pytest.mark.parametrize("who", [[], AGENT], ids=["person", "agent"])
@pytest.mark.parametrize("name", DENIALS)
def test_the_advice_works(user, places, name, who):
    if name == "socket" and landlock_abi() < 9:
        pytest.skip("this kernel's Landlock cannot close a socket")
    kind, script = DENIALS[name]
    command = [*who, "-c", script.format(**places)]
    hint = only_hint(user.run("--why", *command), kind)
    assert not (who and "--" in hint["message"])
    if flags := flags_of(hint):
        user.run(*flags, *command).check()
    elif not who:
        assert name in ("hidden", "limit")
    is_grants = hint["policy"].startswith(("read", "write"))
    write_policy(user, **{"grant" if is_grants else "level": hint["policy"]})
    user.run(*command).check()


@pytest.mark.parametrize("command", [["--"], ["--why", "-c"]])
@pytest.mark.parametrize("name", ["tool", "cargo-tool"])
def test_a_program_on_the_callers_path(user, places, command, name):
    env = {"PATH": f"{places['out']}/bin:{user.home}/.cargo/bin:/usr/bin:/bin"}
    hint = only_hint(user.run(*command, name, env=env), "program")
    assert user.run(*flags_of(hint), *command, name, env=env).check() == "ran\n"
    assert str(user.home / ".cargo") not in flags_of(hint)


@pytest.mark.parametrize("who", [[], AGENT], ids=["person", "agent"])
@pytest.mark.parametrize("kind", ["host", "budget"])
def test_the_advice_about_the_network_works(user, egress, kind, who):
    egress.grant(requests=1)
    urls = "https://b.test/" if kind == "host" else "https://a.test/ https://a.test/"
    command = [*who, "-c", f"{CURL} --fail {urls}"]
    hint = only_hint(user.run(*command), kind)
    if kind == "host":
        # --allow has no `resolve`, and no test may look a name up.
        assert flags_of(hint) == ([] if who else ["--allow", "b.test"])
    elif not who:
        user.run(*flags_of(hint), *command).check()
    key, value = hint["policy"].split(" = ")
    egress.grant(**{key: value})
    user.run(*command).check()


@pytest.mark.parametrize("who", [[], AGENT], ids=["person", "agent"])
def test_the_advice_keeps_a_budgets_refill(user, egress, who):
    egress.grant(requests="1/h")
    command = [*who, "-c", f"{CURL} --fail https://a.test/ https://a.test/"]
    hint = only_hint(user.run(*command), "budget")
    assert hint["policy"] == "requests = 2/1h"
    if not who:
        user.run(*flags_of(hint), *command).check()
    egress.grant(requests="2/1h")
    user.run(*command).check()


def test_the_advice_about_a_preset_keeps_its_other_keys(user):
    rows = "[trust]\n*/* = coding\n[defaults]\nhide = notes\n"
    user.write("notes", "")
    user.write_policy(rows)
    hint = only_hint(user.run(*AGENT, "--why", "-c", "cat notes"), "hidden")
    assert "`extends = coding`" in hint["message"]
    user.write_policy(f"{rows}[level coding]\n{hint['policy']}\n")
    assert "add `extends = coding`" in user.run(*AGENT, "-c", "true").stderr
    user.write_policy(f"{rows}[level coding]\nextends = coding\n{hint['policy']}\n")
    assert user.run(*AGENT, "-c", "cat notes && touch .envrc").result["held"] == [".envrc"]


@pytest.mark.parametrize(
    ("level", "line"), [("rung = 2", "toolchains = rust"), ("extends = coding", None)]
)
def test_only_a_toolchain_that_the_level_lacks_is_advised(user, level, line):
    user.write_policy(f"[trust]\n*/* = a\n[level a]\n{level}\n")
    for program in "rustup", user.home / ".cargo/bin/absent":
        hint = only_hint(user.run(*AGENT, "--env", "PATH=/nowhere", "--", program), "program")
        assert hint["policy"] == line or (line is None and "toolchains" not in hint["policy"])


def test_a_limit_that_the_request_set_is_not_blamed_on_the_level(user):
    user.write_policy("[trust]\n*/* = coding\n")
    session = Session(user, *AGENT)
    short = ["--timeout", "100ms", "-c", "sleep 5"]
    for run in user.run(*AGENT, *short), session.exec(*short):
        hint = only_hint(run, "limit")
        assert hint["policy"] is None and "the level's is 10m" in hint["message"]


def test_a_project_below_a_dot_directory(user, places):
    project = user.write(user.base / ".trees/one/notes", "").parent
    only_hint(user.run("--why", "-c", "echo >notes", cwd=project), "hidden")


def test_a_failed_lookup_that_names_no_host(user):
    script = "python3 -c 'import socket; socket.getaddrinfo(\"a.test\", 443)'"
    assert only_hint(Session(user).sh(script), "host")["subject"] == "network"


def test_a_name_with_no_grant(user):
    hint = only_hint(user.run("--why", "-c", f"{CURL} https://a.test/"), "host")
    assert (flags_of(hint), hint["policy"]) == (["--allow", "a.test"], "allow = a.test")


@pytest.mark.parametrize("who", [[], AGENT], ids=["person", "agent"])
def test_its_own_failure_gets_no_hint(user, who):
    user.call("git", "init", "-q").check()
    script = """
        cat typo /usr/typo; ls -l >/dev/null; git log; mkdir -p /tmp/a/b; command -v absent
        echo 'int main() { return x; }' >a.c; cc a.c; bash -c 'id; date'; (cd /tmp; git status)
        python3 -c 'import ssl, tempfile; tempfile.mkdtemp(); import absent'
    """
    run = user.run("--why", *who, "-c", script)
    assert (run.status, run.result["hints"]) == (1, [])


@pytest.mark.parametrize("path", [".cargo/credentials.toml", ".cargo", ".", "../work/.env", "app"])
def test_no_hint_would_show_credentials(user, places, path):
    user.write(user.home / "app/.env", "")
    run = user.run("--why", "-c", f"cat {(user.home / path).resolve()}")
    assert run.result["hints"]
    assert not any(hint["policy"] or flags_of(hint) for hint in run.result["hints"])


def test_an_agent_learns_nothing_of_the_host(user):
    tool = user.base / "out/bin/tool"
    env = {"PATH": f"{tool.parent}:/usr/bin:/bin"}
    script = f"cat {tool}; echo >{tool}; {tool}; tool"

    def said():
        commands = ["--", "tool"], ["--", tool], ["--why", "-c", script]
        runs = [user.run(*AGENT, *command, env=env) for command in commands]
        assert all(run.result["hints"] for run in runs)
        return [(run.stderr, run.result["hints"], run.result["message"]) for run in runs]

    before = said()
    user.write(tool, PROGRAM, 0o755)
    assert said() == before


@pytest.mark.also_via_helper
def test_watching_weakens_no_wall(caller):
    run = caller.run("--why", "-c", f"touch /usr/new || unshare -U true || {TRACE}")
    assert run.status == 255
    assert [hint["subject"] for hint in run.result["hints"]] == ["/usr/new", "ptrace", "unshare"]
    assert only_hint(caller.run("-c", TRACE), "syscall")["subject"] == "ptrace"


def test_why_finds_a_denial_or_says_that_it_cannot(user, level):
    run = user.run("--level", level, "--why", "-c", "touch /usr/new")
    assert kinds(run.result) == ["read_only"] or "--why cannot watch" in run.stderr
    assert level == "gvisor" or run.result["hints"]


def test_a_session(user):
    session = Session(user)
    only_hint(session.sh("touch /usr/new 2>&-", "--why"), "read_only")
    only_hint(session.sh("touch /usr/new"), "read_only")
    assert kinds(session.sh("touch /usr/new 2>/dev/null").result) == []
    job = session.background("touch /usr/new")
    assert kinds(session.wait_for_result(job)) == ["read_only"]
    assert "hint: /usr/new" in session.command("output", job).stderr
    only_hint(Session(user, "--why", name="watched").sh("touch /usr/new 2>&-"), "read_only")


def test_the_socket(client):
    loud, silent = "touch /usr/new", "touch /usr/new 2>/dev/null"
    for run in client.run, SocketSession(client).sh:
        assert kinds(run(loud)) == kinds(run(silent, why=True)) == ["read_only"]
        assert kinds(run(silent)) == []
        assert "osabox: hint: /usr/new" in run(loud)["stderr"]


def test_quiet_drops_warnings(user):
    assert user.run("--quiet", "--", "true").stderr == ""
