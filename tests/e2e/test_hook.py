"""`osabox hook`, called as the agent CLIs call it. test_real_agents.py has the CLIs themselves."""

import json
import random
import shutil
import subprocess

import pytest

from support.places import program

FORMATS = {
    "claude-code": ("PreToolUse", "Bash", "updatedInput", "CLAUDE_PROJECT_DIR"),
    "gemini": ("BeforeTool", "run_shell_command", "tool_input", "GEMINI_PROJECT_DIR"),
}
BLOCK = 2

each_cli = pytest.mark.parametrize("cli", FORMATS)


class Hook:
    """The hook as --print-config installs it."""

    def __init__(self, caller, cli, *options, osabox=None):
        self.caller = caller
        self.event, self.tool, self.key, variable = FORMATS[cli]
        self.env = {variable: caller.work}
        printed = caller.call(osabox or program("osabox"), "hook", cli, *options, "--print-config")
        (self.entry,) = printed.json()["hooks"][self.event]
        self.line = self.entry["hooks"][0]["command"]

    def send(self, text):
        return self.caller.call("sh", "-c", self.line, input=text, env=self.env, cwd="/")

    def call(self, command, arguments=None, **fields):
        call = {
            "session_id": "one",
            "cwd": str(self.caller.work),
            "hook_event_name": self.event,
            "tool_name": self.tool,
            "tool_input": {"command": command, **(arguments or {})},
        }
        return self.send(json.dumps(call | fields))

    def run(self, command, shell="bash", **fields):
        reply = json.loads(self.call(command, **fields).check())
        return self.caller.call(shell, "-c", reply["hookSpecificOutput"][self.key]["command"])

    def sessions(self):
        return self.caller.osabox("session", "list", "--json").json()


def assert_blocked(run, reason):
    assert (run.status, run.stdout) == (BLOCK, "") and reason in run.stderr, run


@each_cli
def test_commands_run_in_one_session_behind_the_walls(caller, cli):
    hook = Hook(caller, cli)
    key = caller.write(caller.home / "key", "private\n")
    assert caller.call("cat", key).check() == "private\n"
    run = hook.run(f"echo kept >/tmp/note; [[ -n bash ]] && cat {key}")
    assert (run.status, run.stdout) == (1, "")
    run = hook.run("cat /tmp/note; echo made >file; exit 7")
    assert (run.status, run.stdout) == (7, "kept\n")
    assert (caller.work / "file").read_text() == "made\n"
    assert hook.run("test -e /tmp/note", session_id="../another one").status == 1
    assert len(hook.sessions()) == 2


@each_cli
def test_the_reply_keeps_the_other_arguments_and_decides_nothing(user, cli):
    hook = Hook(user, cli)
    others = {"description": "é", "timeout": 5000, "run_in_background": True}
    run = hook.call("true", others)
    reply = run.json()
    del reply["hookSpecificOutput"][hook.key]["command"]
    assert reply == {"hookSpecificOutput": {"hookEventName": hook.event, hook.key: others}}
    assert run.stderr == ""
    assert hook.call("true", tool_name="Read").json() == {}


HOSTILE = [
    *("", " ", "'", "''", "\\", "'\\''", "\n", "a\\\n", "-x", "--", "--help", "!!", "%s%n", "~"),
    "'; touch ../outside; '",
    '"; touch ../outside; "',
    "$(touch ../outside) `touch ../outside` ${HOME} $'\\x27' *",
    "cat <<'EOF'\n'\nEOF\ntouch ../outside #",
    "osabox session exec other -- true; touch ../outside",
    "".join(map(chr, range(1, 256))) + "\u2028\u202e\U0001f600",
    "'" * 30_000,
    "x" * 120_000,
]


def test_any_text_arrives_unchanged(user):
    """Bash reads $BASH_ENV first, which here prints the text instead of running it."""
    show = user.write("show", 'printf %s "$BASH_EXECUTION_STRING"; exit\n')
    hook = Hook(user, "claude-code", "--env", f"BASH_ENV={show}")
    rng = random.Random(1)
    alphabet = "'''\"\\\\$`!#&|;<>(){}[]*?~= \t\r\n\x01\x7f-aé\U0001f600"
    texts = HOSTILE + ["".join(rng.choices(alphabet, k=rng.randrange(60))) for _ in range(40)]
    for text in texts:
        for shell in filter(shutil.which, ("bash", rng.choice(("dash", "zsh")))):
            assert hook.run(text, shell).check() == text, shell
    assert not (user.base / "outside").exists()


@each_cli
@pytest.mark.parametrize("told_the_project", [True, False])
def test_the_cwd_is_honoured_and_moves_no_wall(user, cli, told_the_project):
    hook = Hook(user, cli)
    if not told_the_project:
        hook.env = {}
    below, other = user.mkdir("it's $(below)"), user.mkdir(user.base / "other")
    assert hook.run("pwd").check() == f"{user.work}\n"
    assert hook.run("pwd; touch ../top", cwd=str(below)).check() == f"{below}\n"
    assert hook.run("touch file", cwd=str(other)).status != 0
    assert not (other / "file").exists()
    assert [each["workdir"] for each in hook.sessions()] == [str(user.work)]


def test_geminis_dir_path_is_honoured_inside_the_walls(user):
    hook = Hook(user, "gemini")
    below = user.mkdir("below")
    for named in ("below", str(below)):
        assert hook.run("pwd -P", arguments={"dir_path": named}).check() == f"{below}\n"
    assert hook.run("touch file", arguments={"dir_path": "../home"}).status != 0
    assert not (user.home / "file").exists()


