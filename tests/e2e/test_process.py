"""Streams, exit status and signals are as if the command ran directly, and nothing outlives it."""

import json
import os
import random
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support import LEVELS, wait_until

pytestmark = pytest.mark.also_via_helper

EVERY_BYTE = bytes(range(256)) + random.Random(0).randbytes(1 << 20)

# Longer than any test waits, so a run that waited for this fails.
LINGER = "sleep 300"

every_level = pytest.mark.parametrize("level", ["host", *LEVELS])


def when_ready(process):
    assert process.stdout.readline() == b"ready\n", process.stderr.read()
    return process


def ending(run):
    return run.status, run.result["outcome"], run.result["signal"] or None


# Streams


def test_binary_data_passes_unchanged(caller, launch):
    run = caller.call(*launch, "cat", input=EVERY_BYTE)
    assert run.status == 0 and run.stdout_bytes == EVERY_BYTE


def test_stdout_and_stderr_stay_apart(caller, launch):
    run = caller.call(*launch, "sh", "-c", "printf out; printf err >&2")
    assert (run.stdout, run.messages) == ("out", "err")


def test_arguments_pass_unchanged(caller, launch):
    words = ["", "two words", "--level", "$HOME", "*", "new\nline", "\udcff", "x" * 100_000]
    run = caller.call(*launch, "printf", r"%s\0", *words)
    assert run.check().split("\0")[:-1] == words


def test_output_arrives_while_the_command_runs(caller, launch):
    process = caller.spawn(*launch, "sh", "-c", "echo ready; cat", stdin=subprocess.PIPE)
    assert caller.finish(when_ready(process), "more").check() == "more"


def test_unread_input_is_left_for_the_next_reader(caller, launch):
    pipeline = ["sh", "-c", '"$@" && cat', "-", *launch, "sh", "-c", "read -r line"]
    assert caller.call(*pipeline, input="one\ntwo\n").check() == "two\n"


def test_regular_file_as_stdout_shares_its_offset(caller, launch):
    log = caller.write(caller.base / "log", "")
    script = f'{{ echo before; "$@"; echo after; }} > {log}'
    caller.call("sh", "-c", script, "-", *launch, "echo", "inside").check()
    assert log.read_text() == "before\ninside\nafter\n"


@pytest.mark.parametrize("place", ["work", "base"])
def test_dev_stdout_reaches_a_regular_file(caller, launch, place):
    log = caller.write(getattr(caller, place) / "log", "before\n")
    with log.open("a") as stdout:
        caller.call(*launch, "sh", "-c", "echo inside >> /dev/stdout", stdout=stdout).check()
    assert log.read_text() == "before\ninside\n"


def test_dev_stdin_reaches_a_regular_file(caller, launch):
    with caller.write(caller.base / "input", "text\n").open() as stdin:
        assert caller.call(*launch, "cat", "/dev/stdin", stdin=stdin).check() == "text\n"


def test_dev_streams_reach_pipes(caller, launch):
    run = caller.call(*launch, "sh", "-c", "tee /dev/stderr </dev/stdin >/dev/stdout", input="x\n")
    assert (run.status, run.stdout, run.messages) == (0, "x\n", "x\n")


