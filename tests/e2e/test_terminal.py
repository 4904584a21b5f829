"""On a terminal, a command behaves as it does outside, on a terminal of its own."""

import os
import shlex
import signal
import subprocess
import termios

import pytest

from support import wait_until
from support.caller import WAIT_MAX
from support.processes import children, running, state_of, stopped
from support.session import Session
from support.terminal import Terminal

pytestmark = pytest.mark.also_via_helper

CONTROL_C, CONTROL_D, CONTROL_Z = "\x03", "\x04", "\x1a"
PROMPT = "bash> "
BASH = ["env", f"PS1={PROMPT}", "HISTFILE=/dev/null", "bash", "--norc", "--noediting", "-i"]

# The quotes keep the echo of what is typed from looking like the output.
REPEATER = ["sh", "-c", 'echo "re"ady; while read -r line; do echo "got $line"; done']


@pytest.fixture
def terminal(caller, orphans):
    made = Terminal(caller)
    yield made
    made.close()
    caller.end_processes()


def start_bash(terminal, launch=()):
    process = terminal.spawn(*launch, *BASH)
    assert "no job control" not in terminal.expect(f"(?s).*{PROMPT}")[0]
    return process


def enter(terminal, *words, suffix=""):
    terminal.type(f"{shlex.join(map(str, words))}{suffix}\n")


def suspend_and_resume(terminal):
    """With REPEATER in the foreground of a bash."""
    terminal.expect("ready")
    terminal.type(CONTROL_Z)
    terminal.expect(f"(?s)Stopped.*{PROMPT}")
    terminal.type("echo $((6 * 7))\n")
    terminal.expect(f"(?s)\n42\r.*{PROMPT}")
    terminal.type("fg\n")
    terminal.expect("done'\r")
    terminal.type("more\n")
    terminal.expect("got more")


@pytest.mark.not_on_gvisor("its terminal has no name")
def test_streams_are_a_terminal(terminal, launch):
    process = terminal.spawn(*launch, "sh", "-c", "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && tty")
    terminal.expect(r"/dev/pts/\d+\r\n")
    assert process.wait(30) == 0


def test_callers_terminal_is_out_of_reach(terminal, level):
    """Each mount of devpts is a device of its own."""
    theirs = str(os.fstat(terminal.device).st_dev)
    probe = ["stat", "-L", "-c", "device %d.", *(f"/proc/self/fd/{n}" for n in range(3))]

    def devices(*launch):
        process = terminal.spawn(*launch, *probe)
        found = {terminal.expect(r"device (\d+)\.")[1] for _ in range(3)}
        assert process.wait(30) == 0
        return found

    assert devices() == {theirs}
    assert theirs not in devices(*terminal.caller.launch("--level", level, "--"))


def test_typing_and_end_of_input(terminal, launch):
    process = terminal.spawn(*launch, *REPEATER)
    terminal.expect("ready\r\n")
    terminal.type("żółx\x7fw\n")
    assert terminal.expect("(?s)(.*)got żółw\r\n")[1].count("żół") == 1
    terminal.type(CONTROL_D)
    assert process.wait(30) == 0


def test_keys_typed_ahead_are_kept(terminal, launch):
    terminal.type("early\n")
    terminal.expect("early")
    terminal.spawn(*launch, *REPEATER)
    terminal.expect("got early")


def test_control_c_ends_the_command(caller, terminal, launch):
    process = terminal.spawn(*launch, *REPEATER)
    terminal.expect("ready")
    terminal.type(CONTROL_C)
    assert caller.finish(process).shell_status == 128 + signal.SIGINT


def test_control_c_in_bash_ends_only_its_job(terminal, launch):
    process = start_bash(terminal, launch)
    enter(terminal, *REPEATER)
    terminal.expect("ready")
    terminal.type(CONTROL_C)
    terminal.expect(PROMPT)
    terminal.type("exit $(($? - 100))\n")
    assert process.wait(30) == 30


def test_job_control_inside(terminal, launch):
    start_bash(terminal, launch)
    enter(terminal, *REPEATER)
    suspend_and_resume(terminal)


def test_job_control_outside(terminal, launch):
    start_bash(terminal)
    enter(terminal, *launch, *REPEATER)
    suspend_and_resume(terminal)


