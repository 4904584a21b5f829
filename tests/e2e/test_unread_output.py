"""Osabox ends on time, and when it is told to, though nobody reads what it prints."""

import contextlib
import signal

import pytest

from support import program, wait_until
from support.caller import WAIT_MAX
from support.terminal import Terminal

pytestmark = pytest.mark.also_via_helper


@pytest.mark.parametrize("result", [(), ("--result", "/dev/stderr")])
def test_a_timeout_with_stderr_full(caller, result):
    process = caller.spawn(*caller.launch(*result, "--timeout", "300ms", "-c", "yes >&2"))
    assert process.wait(WAIT_MAX / 4) == 124


def test_a_timeout_of_bwrap_with_stderr_full(user):
    options = ("--timeout", "300ms", "--ro-bind", "/", "/")
    process = user.spawn(program("osabox-bwrap"), *options, "sh", "-c", "yes >&2")
    assert process.wait(WAIT_MAX / 4) == 124


def test_a_timeout_on_a_terminal_that_is_not_read(caller):
    with contextlib.closing(Terminal(caller)) as terminal:
        before = terminal.modes()
        process = terminal.spawn(*caller.run_argv("--timeout", "300ms", "--", "yes"))
        assert process.wait(WAIT_MAX / 4) == 124
        assert caller.read_result()["outcome"] == "timeout"
        wait_until(lambda: terminal.modes() == before, "the terminal's modes")


def with_a_message_waiting(user):
    script = "timeout 0.2 yes >&2; head -c 2M /dev/zero 2>&- >/tmp/full; exit 7"
    process = user.start("--tmp-size", "1M", "-c", script)
    wait_until(user.read_result, "the end of the run")
    return process


def test_a_signal_ends_the_wait_for_a_reader(user):
    process = with_a_message_waiting(user)

    def has_ended():
        process.send_signal(signal.SIGTERM)
        return process.poll() is not None

    wait_until(has_ended, "osabox to end")
    assert process.returncode == 7


def test_a_late_reader_gets_the_message(user):
    assert "tmp_size limit" in user.finish(with_a_message_waiting(user)).stderr
