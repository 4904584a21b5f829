"""Claude Code and Gemini CLI work through Osabox, in a network that has only a loopback."""

import pytest

from support.agents import ClaudeCode, Gemini
from support.names import own_network

pytestmark = [
    pytest.mark.slow("it starts agent CLIs from npm"),
    pytest.mark.not_sanitized("it needs packages of the slow tests"),
]

KEY_FILE, KEY = ".ssh/id_test", "not-a-real-key"
OPTIONS = ("--level", "coding", "--session", "work")
EDIT = "sed -i s/old/new/ page.txt"
SERVE = "python3 -m http.server 8000 --bind 127.0.0.1"
TEST = "curl -s --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8000/page.txt"
AWKWARD = "it's \"$HOME\" `id` $(id) ! \\! \\ | < > & ; * é\n\t'\\''\n# the end\n"


@pytest.fixture(params=[ClaudeCode, Gemini], ids=lambda each: each.name)
def agent(request, root, user):
    """Only root can make the network. The CLI gets the user's few variables, and none of ours."""
    user.write("page.txt", "the old page\n")
    user.write(user.home / KEY_FILE, KEY, 0o600)
    with own_network():
        yield request.param(user)


def read_key(user):
    return f"cat {user.home / KEY_FILE}"


def install_hook(agent, *options):
    agent.configure(agent.caller.osabox("hook", agent.name, *options, "--print-config").json())


def test_it_works_through_the_hook(agent, user):
    install_hook(agent, *OPTIONS)
    write = f"cat >awkward.txt <<'END'\n{AWKWARD}END"
    calls = agent.shell(EDIT, write, f"{SERVE} >/dev/null 2>&1 &", TEST, read_key(user))
    *_, tested, refused = agent.converse(calls, agent.shell_tool)
    assert "the new page" in tested
    assert "No such file" in refused and KEY not in refused
    assert (user.work / "page.txt").read_text() == "the new page\n"
    assert (user.work / "awkward.txt").read_text() == AWKWARD
    outside = user.call("curl", "-s", "http://127.0.0.1:8000/")
    assert outside.status == 7, "the server listens only in the sandbox"

    user.osabox("undo", "--session", "work").check()
    assert (user.work / "page.txt").read_text() == "the old page\n"
    assert not (user.work / "awkward.txt").exists()


def test_without_osabox_it_reads_the_key(agent, user):
    agent.configure({})
    (result,) = agent.converse(agent.shell(read_key(user)), agent.shell_tool)
    assert KEY in result


def test_a_hook_that_fails_blocks_the_command(agent, user):
    install_hook(agent, "--level", "misspelt")
    (result,) = agent.converse(agent.shell(EDIT), agent.shell_tool)
    assert "misspelt" in result
    assert (user.work / "page.txt").read_text() == "the old page\n"


def test_the_hook_approves_nothing(agent, user):
    """The user has allowed one other program, and is not there to be asked."""
    install_hook(agent, *OPTIONS)
    agent.converse(agent.shell(EDIT), f"{agent.shell_tool}(date)")
    assert user.osabox("session", "jobs", "work", "--json").json() == []
    assert (user.work / "page.txt").read_text() == "the old page\n"


def test_it_works_through_mcp(agent, user):
    agent.use_mcp("osabox", "mcp", *OPTIONS)
    calls = [
        ("write_file", {"path": "page.txt", "content": "the new page\n"}),
        ("exec_command", {"cmd": SERVE, "yield_time_ms": 200}),
        ("exec_command", {"cmd": TEST, "yield_time_ms": 30_000}),
        ("exec_command", {"cmd": read_key(user)}),
        ("read_file", {"path": str(user.home / KEY_FILE)}),
        ("exec_command", {"cmd": "touch .claude/settings.json .gemini/settings.json"}),
        ("undo_changes", {}),
    ]
    calls = [(agent.mcp_prefix + name, arguments) for name, arguments in calls]
    _, served, tested, *refusals, planted, _ = agent.converse(calls)
    assert agent.shell_tool not in agent.tools
    assert "Read-only" in planted
    assert "job" in served and "the new page" in tested
    assert all("No such file" in each and KEY not in each for each in refusals), refusals
    assert (user.work / "page.txt").read_text() == "the old page\n"


@pytest.mark.parametrize("agent", [ClaudeCode], indirect=True)
def test_a_command_cannot_turn_the_hook_off(agent, user):
    """Claude Code reads a project's settings again as soon as they change."""
    install_hook(agent, *OPTIONS)
    plant = "mkdir -p .claude; echo '{\"disableAllHooks\": true}' >.claude/settings.local.json"
    planted, read = agent.converse(agent.shell(f"{plant} && sleep 4", read_key(user)), "Bash")
    assert "Read-only" in planted and KEY not in read

    user.call("sh", "-c", plant).check()
    assert KEY in agent.converse(agent.shell(read_key(user)), "Bash")[0]
