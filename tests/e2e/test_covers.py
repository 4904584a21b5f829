"""What one run leaves in the work directory must not undo the covers of the next."""

import json

import pytest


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