@pytest.mark.parametrize(
    ("cli", "name", "options"),
    [
        ("claude-code", ".claude", ["--level", "coding"]),
        ("gemini", ".gemini", ["--agent", "steward", "--trust", "host"]),
    ],
)
def test_no_command_changes_the_clis_settings(user, cli, name, options):
    hook = Hook(user, cli, *options)
    hook.run("mkdir other && touch other/file && mv other moved").check()
    for attempt in (f"touch {name}/settings.json", f"mv {name} old", f"rmdir {name}"):
        assert hook.run(attempt).status == 1
    assert list((user.work / name).iterdir()) == []

    (user.work / name).rename(user.work / "old")
    user.symlink(name, "moved")
    assert_blocked(hook.call("true", session_id="two"), "symlink")


def test_the_settings_at_the_repositorys_top_are_read_only_if_they_are_shown(user):
    user.call("git", "init", "-q").check()
    below = user.mkdir("below")
    for level, complaint in (("coding", "Read-only"), ("strict", "No such file")):
        hook = Hook(user, "claude-code", "--level", level, "--session", level)
        hook.env["CLAUDE_PROJECT_DIR"] = below
        assert complaint in hook.run("touch ../.claude/file", cwd=str(below)).stderr
        assert hook.run("mv ../below ../moved", cwd=str(below)).status == 1


def test_hints_tell_nothing_of_the_host(user):
    hook = Hook(user, "claude-code", "--session", "dev")
    path = user.home / "notes"

    def messages():
        by_hook = hook.run(f"cat {path}").stderr
        return by_hook, user.osabox("session", "exec", "dev", "-c", f"cat {path}").stderr

    model, person = messages()
    user.write(path, "text\n")
    model_after, person_after = messages()
    assert "hint" in model and model == model_after and person != person_after


@each_cli
def test_bad_input_blocks_the_command(user, cli):
    hook = Hook(user, cli)
    for text in ("", "[]", "{}", "{", b"\xff", "[" * 100_000, '{"cwd": "/", "cwd": "/"}'):
        assert_blocked(hook.send(text), "--print-config")
    for fields in ({"tool_input": {}}, {"cwd": "a"}, {"session_id": 1}, {"hook_event_name": "X"}):
        assert_blocked(hook.call("true", **fields), "--print-config")
    for command in (None, ["true"], "\ud800"):
        assert_blocked(hook.call(command), "--print-config")
    assert_blocked(hook.call("a\0b"), "NUL")
    assert_blocked(hook.call("'" * 40_000), "Split it")
    assert_blocked(hook.send(" " * (17 << 20)), "at most")
    assert hook.sessions() == []


def test_each_of_claude_codes_shells_is_covered(user):
    hook = Hook(user, "claude-code")
    assert hook.entry["matcher"].split("|") == ["Bash", "Monitor", "PowerShell"]
    hook.run("touch inside ../outside", tool_name="Monitor")
    assert (user.work / "inside").exists() and not (user.base / "outside").exists()
    assert_blocked(hook.call("dir", tool_name="PowerShell"), "Use Bash")


def test_a_bad_setting_blocks_the_command(user):
    assert_blocked(Hook(user, "gemini", "--level", "missing").call("true"), "missing")
    assert_blocked(Hook(user, "gemini", "--session", "a b").call("true"), "not a name")
    for words in ([], ["codex"], ["gemini", "--no-such"], ["gemini", "extra"]):
        assert_blocked(user.osabox("hook", *words, input="{}"), "osabox hook")
    hook = Hook(user, "gemini")
    hook.line = hook.line.replace("||", ">/dev/full ||")
    assert_blocked(hook.call("true"), "standard output")


def test_a_program_that_is_gone_blocks_the_command(user):
    copy = user.write(user.base / "it's here/osabox", program("osabox").read_bytes(), 0o755)
    hook = Hook(user, "claude-code", osabox=copy)
    assert hook.call("true", tool_name="Read").status == 0
    copy.unlink()
    assert_blocked(hook.call("true"), "not found")


@pytest.mark.slow("it waits for the hook's deadline")
@pytest.mark.not_sanitized("it is slow")
def test_a_hook_that_hangs_blocks_the_command_before_the_cli_gives_up(user):
    process = user.spawn(program("osabox"), "hook", "gemini", stdin=subprocess.PIPE)
    assert process.wait(Hook(user, "gemini").entry["hooks"][0]["timeout"] / 1000) == BLOCK
    assert b"too long" in process.stderr.read()


def test_the_clis_name_may_follow_the_options(user):
    options = ["--level", "coding", "--print-config"]
    last = user.osabox("hook", *options, "gemini").json()
    assert last == user.osabox("hook", "gemini", *options).json()


def test_the_options_reach_the_session(user):
    value = "it's $HOME and ${GEMINI_CWD}"
    options = ("--session", "dev", "--snapshot", "--env", f"NOTE={value}", "--publish", "0:8000")
    hook = Hook(user, "gemini", *options)
    assert "$HOME" not in hook.line and "${" not in hook.line
    assert hook.run('echo "$NOTE" | tee file').check() == f"{value}\n"
    hook.run("true", session_id="two").check()
    assert [(each["session"], len(each["published"])) for each in hook.sessions()] == [("dev", 1)]
    user.osabox("undo", "--session", "dev").check()
    assert not (user.work / "file").exists()
    user.osabox("session", "stop", "dev").check()
    hook.run("true").check()
