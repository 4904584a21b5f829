"""Limits, however this host enforces them. Each hog asks for about twice its limit and stops."""

import shutil
import textwrap

import pytest

from support.levels import provide_level

M = 1 << 20

PRELUDE = """
import ctypes, mmap, os, subprocess, threading, time
M = 1 << 20
libc = ctypes.CDLL(None)
def touch(memory):
    for at in range(0, len(memory), 4096):
        memory[at] = 1
    return memory
def hold():
    time.sleep(SECONDS)
"""


def python(code, seconds=0.3):
    return "--", "python3", "-c", f"SECONDS = {seconds}" + PRELUDE + textwrap.dedent(code)


@pytest.fixture(params=["strict", "gvisor"])
def engine(request):
    """Options for a level on each engine that runs without a guest."""
    return "--level", provide_level(request)


def assert_stopped(run, outcome, key):
    assert run.result["outcome"] == outcome, run
    assert key in run.result["limits_hit"] and key in run.messages and run.status != 0


def assert_untroubled(run):
    assert (run.status, run.result["limits_hit"], run.messages) == (0, [], ""), run


MEMORY_HOGS = {
    "heap": "kept = touch(bytearray(128 * M)); hold()",
    "shared": "kept = touch(mmap.mmap(-1, 128 * M)); hold()",
    "processes": """
        children = [os.fork() for _ in range(2)]
        kept = touch(bytearray(32 * M)); hold()
        [os.wait() for _ in children if all(children)]
    """,
    "copy-on-write": """
        kept = touch(bytearray(32 * M))
        os.fork(); os.fork(); time.sleep(0.1); touch(kept); hold()
    """,
    "dev-shm": "f = open('/dev/shm/f', 'wb'); [f.write(bytes(M)) for _ in range(128)]; hold()",
    "system-v": """
        libc.shmat.restype = ctypes.c_void_p
        for _ in range(8):
            address = libc.shmat(libc.shmget(0, 16 * M, 0o1600), None, 0)
            ctypes.memset(address, 1, 16 * M)
            libc.shmdt(ctypes.c_void_p(address))
        hold()
    """,
    "leader-gone": """
        def hog():
            time.sleep(0.05); kept = touch(bytearray(128 * M)); hold(); os._exit(0)
        threading.Thread(target=hog).start()
        libc.pthread_exit(None)
    """,
    "not-dumpable": "libc.prctl(4, 0); kept = touch(bytearray(128 * M)); hold()",
}


@pytest.mark.parametrize("hog", MEMORY_HOGS)
def test_memory(caller, engine, hog):
    run = caller.run(*engine, "--memory", "64M", *python(MEMORY_HOGS[hog], seconds=10))
    assert_stopped(run, "memory", "memory")


@pytest.mark.parametrize("hog", MEMORY_HOGS)
def test_memory_control(user, hog):
    assert_untroubled(user.run("--memory", "256M", *python(MEMORY_HOGS[hog], seconds=0.05)))


SHARERS = {
    "fork": "kept = touch(bytearray(40 * M)); os.fork(); os.fork(); hold()",
    "vfork": """
        kept = touch(bytearray(40 * M))
        for _ in range(300):
            subprocess.run("true")
    """,
    "mapped-tmpfs": """
        fd = os.open("/dev/shm/f", os.O_CREAT | os.O_RDWR)
        os.ftruncate(fd, 40 * M)
        kept = touch(mmap.mmap(fd, 0)); hold()
    """,
    "untouched": "kept = mmap.mmap(-1, 512 * M, mmap.MAP_PRIVATE); hold()",
}


@pytest.mark.parametrize("sharer", SHARERS)
def test_a_page_counts_once_and_only_when_used(user, sharer):
    assert_untroubled(user.run("--memory", "64M", *python(SHARERS[sharer])))


def test_peak_memory(user):
    run = user.run(*python("kept = touch(bytearray(50 * M)); hold()"))
    assert 50 * M < run.result["peak_memory"] < 100 * M


@pytest.mark.parametrize("command", [("node", "-e", "1"), ("java", "--version"), ("go", "version")])
def test_runtimes_that_reserve_much_start_in_256m(user, engine, command):
    if not shutil.which(command[0], path="/usr/bin"):
        pytest.skip(f"{command[0]} is not installed")
    assert_untroubled(user.run(*engine, "--memory", "256M", "--", *command))


SLEEPERS = """
    try:
        for _ in range(32):
            if os.fork() == 0:
                time.sleep(10); os._exit(0)
            print(flush=True); time.sleep(0.002)
    except BlockingIOError:
        pass
    hold()
"""


def test_tasks(caller, engine):
    run = caller.run(*engine, "--tasks", "16", *python(SLEEPERS))
    assert 15 <= len(run.stdout) < 32
    assert run.result["limits_hit"] == ["tasks"] and "tasks" in run.messages
    control = caller.run(*engine, "--tasks", "64", *python(SLEEPERS, seconds=0))
    assert_untroubled(control)
    assert len(control.stdout) == 32


def test_timeout(caller, engine):
    run = caller.run(*engine, "--timeout", "200ms", "--", "sleep", "10")
    assert_stopped(run, "timeout", "timeout")
    assert run.status == 124


@pytest.mark.parametrize("directory", ["/tmp", "/dev/shm"])
@pytest.mark.parametrize("rung", [1, 3])
def test_tmp_size(user, rung, directory):
    user.write_policy(f"[trust]\n*/* = a\n[level a]\nrung = {rung}\ntmp_size = 4M\n")
    run = user.run("-c", f"head -c 8M /dev/zero >{directory}/f; wc -c <{directory}/f")
    assert int(run.stdout) == 4 * M
    assert run.result["limits_hit"] == ["tmp_size"] and "tmp_size" in run.messages
    assert_untroubled(user.run("-c", f"head -c 2M /dev/zero >{directory}/f"))


def test_tasks_are_bounded_for_a_root_with_another_uid(root):
    """The kernel exempts it from RLIMIT_NPROC, and Osabox cannot tell."""
    script = "for i in $(seq 36); do sleep 20 & done; wait"
    mapped = ["unshare", "--map-user=1000", "--map-group=1000"]
    run = root.call(*mapped, "osabox", "run", "--tasks", "16", "-c", script)
    assert run.status != 0 and "tasks limit of 16" in run.stderr
