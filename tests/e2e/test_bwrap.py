"""What the callers of bwrap rely on beyond the command's view, and what osabox-bwrap adds."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

from support import program, wait_until
from support.bwrap import link_as_bwrap
from support.caller import WAIT_MAX
from support.processes import has_ended

pytestmark = pytest.mark.also_via_helper

HOST = ("--ro-bind", "/", "/", "--dev", "/dev")
PYTHON = "/usr/bin/python3"


@pytest.fixture
def bwrap(caller, orphans):
    """The words that start ours under the name `bwrap`."""
    return [link_as_bwrap(caller), *caller.via]


@pytest.fixture
def pipe():
    """Makes pipes, each a pair of unbuffered files."""
    with contextlib.ExitStack() as stack:

        def make():
            ends = zip(os.pipe(), ("rb", "wb"), strict=True)
            return [stack.enter_context(os.fdopen(end, mode, 0)) for end, mode in ends]

        yield make


def is_ready(file, seconds=WAIT_MAX / 4):
    return bool(select.select([file], [], [], seconds)[0])


def read(file):
    assert is_ready(file), "nothing came, and the pipe is still open"
    return os.read(file.fileno(), 4096)


def start(caller, *argv, files=(), **options):
    """Hands the files over, so that only the new process holds them."""
    words = [word.fileno() if word in files else word for word in argv]
    process = caller.spawn(*words, pass_fds=[file.fileno() for file in files], **options)
    for file in files:
        file.close()
    return process


# What callers read.


def test_the_version_reads_as_flatpak_expects(user):
    version = re.fullmatch(
        r"bubblewrap (\d+)\.(\d+)\.\d+\n", user.call(link_as_bwrap(user), "--version").check()
    )
    assert (int(version[1]), int(version[2])) >= (0, 10)


def test_the_help_names_what_codex_looks_for(user):
    words = user.call(link_as_bwrap(user), "--help").check().split()
    assert {
        "--as-pid-1",
        "--argv0",
        "--perms",
        "--remount-ro",
        "--ro-bind-data",
        "--ro-bind-fd",
    } <= set(words)


@pytest.mark.parametrize("options", [[], ["--unshare-all"]])
def test_no_command_is_an_error_with_the_usage(user, options):
    link = link_as_bwrap(user)
    run = user.call(link, *options)
    assert (run.status, run.stdout) == (1, "") and run.stderr.startswith(f"usage: {link} ")


@pytest.mark.parametrize("name", ["bwrap", "osabox-bwrap", "other"])
def test_the_usage_has_the_name_that_was_called(user, name):
    link = user.symlink(name, program("osabox-bwrap"))
    for called in name, link:
        usage = user.call(called, "--help", env={"PATH": user.work}).check()
        assert usage.startswith(f"usage: {called} [")


def test_messages_start_with_the_name_that_was_called(user):
    other = user.symlink("other", program("osabox-bwrap"))
    for path, name in [(program("osabox-bwrap"), "osabox-bwrap"), (other, "bwrap")]:
        assert user.call(path, "--unknown", "true").stderr.startswith(f"{name}: Unknown option")


def test_the_command_needs_no_dashes_before_it(caller, bwrap):
    assert caller.call(*bwrap, *HOST, "echo", "--bind", "--", "a").check() == "--bind -- a\n"


def test_a_refused_user_namespace_does_not_make_glycin_drop_its_sandbox(user):
    ours = link_as_bwrap(user)
    inner = [ours, "--unshare-user", *HOST, "echo", "ran"]
    outer = [ours, "--unshare-user", "--bind", "/", "/"]
    assert user.call(*outer, *inner).check() == "ran\n"
    run = user.call(*outer, "--disable-userns", *inner)
    assert (run.status, run.stdout) == (1, "")
    assert run.stderr.startswith("bwrap: ") and "namespace" in run.stderr
    matched = r"creating new namespace failed|no permissions to creat|setting up uid map"
    assert not re.search(matched, run.stderr, re.IGNORECASE)


@pytest.mark.direct_only
def test_the_command_can_be_bwrap_itself(caller, bwrap):
    outer = ["--bind", "/", "/", "--unshare-all", "--proc", "/proc", "--argv0", "anything"]
    inner = ["/proc/self/exe", "--unshare-all", *HOST, "--hostname", "inner", "uname", "-n"]
    assert caller.call(*bwrap, *outer, *inner).check() == "inner\n"


def test_the_baseline_line_is_one_command(caller, bwrap):
    work = caller.work
    line = f"""--memory 1G --cpus 2 --tasks 64 --unshare-all --die-with-parent --new-session
        --clearenv --setenv PATH /usr/bin:/bin --setenv HOME {work} --setenv LANG C.UTF-8
        --ro-bind /usr /usr --ro-bind /bin /bin --ro-bind /lib /lib --symlink usr/lib64 /lib64
        --ro-bind /etc/ssl /etc/ssl --proc /proc --dev /dev --tmpfs /tmp
        --bind {work} {work} --chdir {work} --"""
    run = caller.call(*bwrap, *line.split(), "sh", "-c", "ls / | tee made")
    assert run.check().split() == ["bin", "dev", "etc", "lib", "lib64", "proc", "tmp", "usr"]
    assert (work / "made").stat().st_uid == caller.uid


# Lifetimes.

each_pid_namespace = pytest.mark.parametrize(
    "pids", [[], ["--unshare-pid"], ["--unshare-pid", "--as-pid-1"]], ids=["shared", "own", "first"]
)
ECHO = ("sh", "-c", "echo ready; exec cat")


def start_below_a_shell(caller, pipe, *argv):
    """Returns the shell, and the command's input, which outlasts the shell."""
    reading, writing = pipe()
    shell = caller.spawn("sh", "-c", '"$@"; true', "-", *argv, stdin=reading)
    return shell, writing


