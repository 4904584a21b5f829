"""The processes that came of this one: finding them, weighing them and ending them."""

import contextlib
import ctypes
import errno
import os
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.setting import BenchmarkError

WAIT_MAX = 120
PR_SET_CHILD_SUBREAPER = 36


def wait_until(condition: Callable[[], bool], what: str, pause: float = 0.01) -> None:
    deadline = time.monotonic() + WAIT_MAX
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"waited {WAIT_MAX} s for {what}.")
        time.sleep(pause)


def kibibytes(path: str) -> dict[str, int]:
    """The sizes in a file such as /proc/meminfo."""
    rows = map(str.split, Path(path).read_text(errors="replace").splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if row[2:] == ["kB"]}


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*map(ctypes.c_ulong, arguments)) != 0:
        raise BenchmarkError(f"{name}: {os.strerror(ctypes.get_errno())}.")


def children(pid: int) -> list[int]:
    """Those of its first thread."""
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def descendants() -> dict[int, str]:
    """This process's, each with its name and state."""
    below: dict[int, dict[int, str]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", errors="replace") as file:
            name, _, rest = file.read().rpartition(")")
            state, parent = rest.split()[:2]
            below.setdefault(int(parent), {})[int(pid)] = f"{name}) {state}"
    found: dict[int, str] = {}
    waiting = [os.getpid()]
    while waiting:
        children = below.pop(waiting.pop(), {})
        found |= children
        waiting += children
    return found


def kill(pid: int) -> bool:
    """Pins the process before it checks whose it is, so that a reused id is never hit."""
    try:
        pinned = os.pidfd_open(pid)
    except OSError as error:
        # Older kernels say EINVAL of a process that is just being reaped.
        if error.errno not in (errno.ESRCH, errno.ENOENT, errno.EINVAL):
            raise
        return False
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        try:
            if pid in descendants():
                signal.pidfd_send_signal(pinned, signal.SIGKILL)
                return True
        finally:
            os.close(pinned)
    return False


def _end_children() -> bool:
    """A child's id is not reused until we reap it. Its own children then become ours."""
    left = children(os.getpid())
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    for pid in left:
        os.waitpid(pid, os.WNOHANG)
    return not left


@contextlib.contextmanager
def tidying() -> Iterator[None]:
    """Adopts orphans, and in the end kills every descendant, from before as well."""
    libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        wait_until(_end_children, "the benchmark's processes to end", pause=0.05)