def test_socket_as_stdin_and_stdout(caller, launch):
    """Node gives its children these in place of pipes."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"echoed")
        ours.shutdown(socket.SHUT_WR)
        caller.call(*launch, "cat", stdin=theirs, stdout=theirs).check()
        assert ours.recv(100, socket.MSG_DONTWAIT) == b"echoed"


@pytest.mark.not_on_gvisor("runsc holds the stream")
def test_closing_stdout_ends_the_stream(caller, launch):
    process = caller.spawn(*launch, "sh", "-c", "exec >&-; read -r line", stdin=subprocess.PIPE)
    os.set_blocking(process.stdout.fileno(), False)
    wait_until(lambda: process.stdout.read() == b"", "the end of stdout", seconds=5)
    caller.finish(process, "\n").check()


@every_level
@pytest.mark.parametrize("closed", ["0", "1", "2", "012"])
def test_closed_streams_stay_closed(caller, level, closed):
    def close():
        for number in closed:
            os.close(int(number))

    script = 'for n in 0 1 2; do [ -e /proc/$$/fd/$n ] || shut=$shut$n; done; echo "$shut" > seen'
    run = caller.run("--level", level, "-c", script, prepare=close)
    assert ending(run) == (0, "exited", None)
    assert (caller.work / "seen").read_text() == f"{closed}\n"
    assert json.loads((caller.state / "audit.jsonl").read_text())


@every_level
def test_no_descriptor_of_ours_reaches_the_command(caller, level):
    assert caller.run("--level", level, "-c", "ls /proc/$$/fd; :").check() == "0\n1\n2\n"


# What a process inherits


def test_umask_is_inherited(caller, launch):
    run = caller.call(*launch, "sh", "-c", "umask; touch f", prepare=lambda: os.umask(0o027))
    assert run.check() == "0027\n"
    assert (caller.work / "f").stat().st_mode & 0o777 == 0o640


def test_tightest_umask_does_not_break_the_sandbox(caller, launch):
    caller.call(*launch, "true").check()
    script = "id -u >/dev/null && cat /etc/passwd /etc/hosts >/dev/null && umask"
    run = caller.call(*launch, "sh", "-c", script, prepare=lambda: os.umask(0o777))
    assert run.check() == "0777\n"


@pytest.mark.parametrize(
    ("ignored", "blocked"),
    [
        ([], []),
        ([signal.SIGHUP, signal.SIGINT, signal.SIGPIPE], []),
        ([signal.SIGCHLD], []),
        ([], [signal.SIGUSR1, signal.SIGTERM, signal.SIGCHLD]),
    ],
    ids=["default", "ignored", "sigchld-ignored", "blocked"],
)
@pytest.mark.not_on_gvisor("its /proc does not show them")
def test_signal_dispositions_are_inherited(caller, launch, ignored, blocked):
    def prepare():
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    run = caller.call(*launch, "cat", "/proc/self/status", prepare=prepare)
    fields = dict(line.split(":", 1) for line in run.check().splitlines())
    for field, numbers in (("SigIgn", ignored), ("SigBlk", blocked)):
        standard = int(fields[field], 16) & 0x7FFFFFFF
        assert standard == sum(1 << (number - 1) for number in numbers), field


# Exit status


@every_level
@pytest.mark.parametrize("code", [0, 1, 124, 125, 127, 137, 255])
def test_exit_code_is_the_commands(caller, level, code):
    run = caller.run("--level", level, "-c", f"exit {code}")
    assert ending(run) == (code, "exited", None)
    assert (run.result["exit_code"], run.messages) == (code, "")


@every_level
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
def test_death_by_signal_is_told_from_an_exit(caller, level, number):
    run = caller.run("--level", level, "-c", f"ulimit -c 0; kill -{number:d} $$")
    assert ending(run) == (128 + number, "signaled", number)


@every_level
def test_timeout_is_124(caller, level):
    run = caller.run("--level", level, "--timeout", "100ms", "-c", LINGER)
    assert (run.status, run.result["outcome"]) == (124, "timeout")
    assert run.result["limits_hit"] == ["timeout"] and "100" in run.messages


@pytest.mark.parametrize(
    "flags", [["--no-such-flag"], ["--level", "no-such-level"], ["--workdir", "no-such-directory"]]
)
def test_refusal_is_125(caller, flags):
    run = caller.run(*flags, "--", "touch", "ran")
    assert (run.status, run.stdout, run.result["outcome"]) == (125, "", "error")
    assert run.messages.startswith("osabox: ") and flags[-1] in run.messages
    assert not (caller.work / "ran").exists()


@every_level
@pytest.mark.parametrize("command", ["./file", "./directory"])
def test_not_executable_is_126(caller, level, command):
    caller.write("file", "#!/bin/sh\n")
    caller.mkdir("directory")
    run = caller.run("--level", level, "--", command)
    assert run.status == 126 and command in run.messages


@pytest.mark.direct_only
def test_not_found_is_127_at_rung_0_too(caller):
    run = caller.run("--level", "host", "--", "no-such-command")
    assert run.status == 127 and "no-such-command" in run.messages


# Signals


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"])
def test_signal_reaches_the_commands_trap(caller, launch, orphans, name):
    script = f'trap "exit 7" {name}; {LINGER} >&- 2>&- & echo ready; wait'
    process = when_ready(caller.spawn(*launch, "sh", "-c", script))
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert caller.finish(process).status == 7


def test_signal_ends_a_command_without_a_trap(caller, launch):
    process = when_ready(caller.spawn(*launch, "sh", "-c", f"echo ready; exec {LINGER}"))
    process.terminate()
    assert caller.finish(process).shell_status == 128 + signal.SIGTERM


@every_level
@pytest.mark.slow("it waits for a timeout")
def test_command_that_ignores_sigterm_is_killed(caller, level):
    process = when_ready(
        caller.start("--level", level, "-c", f'trap "" TERM; echo ready; {LINGER}')
    )
    process.terminate()
    run = caller.finish(process, timeout=30)
    assert run.status in (128 + signal.SIGTERM, 128 + signal.SIGKILL)
    assert run.result["outcome"] in ("cancelled", "signaled")


def test_nohup_keeps_the_run_going(caller, launch):
    script = "echo ready; cat"
    process = when_ready(caller.spawn("nohup", *launch, "sh", "-c", script, stdin=subprocess.PIPE))
    process.send_signal(signal.SIGHUP)
    assert caller.finish(process, "alive").check() == "alive"


@pytest.mark.not_on_gvisor("it sends no SIGPIPE for the host's pipes")
def test_reader_that_leaves_ends_the_command_quietly(caller, launch):
    run = caller.call("bash", "-o", "pipefail", "-c", '"$@" | head -n 1', "-", *launch, "yes")
    assert (run.status, run.stdout, run.messages) == (128 + signal.SIGPIPE, "y\n", "")


# Nothing is left

# A background child, and a daemon: in a session of its own, with its parent gone.
FAMILY = (
    f"{LINGER} & (setsid sh -c 'touch daemon; exec {LINGER}' &); until [ -e daemon ]; do :; done"
)


def test_orphans_are_seen_without_osabox(user, orphans):
    user.call("sh", "-c", FAMILY, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).check()
    assert len(orphans.unreaped()) == 2


@every_level
def test_background_children_end_with_the_command(caller, level, orphans):
    assert caller.run("--level", level, "-c", f"{FAMILY}; exit 3", timeout=30).status == 3
    assert orphans.survivors() == {}


@every_level
@pytest.mark.parametrize("end", ["timeout", "SIGTERM", "SIGKILL", "SIGKILL-to-group"])
def test_nothing_is_left_after_any_ending(caller, level, orphans, end):
    flags = ["--timeout", "1s"] if end == "timeout" else []
    process = caller.start("--level", level, *flags, "-c", f"{FAMILY}; echo ready; wait")
    if end != "timeout":
        send = os.killpg if end.endswith("group") else os.kill
        send(when_ready(process).pid, signal.Signals[end.partition("-")[0]])
    process.wait(30)
    assert orphans.survivors() == {}
    assert str(caller.base) not in Path("/proc/self/mountinfo").read_text()


@every_level
@pytest.mark.parametrize("command", [["true"], ["sh", "-c", f"{LINGER} &"], ["no-such-command"]])
def test_no_zombie_under_a_pid_1_that_reaps_nothing(caller, level, orphans, command):
    assert caller.run("--level", level, "--", *command).status in (0, 127)
    assert orphans.unreaped() == {}


# A program of its own, since pytest takes longer to fork than the launcher does to start.
KILL_WHILE_STARTING = """
import os, sys, time
for step in range(500):
    launcher = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
    time.sleep(0.010 * step / 500)
    os.kill(launcher, 9)
    assert os.waitpid(launcher, 0)[1] == 9
"""


@pytest.mark.parametrize("level", ["host", "strict"])
@pytest.mark.slow("it kills many starts")
def test_launcher_killed_while_it_starts_leaves_no_survivor(caller, level, orphans):
    osabox = caller.run_argv("--level", level, "--", *LINGER.split())
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    caller.call("python3", "-c", KILL_WHILE_STARTING, *osabox, **silent).check()
    assert orphans.survivors() == {}


def test_run_outlives_the_thread_that_started_it(caller, launch):
    """A parent-death signal fires when the parent's thread ends, not its process."""
    started = []

    def start():
        process = caller.spawn(*launch, "sh", "-c", "echo ready; cat", stdin=subprocess.PIPE)
        started.append(when_ready(process))

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    wait_until(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists(), "the thread's end")
    assert caller.finish(started[0], "alive").check() == "alive"


def test_orphans_inside_are_reaped(caller, level):
    script = 'pid=$(sh -c "true & echo \\$!"); while [ -e /proc/$pid ]; do sleep 0.01; done'
    caller.run("--level", level, "--timeout", "20s", "-c", script).check()
