"""What init does on the command's behalf: the setgid bit of directories, and openat2()."""

import ctypes
import os
import stat
import struct

import pytest

from support.processes import prctl

pytestmark = pytest.mark.also_via_helper
brokered = pytest.mark.not_on_gvisor("it has no seccomp listeners")

PRELUDE = """
import ctypes, errno, json, os, stat, struct, threading
libc = ctypes.CDLL(None, use_errno=True)
NO_XDEV, NO_SYMLINKS, BENEATH, IN_ROOT = 1, 4, 8, 16
AS_TAR = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
def openat2(path, flags=AS_TAR, resolve=0, at=-100, mode=0, size=24):
    how = struct.pack("QQQQ", flags, mode, resolve, 0)
    path = path.encode() if isinstance(path, str) else path
    return checked(libc.syscall(437, at, path, how, ctypes.c_size_t(size)))
def attempt(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
def every_chmod(path, mode):
    fd, here = os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(".", os.O_PATH)
    ways = [
        lambda: os.chmod(path, mode),
        lambda: os.chmod(os.path.abspath(path), mode),
        lambda: os.chmod(path, mode, dir_fd=here),
        lambda: os.chmod(path, mode, follow_symlinks=False),
        lambda: os.chmod(f"/proc/self/fd/{fd}", mode),
        lambda: os.fchmod(fd, mode),
    ]
    seen = set()
    for way in ways:
        os.chmod(path, 0o700)
        seen.add(f"{attempt(way)} {stat.S_IMODE(os.stat(path).st_mode):o}")
    return sorted(seen)
def show(*values):
    print(json.dumps(values))
"""


def python(script):
    return ["python3", "-c", PRELUDE + script]


def answer(caller, level, script, **options):
    run = caller.run("--level", level, "--", *python(script), **options)
    run.check()
    return run.json()


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@brokered
def test_git_works_in_a_shared_repository(caller, level):
    caller.call("git", "init", "-q", "--shared=group").check()
    caller.run("--level", level, "-c", "echo x > f && git add f && git commit -qm one").check()
    assert {mode_of(path) for path in caller.work.glob(".git/objects/??")} == {0o2775}


@brokered
@pytest.mark.parametrize(
    "copy", ["cp -a from to", "mkdir to && tar -C from -c . | tar -C to -xp"], ids=["cp", "tar"]
)
def test_a_tree_is_copied_in_a_setgid_directory(caller, level, copy):
    caller.work.chmod(0o2755)
    caller.call(
        "sh", "-c", "mkdir -p from/sub && echo x > from/sub/f && chmod 750 from/sub"
    ).check()
    run = caller.run("--level", level, "-c", copy)
    assert (run.status, run.messages, mode_of(caller.work / "to/sub")) == (0, "", 0o2750)


EVERY_CHMOD = """
os.mkdir("directory"), os.mkfifo("fifo"), open("file", "w")
show(
    every_chmod("directory", 0o2750),
    every_chmod("directory", 0o6750),
    every_chmod("file", 0o2750),
    every_chmod("file", 0o4750),
    every_chmod("fifo", 0o2750),
)
"""
REFUSED = ["EPERM 700"]


def test_every_chmod_succeeds_outside(user):
    seen = user.call(*python(EVERY_CHMOD)).json()
    assert seen == [[f"ok {mode}"] for mode in (2750, 6750, 2750, 4750, 2750)]


def test_only_a_directory_gets_the_setgid_bit(caller, level):
    directory = REFUSED if level == "gvisor" else ["ok 2750"]
    assert answer(caller, level, EVERY_CHMOD) == [directory, *[REFUSED] * 4]


@brokered
def test_a_file_swapped_in_for_the_directory_gets_no_bit(caller, level):
    """Nor does one whose name replaces the directory's in memory."""
    script = """
os.mkdir("a"), open("b", "w")
file, name, seen = os.open("b", os.O_RDONLY), ctypes.create_string_buffer(b"a"), []
def swap():
    while True:
        checked(libc.renameat2(-100, b"a", -100, b"b", 2))
        name.value = b"ab"[len(seen) % 2 :][:1]
threading.Thread(target=swap, daemon=True).start()
while len(seen) < 500 or len(set(seen)) < 2:
    seen.append(attempt(lambda: checked(libc.chmod(name, 0o2755))))
show(sorted(set(seen)), os.fstat(file).st_mode & stat.S_ISGID)
"""
    assert answer(caller, level, script) == [["EPERM", "ok"], 0]


@brokered
def test_init_changes_no_directory_that_the_command_could_not(caller, level):
    outside, shown = caller.mkdir(caller.base / "outside"), caller.mkdir(caller.base / "shown")
    caller.symlink("link", outside)
    caller.symlink("inits", "/proc/self/cwd")
    script = f"""
paths = "link", "{shown}", "inits", "/proc/1/cwd", "/proc/self/fd/1/", "/proc/self/fd/"
show(*(attempt(os.chmod, path, 0o2777) for path in paths))
"""
    run = caller.run("--level", level, "--ro", shown, "--", *python(script))
    assert run.json() == ["ENOENT", "EROFS", "EPERM", "EPERM", "EPERM", "EPERM"]
    assert {mode_of(path) for path in (outside, shown, caller.work)} == {0o755}


