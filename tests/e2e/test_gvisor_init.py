"""gVisor delivers any signal to init, so there the filter has to refuse the deadly ones."""

import platform
import shutil
import signal

import pytest

from support.session import Session

# Prints the errno of each way to send argv[1] to the process 1, and then to a child.
SENDER = """
import ctypes, fcntl, os, signal, sys, time
libc = ctypes.CDLL(None, use_errno=True)
number = int(sys.argv[1])
kill, tkill, tgkill, queue, tgqueue = map(int, sys.argv[2:])
info = (ctypes.c_int * 32)(number, 0, -1)
def call(*arguments):
    return ctypes.get_errno() if libc.syscall(*arguments) < 0 else 0
def send(pid):
    print(call(kill, pid, number), call(tkill, pid, number), call(tgkill, pid, pid, number),
          call(queue, pid, number, info), call(tgqueue, pid, pid, number, info))
send(1)
child = os.fork()
if not child:
    time.sleep(60)
send(child)
os.kill(child, signal.SIGKILL)
for each in number, signal.SIGUSR1.value:
    print(ctypes.get_errno() if libc.fcntl(os.pipe()[0], fcntl.F_SETSIG, each) < 0 else 0)
"""
CALLS = {"x86_64": "62 200 234 129 297", "aarch64": "129 130 131 138 240"}


@pytest.mark.skipif(not shutil.which("runsc"), reason="needs runsc")
@pytest.mark.skipif(platform.machine() not in CALLS, reason="has no call numbers for this machine")
def test_no_call_sends_init_a_deadly_signal(user):
    user.write_policy("[trust]\n*/* = own-kernel\n[level own-kernel]\nrung = 3\n")
    session = Session(user)
    calls = CALLS[platform.machine()].split()
    for number in signal.SIGSTOP.value, signal.SIGKILL.value, 32, 33:
        sent = session.exec("--", "python3", "-c", SENDER, str(number), *calls)
        to_init, to_child, deadly, harmless = sent.check().splitlines()
        assert (to_init, deadly) == ("1 1 1 1 1", "1")
        assert "1" not in to_child.split() and harmless == "0"


@pytest.mark.skipif(not shutil.which("runsc"), reason="needs runsc")
def test_init_outlives_every_signal(user):
    """libc keeps two for itself, and lets no program block them."""
    user.write_policy("[trust]\n*/* = own-kernel\n[level own-kernel]\nrung = 3\n")
    session = Session(user)
    sent = session.sh("for n in $(seq 64); do kill -$n 1 2>/dev/null || echo $n; done")
    assert sent.check().split() == ["9", "19", "32", "33"]
    assert session.sh("echo alive").check() == "alive\n"
