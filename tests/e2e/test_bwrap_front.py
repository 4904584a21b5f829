"""What osabox-bwrap's own command line adds to bubblewrap's, or does differently on purpose."""

import json
import os
import re
import select
import subprocess

import pytest

from support import TOP, program
from support.caller import WAIT_MAX

HOST = ["--ro-bind", "/", "/", "--dev", "/dev"]


def bwrap(caller, *arguments, **options):
    return caller.call(program("osabox-bwrap"), *caller.via, *HOST, *arguments, **options)


def words(*arguments):
    return "".join(f"{word}\0" for word in arguments)


def test_the_manual_lists_every_option(user):
    options = set(re.findall(r"^    (--[-a-z0-9]+)", bwrap(user, "--help").check(), re.MULTILINE))
    manual = (TOP / "man/osabox-bwrap.1.scd").read_text().split("# DIFFERENCES")[0]
    terms = "\n".join(re.findall(r"^\*--.*\n\t", manual, re.MULTILINE))
    assert "--ro-bind-fd" in options
    assert set(re.findall(r"--[-a-z0-9]+", terms)) == options


def test_the_link_is_apart_from_the_hosts_bwrap(prefix):
    link = prefix / "libexec/osabox/compat/bwrap"
    assert link.resolve() == (prefix / "bin/osabox-bwrap").resolve()
    assert list(prefix.rglob("bwrap")) == [link]


@pytest.mark.parametrize(
    ("name", "start"), [("bwrap", "bwrap"), ("exe", "bwrap"), ("osabox-bwrap", "osabox-bwrap")]
)
def test_only_messages_follow_the_name(user, name, start):
    link = user.symlink(name, program("osabox-bwrap"))
    assert user.call(link, "--version").check() == "bubblewrap 0.12.0\n"
    run = user.call(link, "--level-prefix", "--\x1b[2J")
    assert (run.status, run.stderr) == (1, f"<3>{start}: Unknown option --\\x1b[2J\n")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--memory", "lots"], 1, "--memory: "),
        (["--tasks", "0"], 1, "--tasks: "),
        (["--via", "sudo"], 1, "--via takes auto, direct or helper, not sudo"),
        (["--unshare-user", "--uid", "4294967296"], 1, "Invalid uid: 4294967296"),
        (["--cap-drop", "cap_chown,cap_kill"], 1, "unknown cap: cap_chown,cap_kill"),
        (["--unshare-user", "--info-fd", "1", "--userns-block-fd", "3"], 1, "Can't wait on"),
        (["--json-status-fd", "3"], 1, "Write to info_fd: Bad file descriptor"),
        (["--perms", "0700"], 0, "--perms has no effect"),
        (["--size", "4096"], 0, "--size has no effect"),
        (["--args", "0"], 0, '--args holds only options, so it is ignored from "stray" on'),
    ],
)
def test_nothing_is_ignored_in_silence(user, arguments, status, message):
    run = bwrap(user, *arguments, "true", input=words("--unshare-ipc", "stray"))
    assert run.status == status
    assert run.stderr.startswith(f"osabox-bwrap: {message}")


def test_the_launchers_warnings_have_the_same_form(user):
    run = bwrap(user, "--level-prefix", "--memory", "1G", "--memory", "2G", "true")
    assert run.status == 0
    assert {line.split(": ")[0] for line in run.stderr.splitlines()} == {"<4>osabox-bwrap"}


def test_args_takes_many_words_but_not_without_end(user):
    many = [word for n in range(20000) for word in ("--setenv", f"V{n}", n)]
    text = words("--clearenv", *many, "--unsetenv", "V0", "--setenv", "V1", "again")
    lines = bwrap(user, "--args", "0", "/usr/bin/env", input=text).check().splitlines()
    assert lines == ["V1=again", *(f"V{n}={n}" for n in range(2, 20000)), f"PWD={user.work}"]
    run = bwrap(user, "--args", "0", "true", input="\0" * 1000001)
    assert run.status == 1 and "Exceeded maximum number of arguments" in run.stderr


def test_a_stopped_run_says_why_and_reports_its_status(caller):
    run = bwrap(caller, "--timeout", "50ms", "--json-status-fd", "1", "sleep", WAIT_MAX)
    born, ended = map(json.loads, run.stdout.splitlines())
    assert (run.status, ended) == (124, {"exit-code": 124})
    assert born["child-pid"] > 0
    assert "osabox-bwrap: stopped by the timeout" in run.stderr


@pytest.mark.parametrize("limit", ["--memory=1G", "--cpus=1", "--tasks=8", "--timeout=1m"])
def test_a_limit_implies_a_pid_namespace(user, limit):
    assert bwrap(user, *limit.split("="), "sh", "-c", "echo $$").check() == "2\n"
    assert bwrap(user, "sh", "-c", "echo $$").check() != "2\n"