OPEN_DIRECTORIES = """
os.makedirs("top/a/b"), open("top/file", "w"), os.mkfifo("top/fifo")
os.symlink("a", "top/near"), os.symlink("..", "top/up"), os.symlink("/a", "top/absolute")
top = os.open("top", os.O_PATH)
os.chdir("top/a")
def opened(*arguments, **options):
    found = []
    def action():
        fd = openat2(*arguments, **options)
        found.extend([os.readlink(f"/proc/self/fd/{fd}").partition("top")[2], os.get_inheritable(fd)])
    return [attempt(action), *found]
def in_a_thread():
    os.mkdir("made", dir_fd=openat2("b", resolve=BENEATH))
thread = threading.Thread(target=in_a_thread)
thread.start(), thread.join()
show(
    opened("b/made"),
    opened(os.path.abspath("b"), os.O_DIRECTORY, at=-1),
    opened("near/b/", resolve=BENEATH, at=top),
    opened("/absolute/b", resolve=IN_ROOT, at=top),
    opened("up/top", resolve=BENEATH, at=top),
    opened("/tmp", resolve=BENEATH, at=top),
    opened("near/b", resolve=NO_SYMLINKS, at=top),
    *(opened(name, at=top) for name in ("near", "file", "fifo", "missing", "")),
    opened("b", resolve=1 << 40),
)
"""


@brokered
def test_openat2_opens_directories_as_the_kernel_does(caller, level):
    outside = caller.call(*python(OPEN_DIRECTORIES), cwd=caller.mkdir("control")).json()
    assert outside[:2] == [["ok", "/a/b/made", False], ["ok", "/a/b", True]]
    assert answer(caller, level, OPEN_DIRECTORIES) == outside


OTHER_OPENS = """
open("file", "w"), os.symlink("/proc/self", "self")
show(
    attempt(openat2, "new", os.O_CREAT | os.O_WRONLY, mode=0o6755),
    attempt(openat2, ".", os.O_TMPFILE | os.O_WRONLY, mode=0o6755),
    attempt(openat2, ".", os.O_TMPFILE | os.O_WRONLY),
    attempt(openat2, "file", os.O_RDONLY),
    attempt(openat2, ".", size=32),
    attempt(openat2, "/proc/self/fd"),
    attempt(openat2, "self/fd"),
    attempt(openat2, "self/cwd/."),
    attempt(openat2, "self/fdinfo", at=os.open("/proc", os.O_PATH)),
)
"""


def test_every_other_openat2_succeeds_outside(user):
    assert set(user.call(*python(OTHER_OPENS)).json()) == {"ok"}


def test_openat2_opens_no_file_and_nothing_of_inits(caller, level):
    assert set(answer(caller, level, OTHER_OPENS)) == {"ENOSYS"}
    assert not (caller.work / "new").exists()


@brokered
def test_bad_arguments_are_refused_and_init_goes_on(caller, level):
    script = """
def without_descriptors():
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
    openat2(".")
show(
    [attempt(openat2, path) for path in (None, ctypes.c_void_p(-1), "a/" * 4096)],
    attempt(openat2, ".", at=99),
    attempt(lambda: checked(libc.syscall(437, -100, b".", None, ctypes.c_size_t(24)))),
    attempt(lambda: checked(libc.chmod(None, 0o2755))),
    [attempt(os.fchmod, fd, 0o2755) for fd in (99, -100)],
    {attempt(lambda: os.close(openat2("."))) for _ in range(2000)} == {"ok"},
    attempt(without_descriptors),
)
"""
    expected = [["ENOSYS"] * 3, "ENOSYS", "ENOSYS", "EPERM", ["EPERM", "EBADF"], True, "EMFILE"]
    assert answer(caller, level, script) == expected


@brokered
def test_the_timeout_ends_a_command_that_keeps_init_busy(caller, level):
    script = "os.fork(), os.fork()\nwhile True: os.close(openat2('.'))"
    assert caller.run("--level", level, "--timeout", "500ms", "--", *python(script)).status == 124


SYS_SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
SET_MODE_FILTER, NEW_LISTENER = 1, 8
ALLOW_ALL = struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)


@brokered
def test_the_command_can_add_a_filter_but_no_listener(caller, level):
    script = f"""
code = ctypes.create_string_buffer({ALLOW_ALL})
def load(flags):
    program = struct.pack("HP", 1, ctypes.addressof(code))
    checked(libc.syscall({SYS_SECCOMP}, {SET_MODE_FILTER}, flags, program))
libc.prctl(38, 1, 0, 0, 0)
held = [os.readlink(link) for fd in range(64) if os.path.islink(link := f"/proc/self/fd/{{fd}}")]
show(attempt(load, 0), attempt(load, {NEW_LISTENER}), len(held))
"""
    assert caller.call(*python(script)).json() == ["ok", "ok", 3]
    assert answer(caller, level, script) == ["ok", "EBUSY", 3]


def take_the_listener():
    """As some container runtimes do. The descriptor stays open in `osabox`."""
    code = ctypes.create_string_buffer(ALLOW_ALL)
    program = struct.pack("HP", 1, ctypes.addressof(code))
    prctl(38, 1)  # no_new_privs
    listener = ctypes.CDLL(None).syscall(SYS_SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program)
    os.set_inheritable(listener, True)


@brokered
@pytest.mark.direct_only
def test_under_another_listener_the_run_starts_and_the_calls_are_refused(caller, level):
    script = 'os.mkdir("d"); show(every_chmod("d", 0o2750), attempt(openat2, "d"))'
    seen = answer(caller, level, script, prepare=take_the_listener, close_fds=False)
    assert seen == [REFUSED, "ENOSYS"]