def test_background_job_that_reads_nothing_is_not_stopped(terminal, launch):
    start_bash(terminal)
    enter(terminal, *launch, "sh", "-c", "exit 5", suffix=' & wait $!; echo "status $?"')
    assert terminal.expect(r"status (\d+)\r")[1] == "5"


def test_size_and_resize(terminal, launch):
    terminal.resize(31, 101)
    terminal.spawn(*launch, "sh", "-c", 'trap "stty size" WINCH; stty size; sleep 300 & wait')
    terminal.expect("31 101")
    terminal.resize(42, 132)
    terminal.expect("42 132")


ASK = 'exec </dev/tty >/dev/tty; printf "name? "; read -r name; echo "hello $name"'


@pytest.mark.not_on_gvisor("it has no /dev/tty")
def test_dev_tty(terminal, launch):
    terminal.spawn(*launch, "sh", "-c", ASK)
    terminal.expect(r"name\? ")
    terminal.type("you\n")
    terminal.expect("hello you")


def test_a_terminal_that_is_no_stream_is_not_lent(terminal, launch):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    process = terminal.spawn(*launch, "sh", "-c", "exec </dev/tty", **streams)
    assert (process.wait() == 0) == (not launch)


def test_redirected_streams_bypass_the_terminal(caller, terminal, launch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = terminal.spawn(*launch, "sh", "-c", "cat; [ -t 2 ] && echo shown >&2", **pipes)
    data = f"a\nb\r{CONTROL_C}{CONTROL_D}"
    assert caller.finish(process, data).check() == data
    terminal.expect("shown\r\n")


@pytest.mark.not_on_gvisor("runsc holds the stream")
def test_closing_a_piped_stdout_ends_the_stream(terminal, launch):
    process = terminal.spawn(*launch, "sh", "-c", "exec >&-; read -r line", stdout=subprocess.PIPE)
    os.set_blocking(process.stdout.fileno(), False)
    wait_until(lambda: process.stdout.read() == b"", "the end of stdout")
    assert process.poll() is None


ANSWERER = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while os.write(2, b"awake"):
    signal.sigwait([signal.SIGUSR1])
"""


def test_keys_that_a_pager_takes_do_not_hold_the_run_up(caller, terminal):
    """Both are woken for each key, and often the pager has it by the time that Osabox reads."""
    process = terminal.spawn(*caller.launch("python3", "-c", ANSWERER), stdout=subprocess.PIPE)
    terminal.expect("awake")
    caller.spawn("cat", stdin=terminal.device, stdout=terminal.device)
    for _ in range(50):
        terminal.type("j")
        terminal.expect("j")
        process.send_signal(signal.SIGUSR1)
        terminal.expect("awake")


def test_runs_side_by_side_leave_the_modes_as_they_were(caller, terminal):
    """One may find the raw modes of another, just as that one gives the true ones back."""
    before = terminal.modes()
    script = 'for _ in $(seq 40); do for _ in 1 2 3 4; do "$@" </dev/tty & done; wait; done'
    shell = ["sh", "-c", f"{script}; echo ended; exec sleep 300", "-"]
    terminal.spawn(*shell, *caller.launch("true"), stderr=subprocess.DEVNULL)
    terminal.expect("ended", seconds=WAIT_MAX)
    assert terminal.modes() == before


def test_control_d_ends_the_input_though_the_usual_modes_are_back(caller, terminal):
    usual = terminal.modes()
    process = terminal.spawn(*caller.launch(*REPEATER))
    terminal.expect("ready")
    termios.tcsetattr(terminal.device, termios.TCSANOW, usual)
    terminal.type(CONTROL_D)
    assert process.wait(30) == 0


@pytest.mark.parametrize("touch", ["read -r line </dev/tty", "stty echo </dev/tty"])
def test_a_background_job_that_the_terminal_stops_is_stopped_whole(caller, terminal, touch):
    """Otherwise the command would go on while nothing watches it."""
    go = caller.work / "go"
    argv = ["sh", "-c", f'echo; until [ -e {go} ]; do :; done; echo "re"sumed >&2']
    start_bash(terminal)
    enter(terminal, *caller.launch(*argv), suffix=f" | sh -c 'read -r begun; {touch}' &")
    wait_until(lambda: [state_of(pid) for pid in running(argv)] == ["T"], "the command to stop")
    go.touch()
    terminal.type("wait; fg\n")
    terminal.expect("resumed")


STOPS_ITSELF = """
import os, signal, sys, time
print("re" "ady", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
if os.fork():
    while True:
        signal.raise_signal(signal.SIGSTOP)
while True:
    time.sleep(0.001)
    os.kill(os.getppid(), signal.SIGCONT)
"""


def test_the_timeout_holds_while_nobody_hears_that_the_command_stops(caller, terminal):
    """Init reports each stop, and a suspended run reads none of the reports."""
    go = caller.work / "go"
    argv = ["python3", "-c", STOPS_ITSELF, go]
    process = terminal.spawn(*caller.launch("--timeout", "2s", "--", *argv))
    terminal.expect("ready")
    with stopped(process.pid):
        assert list(running(argv))
        go.touch()
        wait_until(lambda: not list(running(argv)), "the command to end", seconds=8)


def test_output_is_complete_when_the_command_ends(terminal, launch):
    process = terminal.spawn(*launch, "sh", "-c", "echo start; seq 10000")
    terminal.expect("start\r\n")
    shown = terminal.expect("10000\r\n").string
    assert shown == "".join(f"{number}\r\n" for number in range(1, 10001))
    assert process.wait(30) == 0


def test_hangup_ends_the_run(caller, orphans, launch):
    terminal = Terminal(caller)
    process = terminal.spawn(*launch, "sh", "-c", "echo ready; exec sleep 300")
    terminal.expect("ready")
    terminal.close()
    assert caller.finish(process).shell_status == 128 + signal.SIGHUP
    if "session" in launch:
        jobs = ["session", "jobs", "dev", "--json"]
        wait_until(
            lambda: not any(job["running"] for job in caller.osabox(*jobs).json()), "its end"
        )
        caller.osabox("session", "stop", "dev").check()
    assert orphans.survivors() == {}


@pytest.mark.parametrize("end", ["exit", "crash", "timeout", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_modes_are_restored_after_any_ending(terminal, level, end):
    before = terminal.modes()
    last = {"exit": "exit", "crash": "kill -KILL $$"}.get(end, "exec sleep 300")
    flags = ["--timeout", "1s"] if end == "timeout" else []
    osabox = terminal.caller.launch("--level", level, *flags)
    # Unlike an interactive shell, this one leaves the modes as it finds them.
    outer = ["sh", "-c", '"$@"; echo ended; exec sleep 300', "-"]
    shell = terminal.spawn(*outer, *osabox, "-c", f"stty raw -echo; echo ready; {last}")
    if end.startswith("SIG"):
        terminal.expect("ready")
        (launcher,) = children(shell.pid)
        os.kill(launcher, signal.Signals[end])
    terminal.expect("ended")
    wait_until(lambda: terminal.modes() == before, "the modes to be restored", seconds=5)


def test_control_z_suspends_a_run_whose_command_has_stopped_itself(caller, terminal):
    start_bash(terminal)
    script = 'kill -STOP $$; echo "re"sumed'
    enter(terminal, "osabox", "run", *caller.via, "--", "sh", "-c", script)
    (shell,) = wait_until(lambda: list(running(["sh", "-c", script])), "the command")
    wait_until(lambda: state_of(shell) == "T", "the command to stop")
    terminal.type(CONTROL_Z)
    terminal.expect(f"(?s)Stopped.*{PROMPT}")
    terminal.type("fg\n")
    terminal.expect("resumed")


def test_control_z_stops_all_of_a_sessions_command_and_no_other(caller, terminal):
    session = Session(caller)
    own, other = (["sleep", f"600.{os.getpid()}{digit}"] for digit in "12")
    session.background(shlex.join(other))
    start_bash(terminal)
    # timeout makes a process group.
    enter(terminal, *session.argv("-c", f"timeout 600 {shlex.join(own)}; true"))
    wait_until(lambda: list(running(own)) and list(running(other)), "both commands")
    pids = [*running(own), *running(other)]
    terminal.type(CONTROL_Z)
    wait_until(lambda: list(map(state_of, pids)) == ["T", "S"], "its own to stop")
    terminal.expect(f"(?s)Stopped.*{PROMPT}")
    terminal.type("fg\n")
    wait_until(lambda: state_of(pids[0]) == "S", "it to go on")
    session.stop()
