"""For tests of snapshots and `hold`: trees to compare, and a kill at a chosen system call."""

import collections
import contextlib
import os
import re
import stat

from support.places import program

# The calls with which a program changes files.
WRITES = (
    "write,writev,pwrite64,pwritev,copy_file_range,sendfile,ftruncate,fallocate,fsync,fdatasync,"
    "syncfs,?rename,?renameat,renameat2,?unlink,unlinkat,?mkdir,mkdirat,symlinkat,linkat,fchmod,"
    "?chmod,fchmodat,utimensat"
)


@contextlib.contextmanager
def opened(name, directory, mode):
    """Also what is closed to us, if we are its owner and not root."""
    needed = 0o500 if stat.S_ISDIR(mode) else 0o400
    closed = os.geteuid() != 0 and mode & needed != needed
    if closed:
        os.chmod(name, mode | needed, dir_fd=directory)
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=directory)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
        if closed:
            os.chmod(name, mode, dir_fd=directory)


def picture(top):
    """The mode, modification time and content of each path below `top`."""
    found = {}

    def walk(directory, above):
        for name in os.listdir(directory):
            status, content = os.lstat(name, dir_fd=directory), None
            if stat.S_ISLNK(status.st_mode):
                content = os.readlink(name, dir_fd=directory)
            elif stat.S_ISREG(status.st_mode):
                with opened(name, directory, status.st_mode) as file:
                    content = os.read(file, status.st_size + 1)
            elif stat.S_ISDIR(status.st_mode):
                with opened(name, directory, status.st_mode) as inner:
                    walk(inner, f"{above}{name}/")
            found[above + name] = (stat.filemode(status.st_mode), status.st_mtime_ns, content)

    with opened(top, None, os.stat(top).st_mode) as directory:
        walk(directory, "")
    return found


def differences(top, expected):
    """Short enough to read, should a test fail."""
    found = picture(top)
    return {
        path[-80:]: [repr(side.get(path))[:80] for side in (expected, found)]
        for path in expected.keys() | found.keys()
        if expected.get(path) != found.get(path)
    }


def ask(caller, *arguments, **options):
    """The JSON of a command that must succeed."""
    run = caller.osabox(arguments[0], "--json", *arguments[1:], **options)
    run.check()
    return run.json()


def snapshot(caller, script, *options, **spawn):
    """The result of a script that must succeed."""
    run = caller.run("--snapshot", *options, "-c", script, **spawn)
    run.check()
    return run.result


def files_of(changes, *directories):
    """The lists `added`, `modified` and `deleted`, but for these directories themselves."""
    return [
        sorted(path for path in changes[kind] if path.rstrip("/") not in directories)
        for kind in ("added", "modified", "deleted")
    ]


def traced(caller, options, arguments):
    log = caller.base / "trace"
    run = caller.call("strace", "-o", log, *options, program("osabox"), *arguments)
    return run, log.read_text(errors="replace")


def moments(caller, *arguments, most):
    """Runs `osabox`, and gives some of the calls with which its first process changed files."""
    run, log = traced(caller, ["-e", f"trace={WRITES}"], arguments)
    run.check()
    counts, found = collections.Counter(), []
    for call in re.findall(r"^(\w+)\(", log, re.MULTILINE):
        counts[call] += 1
        found.append((call, counts[call]))
    return found[:: -(-len(found) // most)]


def interrupt(caller, moment, how, *arguments):
    """Runs `osabox`, with "signal=KILL" or "error=ENOSPC" at one of its moments()."""
    call, number = moment
    options = ["-e", f"trace={call}", "-e", f"inject={call}:{how}:when={number}"]
    return traced(caller, options, arguments)[0]
