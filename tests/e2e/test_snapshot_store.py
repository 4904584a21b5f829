"""Nothing is lost to a crash or a full disk, and the store is private and bounded."""

import contextlib
import os
import random
import shutil
import signal
import subprocess

import pytest

from support import program, wait_until
from support.processes import children
from support.session import Session
from support.workspace import ask, differences, interrupt, moments, picture, snapshot

POLICY = "[trust]\n*/* = a\n[level a]\nrung = 1\nsnapshot = yes\n"
WRECK = "rm -r old link; echo x >>edited; chmod 600 tool; mkdir new; echo x >new/file"
MARKER = b"a line that only the project has"
MEBIBYTE = 1 << 20

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
traces = pytest.mark.not_sanitized("LeakSanitizer does not work under strace")


def make_project(caller):
    caller.write_policy(POLICY)
    for name in ("old/one", "old/inner/two", "edited", "tool"):
        caller.write(name, MARKER + name.encode())
    (caller.work / "old/inner").chmod(0o750)
    caller.symlink("link", "edited")
    return picture(caller.work)


def store_files(caller):
    """All of Osabox's files but its policy and its log."""
    files = [path for path in (caller.home / ".local").rglob("*") if path.is_file()]
    return [path for path in files if not path.name.startswith("audit")]


def noise(seed, size):
    return random.Random(seed).randbytes(size)


@needs_strace
@traces
@pytest.mark.parametrize("how", ["signal=KILL", "error=ENOSPC"])
def test_a_run_that_is_cut_short_can_be_undone(user, how):
    first = make_project(user)
    run = ["run", "--session", "s", "-c", WRECK]
    found = moments(user, *run, most=12)
    user.osabox("undo").check()
    for moment in found:
        shutil.rmtree(user.home / ".local")
        interrupt(user, moment, how, *run)
        user.run("--session", "s", "--", "true").check()
        user.osabox("undo", "--session", "s").check()
        assert differences(user.work, first) == {}, moment


@needs_strace
@traces
@pytest.mark.parametrize("how", ["signal=KILL", "error=ENOSPC"])
def test_the_same_command_finishes_an_undo_that_was_cut_short(user, how):
    first = make_project(user)
    snapshot(user, WRECK)
    for moment in moments(user, "undo", most=12):
        run = snapshot(user, WRECK)["id"]
        if interrupt(user, moment, how, "undo").status != 0:
            # A bare `undo` would take back one that had all but printed its report.
            user.osabox("undo", *([] if differences(user.work, first) else [run])).check()
        assert differences(user.work, first) == {}, moment


@needs_strace
@traces
def test_restored_files_are_on_disk_before_the_undo_is_recorded(user):
    make_project(user)
    snapshot(user, WRECK)
    calls = user.call("strace", "-e", "trace=syncfs,/^rename", program("osabox"), "undo").stderr
    before, _, after = calls.partition("syncfs(")
    assert ".osabox-partial-" in before and ".osabox-partial-" not in after
    assert '"head"' not in before[before.index(".osabox-partial-") :] and '"head"' in after


@needs_strace
@traces
def test_a_kill_leaves_a_closed_directory_closed(user):
    """Osabox opens such a directory to look inside, and is killed as it closes it again."""
    user.mkdir("closed").chmod(0)
    first = make_project(user)
    snapshot(user, WRECK)
    interrupt(user, ("fchmod", 1), "signal=KILL", "undo")
    user.osabox("undo").check()
    assert differences(user.work, first) == {}
    (user.work / "closed").chmod(0o500)
    snapshot(user, "true")
    assert (user.work / "closed").stat().st_mode & 0o777 == 0o500


@needs_strace
@traces
def test_a_slow_snapshot_shows_progress_and_can_be_interrupted(user):
    for number in range(200):
        user.write(str(number), MARKER)
    slowly = ["strace", "-o", "/dev/null", "-e", "inject=openat2:delay_exit=20ms"]
    process = user.spawn(*slowly, program("osabox"), "run", "--snapshot", "-c", "touch ran")
    assert any(b"making a snapshot" in line and b"%" in line for line in process.stderr)
    os.kill(*children(process.pid), signal.SIGINT)
    assert user.finish(process).status != 0 and not (user.work / "ran").exists()
    run = user.run("--snapshot", "-c", "rm 199")
    assert (run.messages, run.result["changes"]["deleted"]) == ("", ["199"])


