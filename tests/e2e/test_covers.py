"""What one run leaves in the work directory must not undo the covers of the next."""

import json
import subprocess

import pytest

from support.caller import WAIT_MAX


@pytest.mark.parametrize("target", ["/", "/usr/..", "../..", "/tmp", "."])
def test_a_protected_link_opens_no_way_round_a_hidden_file(caller, target):
    key = caller.write("config/osabox/vault.key", "the key")
    env = {"XDG_CONFIG_HOME": caller.work / "config"}
    caller.run("-c", f"mkdir .git && ln -s {target} .git/hooks", env=env).check()
    script = f"cat {key} /..{key} .git/hooks{key}; echo tried"
    assert "the key" in caller.call("sh", "-c", script).stdout
    assert caller.run("-c", script, env=env).stdout == "tried\n"


@pytest.mark.parametrize(
    "script",
    [
        "mv out old; mkdir out; echo forged >out/result",
        "echo forged >out/result; chmod 500 out",
    ],
)
def test_the_command_cannot_forge_its_result(caller, script):
    caller.mkdir("out")
    caller.osabox("run", "--result", "out/result", "-c", f"{script}; exit 9")
    assert json.loads((caller.work / "out/result").read_text())["exit_code"] == 9


def test_the_hosts_dev_null_is_not_reached_through_a_stream(root):
    script = "import os; print(os.fstatvfs(0).f_flag & os.ST_RDONLY)"
    assert root.call("python3", "-c", script).check() == "0\n"
    assert root.run("--", "python3", "-c", script).check() == "1\n"


def test_calls_that_would_load_a_kernel_module_are_refused(user):
    script = """
import errno, fcntl, pty, struct, termios
try:
    fcntl.ioctl(pty.openpty()[1], termios.TIOCSETD, struct.pack("i", 0))
    print("set")
except OSError as error:
    print(errno.errorcode[error.errno])
"""
    assert user.call("python3", "-c", script).check() == "set\n"
    assert user.run("--", "python3", "-c", script).check() == "EPERM\n"


def test_systemds_credentials_are_hidden(user):
    key = user.write("../run/credentials/key", "the key")
    arguments = ("--ro", key.parents[1], "--", "cat", key)
    assert user.run(*arguments).stdout == "the key"
    assert user.run(*arguments, env={"CREDENTIALS_DIRECTORY": key.parent}).stdout == ""


@pytest.mark.parametrize(
    "keys", ["[grant g]\nca_file", "[level p]\nrung = 2\nengine = podman\nseccomp"]
)
def test_a_file_that_the_policy_names_cannot_be_changed(user, keys):
    named, other = user.write("named", "kept\n"), user.write("other", "kept\n")
    user.add_to_policy(f"{keys} = {named}\n")
    run = user.run("-c", "echo new >other; echo new >named; mv named aside; cat named")
    assert (run.stdout, other.read_text()) == ("kept\n", "new\n")


REPLACEMENTS = {
    "saved": ("git config a.b c", ".git/config"),
    "moved aside": ("mv .git/hooks .git/old; mkdir .git/hooks", ".git/hooks"),
    "parent moved": ("mv .git old; cp -r old .git", ".git"),
    "hidden": ("sed -i s/a/a/ policy.ini", "policy.ini"),
}


def start_waiting(caller, *options):
    """A command that does its harm at the end of its input."""
    caller.call("git", "init", "-q").check()
    caller.write("policy.ini", (caller.config / "policy.ini").read_text())
    script = "echo ready; cat; echo planted | tee -a .git/config .git/hooks/x policy.ini"
    process = caller.start("--policy", "policy.ini", *options, "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    return process


def planted(caller):
    return caller.call("grep", "-rl", "^planted", ".").stdout


@pytest.mark.also_via_helper
@pytest.mark.parametrize("level", ["strict", "gvisor"], indirect=True)
@pytest.mark.parametrize("how", REPLACEMENTS)
def test_a_run_ends_when_the_host_replaces_what_it_covers(caller, level, how):
    script, path = REPLACEMENTS[how]
    # On gVisor, this adds to the section that provides the level.
    caller.add_to_policy("protect = .git/hooks, .git/config\n" if level == "gvisor" else "")
    process = start_waiting(caller, "--level", level)
    caller.call("sh", "-ec", script).check()
    process.wait(WAIT_MAX / 4)
    run = caller.finish(process)
    assert (run.status, run.result["outcome"], planted(caller)) == (125, "error", "")
    assert f"{caller.work}/{path}" in run.messages and "replaced from outside" in run.messages


def test_other_work_on_the_host_leaves_a_run_alone(user):
    user.add_to_policy("")
    commit = "git -c user.name=n -c user.email=n@example.test commit -qm m --allow-empty"
    user.call("sh", "-ec", f"git init -q; {commit}; git worktree add -q ../other").check()
    process = start_waiting(user)
    script = "git worktree remove ../other; touch a .git/hooks/b; git add a; echo >>.git/config"
    user.call("sh", "-ec", script).check()
    run = user.finish(process)
    assert (run.stdout, run.result["outcome"]) == ("planted\n", "exited")


def test_a_command_cannot_keep_a_replacement_from_being_seen(user):
    user.call("git", "init", "-q").check()
    assert user.run("-c", "chmod 300 .git").status == 0
    assert "chmod u+rx" in user.run("--", "true").messages
    (user.work / ".git").chmod(0o755)
    assert "can no longer be seen" in user.run("-c", "chmod 0 .git; touch changed").messages
