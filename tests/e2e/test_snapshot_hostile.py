"""Whatever a command leaves in the work directory, undo is exact and stays inside."""

import os
import resource

import pytest

from support import TOP
from support.session import Session
from support.workspace import ask, differences, picture, snapshot

SECRET = b"only outside the work directory"
OPERATIONS = (TOP / "tests/support/file_operations.py").read_text()


@pytest.fixture
def outside(caller):
    """A directory that the caller could read and write, and that Osabox must leave alone."""
    top = caller.mkdir(caller.base / "outside")
    for name in ("a", "b", "file", ".envrc"):
        caller.write(top / name, SECRET)

    def change_times():
        return [path.lstat().st_ctime_ns for path in (top, *sorted(top.iterdir()))]

    first = picture(top), change_times()
    yield top
    assert (picture(top), change_times()) == first
    stored = [content for _, _, content in picture(caller.home).values()]
    assert not any(SECRET in content for content in stored if isinstance(content, bytes))


def shuffle(caller, outside, seed, count, *options):
    run = caller.run(*options, "--", "python3", "-ISc", OPERATIONS, seed, count, outside)
    run.check()
    return run.result["id"]


@pytest.mark.parametrize("seed", range(0, 30, 10))
def test_random_operations_are_undone_exactly(caller, outside, seed):
    shuffle(caller, outside, seed, 150)
    trees, runs = [picture(caller.work)], []
    for step in (1, 2, 3):
        runs.append(shuffle(caller, outside, seed + step, 60, "--snapshot", "--session", "s"))
        trees.append(picture(caller.work))
        assert trees[-1] != trees[-2]
    whole = ask(caller, "undo", "--session", "s")
    assert differences(caller.work, trees[0]) == {}
    caller.osabox("undo", whole["id"]).check()
    while runs:
        assert differences(caller.work, trees.pop()) == {}
        caller.osabox("undo", runs.pop()).check()
    assert differences(caller.work, trees.pop()) == {}


def test_symlinks_are_replaced_and_not_followed(caller, outside):
    for name in ("directory/file", "file"):
        caller.write(name, "ours")
    caller.symlink("old", outside)
    first = picture(caller.work)
    script = f"""rm -r directory file old; ln -s {outside} directory; ln -s {outside}/file file
        ln -s {outside} new; mkdir old; echo x >old/file"""
    snapshot(caller, script)
    assert SECRET.decode() not in caller.osabox("changes", "--diff").check()
    caller.osabox("undo").check()
    assert differences(caller.work, first) == {}


def test_a_symlink_that_came_since_is_not_followed_even_by_force(caller, outside):
    caller.write("directory/file", "ours")
    run = snapshot(caller, "rm directory/file; echo x >directory/a")["id"]
    caller.run("-c", f"rm -r directory; ln -s {outside} directory").check()
    assert caller.osabox("undo", run).status == 1
    caller.osabox("undo", run, "--force", "directory/file")
    caller.osabox("undo", run, "--force").check()
    assert picture(caller.work)["directory/file"][2] == b"ours"


def test_undo_does_not_write_through_a_hard_link(caller):
    for name in ("content", "mode"):
        caller.write(name, "ours")
    first = picture(caller.work)
    snapshot(caller, "echo x >content; chmod 600 mode")
    beside = caller.mkdir(caller.base / "beside")
    for name in ("content", "mode"):
        os.link(caller.work / name, beside / name)
    linked = picture(beside)
    caller.osabox("undo", "--force").check()
    assert (differences(caller.work, first), differences(beside, linked)) == ({}, {})


def test_mode_000_hides_nothing(caller):
    for name in ("open/inner/file", "closed/inner/file"):
        caller.write(name, name)
    caller.call("chmod", "0", "closed/inner/file", "closed/inner", "closed").check()
    first = picture(caller.work)
    assert snapshot(caller, "true")["changes"]["modified"] == []
    assert differences(caller.work, first) == {}
    script = """chmod -R u+rwx closed; rm -r closed; mkdir new; echo x | tee new/file open/inner/file
        chmod 0 new/file new open/inner/file open/inner open"""
    assert "new/file" in snapshot(caller, script)["changes"]["added"]
    caller.osabox("undo").check()
    assert differences(caller.work, first) == {}


def test_a_work_directory_that_was_closed_is_undone(user):
    user.write("file", "ours")
    first = picture(user.work)
    run = snapshot(user, "rm file; chmod 0 .")["id"]
    user.osabox("undo", run, cwd="/").check()
    assert differences(user.work, first) == {}
    assert user.work.stat().st_mode & 0o777 == 0o755


def test_a_tree_deeper_than_a_path_can_name_needs_few_descriptors(user):
    few = {"prepare": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))}
    dig = "for _ in range(300): os.mkdir('d' * 20); os.chdir('d' * 20)"
    snapshot(user, f"""python3 -ISc "import os\n{dig}\nopen('file', 'w').write('deep')" """, **few)
    deep = picture(user.work)
    user.osabox("undo", **few).check()
    assert os.listdir(user.work) == []
    user.osabox("undo", **few).check()
    assert len(deep) == 301 and differences(user.work, deep) == {}


def test_pipes_and_sockets_stop_nothing(user):
    user.write("file", "ours")
    first = picture(user.work)
    bind = "import socket; socket.socket(socket.AF_UNIX).bind('socket')"
    run = snapshot(user, f'rm file; mkfifo file pipe; python3 -ISc "{bind}"')["id"]
    snapshot(user, "true")
    user.osabox("changes", run, "--diff").check()
    user.osabox("undo", run).check()
    assert differences(user.work, first) == {}


def test_a_huge_sparse_file_does_not_cost_the_undo(user):
    user.write("file", "ours")
    first = picture(user.work)
    snapshot(user, "rm file; truncate -s 8G sparse")
    refused = user.osabox("undo")
    assert refused.status == 125 and "sparse would be lost" in refused.stderr
    user.osabox("undo", "--force").check()
    assert os.listdir(user.work) == ["file"] and differences(user.work, first) == {}


SWAPPER = """
import ctypes
exchange = ctypes.CDLL(None).renameat2
print("swapping", flush=True)
while True:
    exchange(-100, b"directory", -100, b"directory-link", 2)
    exchange(-100, b"file", -100, b"file-link", 2)
"""


def test_a_background_job_that_swaps_symlinks_in_leads_nowhere(caller, outside):
    caller.write_policy("[trust]\n*/* = a\n[level a]\nrung = 1\nsnapshot = yes\nhold = .envrc\n")
    for name in ("directory/a", "directory/b", "directory/file", "file"):
        caller.write(name, "ours")
    caller.symlink("directory-link", outside)
    caller.symlink("file-link", outside / "file")
    first = picture(caller.work)
    session = Session(caller)
    job = session.command("exec", "--background", "--", "python3", "-ISc", SWAPPER)
    session.wait_for_output(job.check().strip(), "swapping")
    script = "for d in directory*; do (cd $d && rm -f a; echo $$ | tee b .envrc); done; true"
    for _ in range(6):
        run = session.sh(script).result["id"]
        for verb in ("accept", "undo"):
            caller.osabox(verb, run, "--force")
    session.stop()
    caller.osabox("undo", "--session", "dev", "--force").check()
    assert picture(caller.work)["file"] == first["file"]
