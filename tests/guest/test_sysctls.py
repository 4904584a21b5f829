"""What depends on the host's settings: the handler of core dumps, and Yama."""

import contextlib
import signal
from pathlib import Path

import pytest

from support import wait_until


@contextlib.contextmanager
def sysctl(name, value):
    path = Path("/proc/sys/kernel", name)
    before = path.read_text()
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(before)


def test_a_crash_starts_no_core_dump_handler(root, tester):
    log = root.write("crashes", "")
    handler = root.write("handler", f"#!/bin/sh\necho $1 >> {log}\n", 0o755)
    # With a limit on the pipes, a crashing process lasts until its handler has ended.
    with sysctl("core_pattern", f"|{handler} %s"), sysctl("core_pipe_limit", "4"):
        for caller in root, tester:
            for script in "kill -SEGV $$", "ulimit -c 0 && kill -SEGV $$":
                assert caller.run("-c", script).status == 128 + signal.SIGSEGV
        tester.run("--level", "host", "-c", "ulimit -c 0 && kill -ABRT $$")
        assert wait_until(log.read_text, "the control's handler") == f"{signal.SIGABRT:d}\n"


@pytest.mark.parametrize(("scope", "mode"), [("1", "2755"), ("2", "755")])
def test_init_makes_a_directory_setgid_if_yama_lets_it_read_the_path(tester, scope, mode):
    with sysctl("yama/ptrace_scope", scope):
        run = tester.run("-c", "mkdir d; chmod g+s d; stat -c %a d")
    assert run.check() == f"{mode}\n"