@each_pid_namespace
@pytest.mark.parametrize("dies", [True, False])
def test_die_with_parent(caller, bwrap, pipe, pids, dies):
    option = ["--die-with-parent"] if dies else []
    shell, feed = start_below_a_shell(caller, pipe, *bwrap, *HOST, *pids, *option, *ECHO)
    assert read(shell.stdout) == b"ready\n"
    shell.kill()
    shell.wait()
    if not dies:
        feed.write(b"alive\n")
    assert read(shell.stdout) == (b"" if dies else b"alive\n")


def test_die_with_parent_holds_before_the_command_starts(caller, bwrap, pipe):
    options = ["--die-with-parent", "--unshare-pid", "--info-fd", "1", "--block-fd", "0"]
    shell, _feed = start_below_a_shell(caller, pipe, *bwrap, *HOST, *options, "echo", "ran")
    said = b""
    while b"}\n" not in said:
        said += read(shell.stdout) or pytest.fail(f"it ended: {shell.stderr.read()}")
    shell.kill()
    assert read(shell.stderr) == b""


def test_die_with_parent_holds_while_the_options_are_read(caller, bwrap, pipe):
    """The parent is gone before bwrap has come to the option."""
    options = ["--args", "3", "--die-with-parent", *HOST]
    arguments, send = pipe()
    shell = caller.spawn(
        "sh", "-c", '"$@" 3<&0; true', "-", *bwrap, *options, "sleep", "600", stdin=arguments
    )
    send.write(b"--unshare-pid\0")
    wait_until(lambda: not is_ready(arguments, 0), "bwrap to read its arguments")
    shell.kill()
    shell.wait()
    send.close()
    assert read(shell.stdout) == b""


@pytest.mark.parametrize("pids", [[], ["--unshare-pid"]], ids=["shared", "own"])
def test_a_background_child_outlives_the_command(caller, bwrap, pipe, pids):
    reading, feed = pipe()
    process = caller.spawn(
        *bwrap, *HOST, *pids, "sh", "-c", "exec 3<&0; cat <&3 & exit 7", stdin=reading
    )
    assert process.wait(WAIT_MAX / 4) == 7
    feed.write(b"alive\n")
    assert read(process.stdout) == b"alive\n"
    feed.close()
    assert read(process.stdout) == b""


