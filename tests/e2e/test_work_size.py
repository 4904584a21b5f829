"""A run is stopped for its own growth, and for nothing else. Writers stop at twice the limit."""

import fcntl
import os
import subprocess
import tempfile

import pytest

from support import wait_until
from support.engines import set_level
from support.levels import provide_level

M = 1 << 20


@pytest.fixture
def level(request):
    return provide_level(request)


def assert_stopped(run):
    assert (run.result["outcome"], run.result["limits_hit"]) == ("disk", ["work_size"]), run
    assert "work_size" in run.messages and run.status != 0


def assert_untroubled(run):
    assert (run.status, run.result["limits_hit"], run.messages) == (0, [], ""), run


WRITERS = {
    "exits-at-once": "head -c 32M /dev/zero >new",
    "goes-on": "head -c 32M /dev/zero >new; sleep $0",
    "fallocate": "fallocate -l 32M new",
    "old-file": "fallocate -l 32M old",
    "old-file-later": "sleep 0.1; head -c 32M /dev/zero >>old",
    "deleted-but-open": "exec 3>new; rm new; head -c 32M /dev/zero >&3; sleep $0",
    "unreadable": "mkdir d; exec 3>d/new; chmod 0 d; head -c 32M /dev/zero >&3",
    "write-only": "mkdir -m 300 d; head -c 32M /dev/zero >d/new; sleep $0",
    "deep": "p=$(printf 'd/%.0s' $(seq 300)); mkdir -p $p; head -c 32M /dev/zero >$p/new",
    "empty-files": "seq 8192 | xargs touch",
}


@pytest.fixture
def quiet_work(caller):
    """A work directory on a file system whose free space other tests leave alone."""
    turn = os.open("/dev/shm", os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)
    path = subprocess.check_output(["mktemp", "-d", "-p", "/dev/shm"], text=True).strip()
    os.chown(path, caller.uid, caller.gid)
    caller.write(f"{path}/old", "old")
    yield path
    subprocess.run(["chmod", "-R", "u+rwx", path], check=True)
    subprocess.run(["rm", "-rf", path], check=True)
    os.close(turn)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("level", ["strict", "gvisor"], indirect=True)
def test_work_size(caller, level, quiet_work, writer):
    command = "--", "sh", "-c", WRITERS[writer], "10"
    run = caller.run("--level", level, "--workdir", quiet_work, "--work-size", "16M", *command)
    assert_stopped(run)


@pytest.mark.parametrize("writer", WRITERS)
def test_work_size_control(user, writer):
    assert_untroubled(user.run("--", "sh", "-c", WRITERS[writer], "0.05"))


def test_what_was_there_and_what_others_write_do_not_count(user):
    user.write("old", bytes(32 * M))
    script = "sleep 0.2; echo >>old; touch ready; read line; sleep 0.3"
    process = user.start("--work-size", "16M", "-c", script, stdin=subprocess.PIPE)
    wait_until((user.work / "ready").exists, "the command to start")
    user.write(user.base / "other", bytes(32 * M))
    assert_untroubled(user.finish(process, "\n"))


def test_space_that_others_free_does_not_excuse_growth(user):
    others = user.write("../others", bytes(16 << 20))
    script = "echo ready; read -r go; head -c 8M /dev/zero >big"
    process = user.start("--work-size", "4M", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    others.unlink()
    assert user.finish(process, "go\n").result["outcome"] == "disk"


@pytest.fixture
def large_tree(caller, quiet_work):
    """Options for a run in a tree whose first walk races with the command. `old` has 32M."""
    script = "mkdir -p a/b/c many; seq -f many/%g 20000 | xargs touch; fallocate -l 32M a/b/c/old"
    caller.call("sh", "-ec", f"cd {quiet_work}; {script}").check()
    return "--workdir", quiet_work, "--work-size", "16M"


def test_a_tree_may_be_deleted_and_put_back(caller, quiet_work, large_tree):
    fill = "mkdir tree; head -c 32M /dev/zero | split -b 160k - tree/"
    caller.call("sh", "-ec", f"cd {quiet_work}; {fill}").check()
    for pause in "0", "0.02", "0.2":
        script = f"sleep {pause}; rm -r tree; {fill}; sleep 0.05"
        assert_untroubled(caller.run(*large_tree, "-c", script))
    more = "head -c 32M /dev/zero >more; sleep 10"
    assert_stopped(caller.run(*large_tree, "-c", f"sleep 0.2; rm -r tree; {fill}; {more}"))


def test_growth_in_a_large_tree_is_found_while_it_is_there(caller, large_tree):
    script = "head -c 32M /dev/zero >many/new; sleep 10; rm many/new"
    assert_stopped(caller.run(*large_tree, "-c", script))


def test_a_touched_file_is_not_charged_with_what_others_write(caller, quiet_work, large_tree):
    script = "touch a/b/c/old; echo; read line; sleep 0.3"
    process = caller.start(*large_tree, "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"\n"
    with tempfile.TemporaryFile(dir=os.path.dirname(quiet_work)) as other:
        os.posix_fallocate(other.fileno(), 0, 32 * M)
        assert_untroubled(caller.finish(process, "\n"))


def test_a_locked_directory_is_measured_and_keeps_its_mode(user):
    script = "mkdir -p d/e; head -c 8M /dev/zero >d/e/new; chmod 0 d/e d; echo; read line"
    process = user.start("--work-size", "16M", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"\n"
    user.write(user.base / "other", bytes(32 * M))
    assert_untroubled(user.finish(process, "\n"))
    for locked in user.work / "d", user.work / "d/e":
        assert locked.stat().st_mode & 0o777 == 0
        locked.chmod(0o700)


def test_locked_directories_at_any_depth_hide_nothing(user):
    script = """if True:
        import os
        for _ in range(60):
            os.mkdir("d")
            below = os.open("d", os.O_PATH)
            with open("new", "wb") as file:
                file.write(bytes(300 << 10))
            os.chmod(".", 0)
            os.fchdir(below)
    """
    assert_stopped(user.run("--work-size", "16M", "--", "python3", "-c", script))
    modes, locked = [], user.work
    while locked.exists():
        modes.append(locked.stat().st_mode & 0o777)
        locked.chmod(0o700)
        locked /= "d"
    # Wherever the command was stopped, it had not yet locked the last one or two.
    assert len(modes) > 50 and set(modes[:-2]) == {0}


def test_a_kept_home_counts(user):
    set_level(user, "home = project")
    fill = "head -c 3M /dev/zero | tee ~/a ~/b >~/c"
    run = user.run("--work-size", "4M", "-c", f"{fill}; sleep 20")
    assert_stopped(run)
    assert "kept home" in run.messages
    user.run("--work-size", "32M", "-c", fill).check()