def test_a_command_whose_osabox_is_killed_can_be_undone(caller):
    first = make_project(caller)
    process = caller.start("-c", f"{WRECK}; sleep 30")
    wait_until((caller.work / "new/file").exists, "the command's changes")
    process.kill()
    caller.finish(process)
    assert "old/one" in ask(caller, "changes")["deleted"]
    caller.osabox("undo").check()
    assert differences(caller.work, first) == {}


@contextlib.contextmanager
def small_disk(root, path):
    """Mounts 2M there in a namespace. Gives the path from outside, and the words to enter it."""
    script = 'mount -t tmpfs -o size=2M,mode=700 tmpfs "$0" && echo && exec cat'
    holder = root.spawn(
        "unshare", "--mount", "sh", "-c", script, root.mkdir(path), stdin=subprocess.PIPE
    )
    assert holder.stdout.readline()
    enter = ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={root.work}", "osabox"]
    yield type(path)(f"/proc/{holder.pid}/root{path}"), enter
    root.finish(holder, "")


def fill(disk, spare=0):
    room = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(room.f_bavail * room.f_bsize - spare))


def test_with_the_stores_disk_full_a_run_is_refused_until_there_is_room(root):
    root.write("large", noise(0, MEBIBYTE))
    first = make_project(root)
    with small_disk(root, root.home / ".local") as (disk, osabox):
        fill(disk, spare=MEBIBYTE // 2)
        refused = root.call(*osabox, "run", "-c", "rm large")
        assert refused.status == 125 and "No space left" in refused.stderr
        assert differences(root.work, first) == {}
        (disk / "filler").unlink()
        root.call(*osabox, "run", "-c", "rm large").check()
        root.call(*osabox, "undo").check()
    assert differences(root.work, first) == {}


def test_a_command_whose_changes_do_not_fit_on_the_disk_can_be_undone(root):
    first = make_project(root)
    with small_disk(root, root.home / ".local") as (disk, osabox):
        fill(disk, spare=MEBIBYTE // 2)
        root.call(*osabox, "run", "-c", f"{WRECK}; head -c 1M /dev/urandom >large")
        (disk / "filler").unlink()
        root.call(*osabox, "undo").check()
    assert differences(root.work, first) == {}


def test_an_undo_that_fills_the_disk_is_finished_once_there_is_room(root):
    root.write_policy(POLICY)
    with small_disk(root, root.work) as (disk, osabox):
        for number in range(4):
            (disk / f"{number}").write_bytes(noise(number, MEBIBYTE // 4))
        first = picture(disk)
        root.call(*osabox, "run", "-c", "rm 0 1 2; echo x >3").check()
        fill(disk, spare=MEBIBYTE // 3)
        failed = root.call(*osabox, "undo")
        assert failed.status == 125 and "No space left" in failed.stderr
        (disk / "filler").unlink()
        root.call(*osabox, "undo").check()
        assert differences(disk, first) == {}


def test_the_store_is_bounded_and_the_oldest_go_first(user):
    user.write_policy(POLICY + "snapshot_size = 2M\n")
    user.write("constant", noise(0, 100_000))
    runs, trees = [], []
    for _ in range(12):
        trees.append(picture(user.work))
        runs.append(snapshot(user, "head -c 300K /dev/urandom >data")["id"])
        assert sum(path.stat().st_blocks * 512 for path in store_files(user)) <= 2 * MEBIBYTE
    kept = [each["id"] for each in ask(user, "history")]
    assert 2 <= len(kept) < len(runs) and kept == runs[-len(kept) :]
    gone = user.osabox("undo", runs[0])
    assert gone.status == 125 and runs[0] in gone.stderr
    user.osabox("undo").check()
    assert differences(user.work, trees[-1]) == {}
    snapshot(user, "rm constant")
    user.osabox("undo").check()
    assert differences(user.work, trees[-1]) == {}


def test_what_changes_beside_a_long_job_does_not_fill_the_store(user):
    user.write_policy(POLICY + "snapshot_size = 4M\n")
    session = Session(user, "--snapshot")
    job = session.background("sleep 600")
    for number in range(60):
        user.write("database", noise(number, 100_000))  # as if by the job
        session.sh("true").check()
    session.command("kill", job).check()
    assert session.wait_for_result(job)["changes"]["truncated"]
    user.osabox("undo", job).check()
    assert (user.work / "database").read_bytes() == noise(47, 100_000)


def test_a_full_store_drops_a_jobs_changes_and_keeps_what_was_held(user):
    user.write_policy(POLICY + "snapshot_size = 2M\nhold = .envrc\n")
    session = Session(user)
    job = session.background("sleep 600")
    for number in range(12):
        user.write("database", noise(number, 400_000))
        user.write(".envrc", str(number))
        session.sh("true").check()
    user.osabox("accept", job).check()
    assert (user.work / ".envrc").read_text() == "11"


def test_an_earlier_session_that_was_dropped_is_not_passed_over(user):
    user.write_policy(POLICY + "snapshot_size = 2M\n")
    for _ in range(10):
        session = Session(user, "--snapshot")
        session.sh("head -c 300K /dev/urandom >data").check()
        session.stop()
    run = user.osabox("undo", "--session", "dev", "--all")
    assert run.status == 125 and "have been dropped" in run.stderr
    user.osabox("undo", "--session", "dev").check()
    Session(user, "--snapshot", name="whole").sh("touch new").check()
    user.osabox("undo", "--session", "whole", "--all").check()


def test_a_pager_that_is_left_open_hangs_no_run(user):
    user.write_policy(POLICY + "snapshot_size = 2M\n")
    snapshot(user, "seq 100000 >data")
    reader = user.spawn(program("osabox"), "changes", "--diff")
    assert os.read(reader.stdout.fileno(), 4) == b"diff"
    user.write("data", noise(0, 3 * MEBIBYTE // 2))
    refused = user.run("--", "true")
    assert refused.status == 125 and "pager" in refused.stderr
    assert user.finish(reader).check().endswith("+100000\n")
    user.run("--", "true").check()


def test_a_directory_that_does_not_fit_is_refused_with_the_remedy(user):
    user.write("large", noise(0, 4 * MEBIBYTE))
    user.write_policy(POLICY + "snapshot_size = 2M\n")
    run = user.run("-c", "touch ran")
    assert (run.status, run.result["outcome"]) == (125, "error")
    assert "snapshot_size" in run.stderr and "snapshot_skip" in run.stderr
    assert not (user.work / "ran").exists()
    user.write_policy(POLICY + "snapshot_size = 2M\nsnapshot_skip = large\n")
    assert snapshot(user, "touch ran")["changes"]["added"] == ["ran"]


def test_a_command_cannot_push_its_own_snapshot_out(user):
    first = make_project(user)
    user.write_policy(POLICY + "snapshot_size = 2M\n")
    user.run("-c", f"{WRECK}; head -c 4M /dev/urandom >large")
    refused = user.osabox("undo")
    assert refused.status == 125 and "--force" in refused.stderr and (user.work / "large").exists()
    user.osabox("undo", "--force").check()
    assert differences(user.work, first) == {}


def test_the_store_is_private_and_out_of_every_sandboxs_reach(caller):
    first = make_project(caller)
    run = snapshot(caller, WRECK, prepare=lambda: os.umask(0))["id"]
    holders = [path for path in store_files(caller) if MARKER in path.read_bytes()]
    assert holders
    for path in (*holders, *{path.parent for path in holders}):
        assert path.stat().st_mode & 0o077 == 0, path
    shown = caller.state.parent
    control = caller.write(shown / "control", MARKER)
    script = f"grep -rl '{MARKER.decode()}' {shown}; rm -rf {shown}/*"
    assert caller.run("--rw", shown, "-c", script).stdout == f"{control}\n"
    assert not control.exists()
    for option in ("--ro", "--workdir"):
        reach = caller.run(option, holders[0].parent, "--", "cat", holders[0])
        assert reach.status != 0 and reach.stdout == ""
    caller.osabox("undo", run).check()
    assert differences(caller.work, first) == {}


def test_a_damaged_store_is_an_error_and_changes_nothing(user):
    make_project(user)
    snapshot(user, WRECK)
    wrecked = picture(user.work)
    for path in store_files(user):
        path.write_bytes(noise(0, path.stat().st_size))
    run = user.osabox("undo")
    assert run.status == 125 and str(user.home) in run.stderr
    assert differences(user.work, wrecked) == {}


def test_runs_at_the_same_time_are_all_recorded(user):
    first = make_project(user)
    runs = [user.spawn(*user.launch("--session", "s", "-c", f"echo >{n}")) for n in range(4)]
    for process in runs:
        user.finish(process).check()
    assert len(ask(user, "history")) == 4
    user.osabox("undo", "--session", "s").check()
    assert differences(user.work, first) == {}
