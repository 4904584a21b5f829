"""Finding what a run left behind, without looking at any process that the test did not start."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

from support.caller import wait_until

PR_SET_CHILD_SUBREAPER = 36
CLONE_NEWNS = 0x20000


def prctl(option, *arguments):
    padded = [ctypes.c_ulong(value) for value in (*arguments, 0, 0, 0, 0)[:4]]
    if ctypes.CDLL(None, use_errno=True).prctl(option, *padded) != 0:
        raise OSError(ctypes.get_errno(), f"prctl({option})")


def leave_the_hosts_mounts():
    recursive_private = 0x4000 | 0x40000
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    assert ctypes.CDLL(None).mount(None, b"/", None, ctypes.c_ulong(recursive_private), None) == 0


def children(parent):
    """The children of a process, zombies included, as {pid: its line of /proc/PID/stat}."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            line = (path / "stat").read_text(errors="replace")
            if int(line.rpartition(")")[2].split()[1]) == parent:
                found[int(path.name)] = line[:60]
    return found


def descendants(pid):
    parents = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            fields = (path / "stat").read_text(errors="replace").rpartition(")")[2].split()
            parents.setdefault(int(fields[1]), []).append(int(path.name))
    found = [pid]
    for parent in found:
        found += parents.get(parent, [])
    return found[1:]


def running(argv):
    """The processes with exactly these words, which should name something of the test's own."""
    wanted = "".join(f"{word}\0" for word in argv).encode()
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (path / "cmdline").read_bytes() == wanted:
                yield int(path.name)


def state_of(pid):
    """The letter that `ps` shows, or None for a process that is gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def has_ended(pid):
    """Reaped or not."""
    return state_of(pid) in ("Z", None)


@contextlib.contextmanager
def stopped(pid):
    """Whatever the block does, the process finds done when it next looks."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: state_of(pid) == "T", "the process to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Orphans:
    """Stands in for pid 1: whatever outlives its parent becomes this process's child.

    Wait for the processes that the test itself started before asking about the rest.
    """

    def __enter__(self):
        self._earlier = set(children(os.getpid()))
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        return self

    def __exit__(self, *_):
        def all_killed():
            # The first process of a pid namespace cannot end before the others there are reaped,
            # so none is waited for.
            for pid in self.unreaped():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
            return not self.unreaped()

        try:
            wait_until(all_killed, "orphans to die")
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0)

    def unreaped(self):
        found = children(os.getpid())
        return {pid: line for pid, line in found.items() if pid not in self._earlier}

    def survivors(self):
        """Those that do not end by themselves."""

        def all_ended():
            for pid in self.unreaped():
                os.waitpid(pid, os.WNOHANG)
            return not self.unreaped()

        with contextlib.suppress(AssertionError):
            wait_until(all_ended, "orphans to end", seconds=10)
        return self.unreaped()