def test_die_with_parent_ends_a_background_child(caller, bwrap):
    options = ["--unshare-pid", "--die-with-parent"]
    assert (
        caller.call(*bwrap, *HOST, *options, "sh", "-c", "sleep 600 & exit 7", timeout=15).status
        == 7
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_bwrap_and_with_it_the_sandbox(caller, bwrap, pipe, number):
    options = ["--unshare-pid", "--die-with-parent"]
    process = caller.spawn(*bwrap, *HOST, *options, *ECHO, stdin=pipe()[0])
    assert read(process.stdout) == b"ready\n"
    process.send_signal(number)
    assert read(process.stdout) == b""
    assert caller.finish(process).shell_status == 128 + number


# Descriptors that take part in a conversation.


def read_report(file):
    text = b""
    while not text.endswith(b"}\n"):
        text += read(file) or pytest.fail(f"the report ends early: {text}")
    return json.loads(text)


def test_block_fd_holds_the_command_back_and_info_fd_names_the_sandbox(caller, bwrap, pipe):
    (info, info_end), (block_end, go) = pipe(), pipe()
    options = ["--unshare-all", "--info-fd", info_end, "--block-fd", block_end]
    process = start(caller, *bwrap, *HOST, *options, "cat", "go", files=[info_end, block_end])
    report = read_report(info)
    assert read(info) == b""
    network = os.stat(f"/proc/{report['child-pid']}/ns/net").st_ino
    assert report["net-namespace"] == network != os.stat("/proc/self/ns/net").st_ino
    caller.write("go", "released")
    go.write(b"x")
    assert caller.finish(process).check() == "released"


@pytest.mark.direct_only
def test_userns_block_fd_leaves_the_maps_to_the_caller(caller, bwrap, pipe):
    (info, info_end), (block_end, go) = pipe(), pipe()
    options = ["--unshare-user", "--info-fd", info_end, "--userns-block-fd", block_end]
    process = start(
        caller, *bwrap, *HOST, *options, "cat", "/proc/self/uid_map", files=[info_end, block_end]
    )
    child = Path(f"/proc/{read_report(info)['child-pid']}")
    assert (child / "uid_map").read_text() == ""
    script = 'cd "$1"; echo deny >setgroups; echo "$2 $2 1" >uid_map; echo "$3 $3 1" >gid_map'
    caller.call("sh", "-ec", script, "-", child, caller.uid, caller.gid).check()
    go.write(b"x")
    assert caller.finish(process).check().split() == [str(caller.uid), str(caller.uid), "1"]


def is_locked(path, against=fcntl.LOCK_EX):
    with open(path, "r+") as file:
        try:
            fcntl.lockf(file, against | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize("pids", [[], ["--unshare-pid"]], ids=["shared", "own"])
def test_sync_fd_and_lock_file_last_as_long_as_the_sandbox(caller, bwrap, pipe, pids):
    lock, (sync, sync_end) = caller.write("lock", ""), pipe()
    options = [*pids, "--sync-fd", sync_end, "--lock-file", lock]
    process = start(caller, *bwrap, *HOST, *options, *ECHO, files=[sync_end], stdin=subprocess.PIPE)
    assert read(process.stdout) == b"ready\n"
    wait_until(lambda: is_locked(lock), "the lock")
    assert not is_locked(lock, against=fcntl.LOCK_SH)
    assert not is_ready(sync, 0)
    caller.finish(process).check()
    assert read(sync) == b""
    wait_until(lambda: not is_locked(lock), "the lock to go")


def test_the_command_does_not_start_without_its_lock(caller, bwrap):
    lock = caller.work / "lock"
    argv = [*bwrap, *HOST, "--unshare-pid", "--lock-file", lock, "echo", "ran"]
    refused = caller.call(*argv)
    assert (refused.status, refused.stdout) == (1, "")
    caller.write("lock", "")
    assert caller.call(*argv).check() == "ran\n"


def test_json_status_fd_tells_the_start_and_then_the_end(caller, bwrap, pipe):
    status, status_end = pipe()
    argv = [*bwrap, *HOST, "--json-status-fd", status_end, "sh", "-c", "cat; exit 3"]
    process = start(caller, *argv, files=[status_end], stdin=subprocess.PIPE)
    assert not has_ended(read_report(status)["child-pid"])
    assert caller.finish(process).status == 3
    assert (read_report(status), read(status)) == ({"exit-code": 3}, b"")


def test_inherited_descriptors_reach_the_command_under_their_numbers(caller, bwrap):
    caller.write("input", "text\n")
    script = '"$@" sh -c "cat <&3 >&9" 3<input 9>output'
    caller.call("sh", "-c", script, "-", *bwrap, *HOST).check()
    assert (caller.work / "output").read_text() == "text\n"


# Limits. Each hog asks for about twice its limit, and stops.

FILL = "import time; kept = b'x' * (128 << 20); time.sleep({}); print('kept')"
COUNT = "for i in $(seq 32); do sleep 600 >&- 2>&- & echo $i; done"
CONFINED = (*HOST, "--unshare-all", "--die-with-parent", "--proc", "/proc")


def test_memory(caller, bwrap):
    run = caller.call(*bwrap, *CONFINED, "--memory", "64M", PYTHON, "-Sc", FILL.format(10))
    assert (run.status, run.stdout) == (137, "") and "memory limit" in run.stderr, run
    assert caller.call(*bwrap, *CONFINED, PYTHON, "-Sc", FILL.format(0)).check() == "kept\n"


def test_tasks(caller, bwrap):
    limited = caller.call(*bwrap, *CONFINED, "--tasks", "16", "sh", "-c", COUNT)
    assert 8 <= len(limited.stdout.split()) < 16 and "Cannot fork" in limited.stderr, limited
    assert len(caller.call(*bwrap, *CONFINED, "sh", "-c", COUNT).check().split()) == 32


def test_cpus(caller, bwrap):
    cpus = len(os.sched_getaffinity(0))
    run = caller.call(*bwrap, *CONFINED, "--cpus", "1", "nproc")
    if cpus < 2 or "no cgroup" not in run.stderr:
        pytest.skip("shows only with two CPUs and no cgroup")
    assert (run.check(), caller.call(*bwrap, *CONFINED, "nproc").check()) == ("1\n", f"{cpus}\n")


@pytest.mark.parametrize("pids", [[], ["--unshare-pid"]], ids=["shared", "own"])
def test_timeout(caller, bwrap, pids):
    run = caller.call(
        *bwrap, *HOST, *pids, "--timeout", "100ms", "sh", "-c", "sleep 600 & wait", timeout=15
    )
    assert run.status == 124 and "timeout limit" in run.stderr, run
    assert caller.call(*bwrap, *HOST, *pids, "--timeout", "50s", "echo", "ran").check() == "ran\n"


@pytest.mark.parametrize("option", ["--memory", "--cpus", "--tasks", "--timeout"])
def test_a_limit_that_makes_no_sense_is_refused(user, option):
    run = user.call(link_as_bwrap(user), *HOST, option, "plenty", "echo", "ran")
    assert (run.status, run.stdout) == (1, "") and option in run.stderr


# Through the helper.

REFUSED = {
    "--cap-add": "--cap-add CAP_CHOWN",
    "--userns": "--userns 0",
    "--userns2": "--userns2 0",
    "--pidns": "--pidns 0",
    "--userns-block-fd": "--unshare-user --userns-block-fd 0 --info-fd 1",
    "--uid": "--unshare-user --uid 0",
    "--gid": "--unshare-user --gid 0",
    "--overlay": "--overlay-src a --overlay b c /mnt",
    "--tmp-overlay": "--overlay-src a --tmp-overlay /mnt",
    "--ro-overlay": "--overlay-src a --overlay-src b --ro-overlay /mnt",
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_helper_refuses_by_name(helped, name):
    for directory in "abc":
        helped.mkdir(directory)
    run = helped.call(
        link_as_bwrap(helped), *helped.via, *HOST, *REFUSED[name].split(), "echo", "ran"
    )
    assert (run.status, run.stdout) == (1, ""), run
    assert re.search(rf"^bwrap: .*{name}(?![\w-])", run.stderr) and "helper" in run.stderr


def test_the_helper_accepts_the_callers_own_ids(helped):
    ids = ["--unshare-user", "--uid", helped.uid, "--gid", helped.gid]
    run = helped.call(link_as_bwrap(helped), *helped.via, *HOST, *ids, "id", "-u")
    assert run.check() == f"{helped.uid}\n"


@pytest.mark.parametrize("options", [[], ["--unshare-all"]], ids=["plain", "unshared"])
def test_through_the_helper_there_is_no_capability_and_no_way_to_one(helped, options):
    ours, line = link_as_bwrap(helped), [*HOST, *options]
    held = helped.call(ours, *helped.via, *line, "grep", "^Cap", "/proc/self/status").check()
    assert [int(row.split()[1], 16) for row in held.splitlines()] == [0] * 5
    nest = ["unshare", "--user", "echo", "nested"]
    run = helped.call(ours, *helped.via, *line, *nest)
    assert run.stdout == "" and run.stderr.startswith("unshare: "), run
    assert helped.call(ours, "--via", "direct", *line, *nest).check() == "nested\n"
