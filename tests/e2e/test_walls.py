"""Walls that differ by level or depend on the host. `osaboxctl selftest` covers the escapes."""

import ctypes
import errno
import os
import re
import struct
from pathlib import Path

import pytest

from support import program
from support.processes import prctl

pytestmark = pytest.mark.also_via_helper

PROTECTING_LEVELS = ["sandbox", "strict"]

# Ways to keep a repository, as (script that makes it, changes that `protect` must stop).
FILL = "mkdir -p $d/hooks && echo kept > $d/config && echo kept > $d/hooks/pre-commit"
CHANGES = [
    "echo changed >> .git/config",
    "truncate -s 0 .git/config",
    "chmod 600 .git/config",
    "rm .git/config",
    "echo changed > new && mv new .git/config",
    "ln -L .git/config link && echo changed >> link",
    "echo changed > .git/hooks/pre-commit",
    "echo changed > .git/hooks/post-commit",
    "rm .git/hooks/pre-commit",
    "mv .git/hooks .git/aside",
    "mv .git aside",
    "rm -rf .git",
]
LAYOUTS = {
    "directory": (f"d=.git; {FILL}", CHANGES),
    "git-is-a-file": (
        "echo 'gitdir: /elsewhere' > .git",
        ["echo changed > .git", "rm .git", "mv .git aside", "echo changed > new && mv new .git"],
    ),
    "git-is-a-symlink": (
        f"d=store/repository; {FILL} && ln -s $d .git",
        [*CHANGES, "ln -sfn other .git", "mv store/repository store/aside", "mv store aside"],
    ),
    "entries-are-symlinks": (
        f"d=tools/git; {FILL} && mkdir .git && ln -s ../$d/hooks $PWD/$d/config .git",
        [*CHANGES, "echo changed > tools/git/config", "mv tools/git tools/aside", "mv tools aside"],
    ),
}


def as_git_sees_it(work):
    """Mode and content of what lies behind the protected names, outside the sandbox."""
    git = work / ".git"
    paths = [git, git / "config", git / "hooks", *git.glob("hooks/*")]
    return {
        path: (path.stat().st_mode, path.is_file() and path.read_text())
        for path in paths
        if path.exists()
    }


def changes_that_succeed(caller, level, layout):
    make, changes = LAYOUTS[layout]
    succeeded = []
    for number, change in enumerate(changes):
        work = caller.mkdir(str(number))
        caller.call("sh", "-c", make, cwd=work).check()
        before = as_git_sees_it(work)
        caller.run("--level", level, "-c", f"{change}; exit 0", cwd=work).check()
        if as_git_sees_it(work) != before:
            succeeded.append(change)
    return succeeded


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.direct_only
def test_every_change_succeeds_where_nothing_is_protected(caller, layout):
    assert changes_that_succeed(caller, "light", layout) == LAYOUTS[layout][1]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("level", PROTECTING_LEVELS)
def test_protected_paths_cannot_be_changed(caller, level, layout):
    assert changes_that_succeed(caller, level, layout) == []


@pytest.mark.parametrize("level", PROTECTING_LEVELS)
def test_git_works_around_its_protected_paths(caller, level):
    caller.call("git", "init", "-q").check()
    script = "echo x > f && git add f && git commit -qm one && git switch -qc two && git gc -q"
    caller.run("--level", level, "-c", script).check()
    assert caller.call("git", "log", "--format=%s", "two").check() == "one\n"


@pytest.mark.parametrize("level", PROTECTING_LEVELS)
def test_protected_symlink_shows_nothing_from_outside(caller, level):
    outside = caller.write(caller.base / "outside", "private\n")
    caller.symlink(".git/config", outside)
    script = ["-c", "cat .git/config; echo changed >> .git/config; echo ran"]
    assert caller.run("--level", level, *script).check() == "ran\n"
    assert outside.read_text() == "private\n"
    assert caller.osabox("run", "--level", "host", *script).check() == "private\nran\n"


@pytest.mark.parametrize("make", [":", "mkdir .git", *(make for make, _ in LAYOUTS.values())])
def test_no_file_of_ours_in_the_work_directory(caller, level, make):
    caller.call("sh", "-c", make).check()
    listing = ["sh", "-c", r"find . -printf '%p %y %m %T@\n' | sort"]
    before = caller.call(*listing).check()
    assert caller.run("--level", level, "--", *listing).check() == before
    assert caller.call(*listing).check() == before


@pytest.mark.parametrize(
    ("level", "directory", "status"),
    [
        ("sandbox", "/tmp", 0),
        ("sandbox", "/dev/shm", 0),
        ("strict", ".", 0),
        ("strict", "/tmp", 126),
        ("strict", "/dev/shm", 126),
    ],
)
def test_rung_2_runs_nothing_from_scratch_space(caller, level, directory, status):
    script = f"cp /bin/true {directory}/copy && {directory}/copy"
    assert caller.run("--level", level, "-c", script).status == status


@pytest.mark.parametrize(("level", "answer"), [("light", 0), ("sandbox", 0), ("strict", -1)])
def test_rung_2_has_no_ptrace(caller, level, answer):
    trace_me = "import ctypes; print(ctypes.CDLL(None).ptrace(0, 0, 0, 0))"
    assert caller.run("--level", level, "--", "python3", "-c", trace_me).check() == f"{answer}\n"


SYS_CLONE3 = 435  # on every architecture
NAMESPACES = [
    f"/proc/self/ns/{name}" for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
]


def refuse_clone3():
    """Loads the kind of filter that container runtimes use."""
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    fail, allow = 0x00050000, 0x7FFF0000
    instructions = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, SYS_CLONE3),
        (give, 0, 0, fail | errno.ENOSYS),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in instructions))
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(instructions), ctypes.addressof(code))
    )
    set_no_new_privs, set_seccomp, mode_filter = 38, 22, 2
    prctl(set_no_new_privs, 1)
    prctl(set_seccomp, mode_filter, ctypes.addressof(header))


def test_outer_filter_does_refuse_clone3(user):
    probe = f"import ctypes as c; c.CDLL(None, use_errno=True).syscall({SYS_CLONE3}, 0, 0); print(c.get_errno())"
    assert user.call("python3", "-c", probe, prepare=refuse_clone3).check() == f"{errno.ENOSYS}\n"


@pytest.mark.parametrize("outer_filter", [None, refuse_clone3], ids=["clone3", "no-clone3"])
@pytest.mark.not_on_gvisor("its namespaces are its own")
def test_every_namespace_is_new(caller, level, outer_filter):
    outside = set(map(os.readlink, NAMESPACES))
    assert set(caller.call("readlink", *NAMESPACES).check().split()) == outside
    run = caller.run("--level", level, "--", "readlink", *NAMESPACES, prepare=outer_filter)
    assert len(set(run.check().split()) - outside) == len(NAMESPACES)


@pytest.mark.direct_only
def test_rung_0_works_without_clone3(caller):
    assert caller.run("--level", "host", "-c", "exit 3", prepare=refuse_clone3).status == 3


@pytest.mark.not_on_gvisor("runsc does")
def test_no_other_program_builds_the_sandbox(root, level):
    """Only root's strace can read the arguments of a process that is not dumpable."""
    trace = root.base / "trace"
    strace = ["strace", "-f", "-o", trace, "-e", "trace=execve,execveat"]
    root.call(*strace, program("osabox"), "run", "--level", level, "--", "/bin/true").check()
    executed = re.findall(r'execve(?:at)?\([^"]*"([^"]*)"', trace.read_text())
    assert [Path(path).name for path in executed] == ["osabox", "true"]