# Starts its arguments from a thread that ends at the first line of input, and itself at the next.
PARENT = """
import os, subprocess, sys, threading
def start():
    subprocess.Popen(sys.argv[2:], stdin=int(sys.argv[1]))
    sys.stdin.readline()
thread = threading.Thread(target=start)
thread.start()
thread.join()
while len(os.listdir("/proc/self/task")) > 1:
    pass
print("thread gone", flush=True)
sys.stdin.readline()
"""


class Family:
    """A parent, and osabox-bwrap below it. They share an output; `feed` is the child's input."""

    def __init__(self, caller, *arguments):
        theirs, ours = os.pipe()
        self.feed = os.fdopen(ours, "wb", buffering=0)
        child = [program("osabox-bwrap"), *caller.via, *HOST, *arguments]
        options = {"stdin": subprocess.PIPE, "pass_fds": [theirs], "bufsize": 0}
        self.parent = caller.spawn("python3", "-c", PARENT, theirs, *child, **options)
        os.close(theirs)

    def line(self):
        assert select.select([self.parent.stdout], [], [], WAIT_MAX)[0]
        return self.parent.stdout.readline()

    def echoes(self):
        self.feed.write(b"alive\n")
        return self.line() == b"alive\n"

    def end_thread(self):
        self.parent.stdin.write(b"\n")
        assert self.line() == b"thread gone\n"

    def end_parent(self):
        self.parent.stdin.close()
        self.parent.wait(WAIT_MAX)


@pytest.mark.parametrize("tied", [True, False])
def test_die_with_parent_means_the_process(caller, tied):
    family = Family(caller, *["--die-with-parent"] * tied, "cat")
    with family.feed:
        assert family.echoes()
        family.end_thread()
        assert family.echoes()
        family.end_parent()
        assert family.line() == b"" if tied else family.echoes()


def test_die_with_parent_holds_while_args_blocks(user):
    family = Family(user, "--args", "0", "--die-with-parent", "echo", "ran")
    with family.feed:
        # More than a pipe holds, so that this returns only once it is being read.
        family.feed.write(words(*["--share-net"] * 100000).encode())
        family.end_thread()
        family.end_parent()
        assert family.line() == b""


def test_a_removed_directory_is_not_taken_for_another(helped):
    def run_in(directory, **options):
        return bwrap(helped, "--bind", ".", "/mnt", "ls", "/mnt", cwd=directory, **options)

    assert run_in(helped.write("kept/file", "").parent).check() == "file\n"
    gone = helped.mkdir("gone")
    run = run_in(gone, prepare=gone.rmdir)
    assert (run.status, run.stdout) == (1, "") and "current directory" in run.stderr


def test_a_closed_directory_can_be_filled_through_the_helper(helped):
    mask = ["--perms", "111", "--tmpfs", "/mnt", "--perms", "555", "--dir", "/mnt/a"]
    fill = ["--ro-bind", helped.write("file", "text\n"), "/mnt/a/b", "--remount-ro", "/mnt"]
    run = bwrap(helped, *mask, *fill, "sh", "-c", "stat -c %a /mnt /mnt/a; cat /mnt/a/b")
    assert run.check() == "111\n555\ntext\n"


def test_a_command_cannot_stop_its_timeout(user):
    assert bwrap(user, "--timeout", "500ms", "sh", "-c", "kill -STOP 0").status == 124


def test_signals_reach_a_command_in_a_group_of_its_own(helped):
    script = "trap 'exit 7' TERM; echo ready; sleep 60 & wait"
    argv = [*helped.via, *HOST, "--unshare-pid", "setsid", "sh", "-c", script]
    process = helped.spawn(program("osabox-bwrap"), "--die-with-parent", *argv)
    assert process.stdout.readline() == b"ready\n"
    process.terminate()
    assert helped.finish(process).status == 7


def test_the_reaper_has_let_go_of_a_bound_descriptor(user):
    directory = os.open(user.work, os.O_RDONLY)
    options = ["--unshare-pid", "--proc", "/proc", "--ro-bind-fd", str(directory), "/mnt"]
    trace = user.base / "trace"
    argv = [program("osabox-bwrap"), *HOST, *options, "true"]
    calls = "trace=close,vfork"
    user.call("strace", "-f", "-o", trace, "-e", calls, *argv, pass_fds=[directory]).check()
    os.close(directory)
    before = trace.read_text().split("vfork(")[0].splitlines()
    reaper = before[-1].split()[0]
    assert any(re.match(rf"{reaper} +close\({directory}\b", line) for line in before)


@pytest.mark.parametrize("option", ["--block-fd", "--sync-fd"])
def test_a_descriptor_to_wait_on_must_be_open(user, option):
    run = bwrap(user, option, "33", "echo", "ran")
    assert (run.status, run.stdout) == (1, "") and option in run.stderr
