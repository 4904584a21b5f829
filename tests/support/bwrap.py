"""Runs one command line under bubblewrap and under osabox-bwrap, and tells what differs.

A line is split as a shell would. `$T` is a directory that holds TREE, and is the current one.
`PROBE` is the command that prints what it sees. A word `@KIND:VALUE` becomes the number of an
inherited descriptor: see the `open_` methods of Descriptors.
"""

import contextlib
import difflib
import json
import os
import re
import select
import shlex
import stat
import struct
import subprocess
from pathlib import Path

import pytest

from support.caller import WAIT_MAX
from support.places import program, public_directory, remove_tree
from support.processes import children

REAL = Path("/usr/bin/bwrap")
FILTERED = 0x5ECC0  # as in bwrap_probe.c

# Files, with their modes, and symbolic links. $T/root can stand as a sandbox's root.
TREE = {
    "file": 0o644,
    "a/one": 0o644,
    "a/both": 0o600,
    "a/sub/deep": 0o755,
    "a/up": "..",
    "a/absolute": "/x",
    "b/two": 0o444,
    "b/both": 0o640,
    "odd ,:\\name/three": 0o644,
    "root/x/inner": 0o644,
    "root/link": "x",
    "link": "a",
    "dangling": "nowhere",
    "loop": "loop",
}
EMPTY = ("upper", "scratch")
TOO_LARGE = ("/", "/usr", "/etc", "/dev", "/sys", "/dev/pts", "/dev/mqueue")
STATUS = re.compile(r"Umask|[UG]id|Groups|Sig(Pnd|Blk|Ign)|Cap|NoNewPrivs|Seccomp|Cpus_allowed:")


def why_no_peer():
    if not REAL.exists():
        return "needs bubblewrap"
    version = subprocess.run([REAL, "--version"], capture_output=True, text=True).stdout.strip()
    if not version.startswith("bubblewrap 0.12."):
        return f"compares with bubblewrap 0.12, and this host has {version}"
    return None


def link_as_bwrap(caller):
    """Puts ours first on the caller's PATH, as `bwrap`."""
    link = caller.symlink(caller.base / "bin/bwrap", program("osabox-bwrap"))
    caller.env["PATH"] = f"{link.parent}:{caller.env['PATH']}"
    return link


@pytest.fixture(scope="session")
def probe():
    directory = public_directory()
    source = Path(__file__).with_name("bwrap_probe.c")
    subprocess.run(["gcc", "-static", "-o", directory / "probe", source], check=True, umask=0o022)
    yield directory / "probe"
    remove_tree(directory)


class Descriptors(contextlib.ExitStack):
    """Those of one run. Each run of a line gets the same numbers."""

    def __init__(self, caller, words):
        super().__init__()
        self.caller, self._words = caller, words
        self.passed, self.outputs = [], []
        self.namespaces = {}  # names, by inode
        self._holder = None

    def keep(self, descriptor):
        self.callback(os.close, descriptor)
        return descriptor

    def number(self, word):
        kind, _, value = word.removeprefix("@").partition(":")
        self.passed.append(getattr(self, f"open_{kind}")(value))
        return str(self.passed[-1])

    def memory(self, content=b""):
        """A file, because a process that bubblewrap leaves behind would hold a pipe open."""
        descriptor = self.keep(os.memfd_create("test"))
        os.pwrite(descriptor, content, 0)
        return descriptor

    def open_data(self, text):
        return self.memory(text.encode())

    def open_pipe(self, text):
        reading, writing = os.pipe()
        os.write(writing, text.encode())
        os.close(writing)
        return self.keep(reading)

    def open_args(self, line):
        return self.memory("".join(f"{word}\0" for word in self._words(line, self)).encode())

    def open_out(self, _):
        """What it is sent is compared."""
        self.outputs.append(self.memory())
        return self.outputs[-1]

    def open_read(self, path):
        return self.keep(os.open(path, os.O_RDONLY))

    def open_path(self, path):
        return self.keep(os.open(path, os.O_PATH))

    def open_filter(self, errno):
        """A seccomp program that gives this error to a call whose first argument is FILTERED."""
        load, jump_if_equal, answer = 0x20, 0x15, 0x06
        steps = [(load, 0, 0, 16), (jump_if_equal, 0, 1, FILTERED)]
        steps += [(answer, 0, 0, 0x50000 | int(errno)), (answer, 0, 0, 0x7FFF0000)]
        return self.memory(b"".join(struct.pack("HBBI", *step) for step in steps))

    def open_namespace(self, name):
        """`outer` is a user namespace that owns `pid`, and `inner` is a child of it."""
        if not self._holder:
            unshare = ["unshare", "--map-current-user", "--keep-caps"]
            argv = [*unshare, "--pid", "--kill-child", *unshare, "sh", "-c", "echo; read -r _"]
            self._holder = self.enter_context(self.caller.spawn(*argv, stdin=subprocess.PIPE))
            self.callback(self._holder.kill)
            assert self._holder.stdout.readline() == b"\n"
        pid = self._holder.pid if name == "outer" else next(iter(children(self._holder.pid)))
        descriptor = self.open_read(f"/proc/{pid}/ns/{'pid' if name == 'pid' else 'user'}")
        self.namespaces[os.fstat(descriptor).st_ino] = name
        return descriptor


def content_of(descriptor):
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="backslashreplace")


def describe_mounts(rows):
    """Without the numbers, and with the mounts that each lies on instead."""
    mounts = {row[0]: row for row in map(str.split, rows)}
    covers = {(row[1], row[4]) for row in mounts.values()}

    def place(row):
        return (place(mounts[row[1]]) + " > " if row[1] in mounts else "") + row[4]

    for row in mounts.values():
        *propagation, _, kind, source, options = row[6:]
        shared = [field.partition(":")[0] for field in propagation]
        covered = "covered " if (row[0], row[4]) in covers else ""
        yield f"mount {place(row)} {covered}{row[5]} {shared} {kind} {source} {row[3]} {options}"


def describe_view(text, namespaces):
    """The probe's lines, less the numbers that are new in each run."""
    facts, mounts = [], []
    for line in text.splitlines():
        topic, _, rest = line.partition(" ")
        if topic == "mountinfo":
            mounts.append(rest)
        elif topic == "namespace":
            kind, inode = rest.split()
            facts.append(f"namespace {kind} {namespaces.get(int(inode), 'new')}")
        elif topic != "status" or STATUS.match(rest):
            facts.append(" ".join(line.split()))
    if "namespace pid host" in facts:
        facts = [fact for fact in facts if not fact.startswith("pid ")]
    return sorted([*facts, *describe_mounts(mounts)])


def describe_reports(text, seen):
    """What --info-fd and --json-status-fd wrote. A namespace must be the one that the probe saw."""
    while text := text.lstrip():
        report, end = json.JSONDecoder().raw_decode(text)
        for key, value in report.items():
            if key.endswith("-namespace") and "namespace " in seen:
                report[key] = f"namespace {key.split('-')[0]} {value}\n" in seen
            elif key != "exit-code":
                report[key] = type(value).__name__
        yield f"report {json.dumps(report, sort_keys=True)} one_line={chr(10) not in text[:end]}"
        text = text[end:]


class Comparison:
    def __init__(self, caller, probe):
        self.caller, self.probe = caller, probe
        self.ours = [link_as_bwrap(caller), *caller.via]
        self.tree = caller.work / "tree"
        self._host = {path.stat().st_ino: "host" for path in Path("/proc/self/ns").iterdir()}
        large = [os.stat(path) for path in TOO_LARGE if os.path.exists(path)]
        self._too_large = [f"{about.st_dev}:{about.st_ino}" for about in large]
        self._plant()

    def _plant(self):
        remove_tree(self.tree)
        for name, kind in TREE.items():
            if isinstance(kind, str):
                self.caller.symlink(self.tree / name, kind)
            else:
                self.caller.write(self.tree / name, name, kind)
        for name in EMPTY:
            self.caller.mkdir(self.tree / name)
        os.link(self.probe, self.tree / "root/probe")
        self._planted = self._describe_tree(self.tree)

    def _describe_tree(self, path):
        about = os.lstat(path)
        fact = f"host {path} {about.st_mode:o} {about.st_uid}:{about.st_gid}"
        if stat.S_ISLNK(about.st_mode):
            return [f"{fact} {os.readlink(path)}"]
        if not stat.S_ISDIR(about.st_mode):
            return [f"{fact} size={about.st_size}"]
        names = sorted(os.listdir(path)) if os.access(path, os.R_OK | os.X_OK) else []
        return [fact, *(line for name in names for line in self._describe_tree(f"{path}/{name}"))]

    def _words(self, line, descriptors):
        for word in shlex.split(line):
            word = word.replace("$T", str(self.tree)).replace("$P", str(self.probe))
            if word == "PROBE":
                yield from ["/probe", *self._too_large]
            elif word == "HOST_PROBE":
                yield from [str(self.probe), *self._too_large]
            else:
                yield descriptors.number(word) if word.startswith("@") else word

    def observe(self, bwrap, line, **options):
        """Every fact of one run, as lines."""
        with Descriptors(self.caller, self._words) as descriptors:
            streams = {"stdout": descriptors.memory(), "stderr": descriptors.memory()}
            streams["stdin"] = descriptors.open_read("/proc")
            words = list(self._words(line, descriptors))
            options |= {"pass_fds": descriptors.passed, "cwd": self.tree}
            process = self.caller.spawn(*bwrap, *words, **streams | options)
            status = wait_for(process)
            seen, said = content_of(streams["stdout"]), content_of(streams["stderr"])
            facts = [f"exit {status}", *(f"stderr {line}" for line in said.splitlines())]
            facts += describe_view(seen, self._host | descriptors.namespaces)
            for output in descriptors.outputs:
                facts += describe_reports(content_of(output), seen)
        if (tree := self._describe_tree(self.tree)) != self._planted:
            facts += [f"{fact} is new" for fact in tree if fact not in self._planted]
            facts += [f"{fact} is gone" for fact in self._planted if fact not in tree]
            self._plant()
        return [fact.replace(str(self.tree), "$T") for fact in facts]

    def compare(self, line, before=(), **options):
        """Returns bubblewrap's facts, and a report that is empty if ours are the same."""
        peer = [REAL, "--new-session"] if self.caller.via else [REAL]
        theirs, ours = (
            self.observe([*before, *bwrap], line, **options) for bwrap in (peer, self.ours)
        )
        sides = [comparable(facts, " ".join([*self.caller.via, line])) for facts in (theirs, ours)]
        changes = [
            row for row in difflib.unified_diff(*sides, n=0) if row[:2] not in ("--", "++", "@@")
        ]
        if changes and theirs[0] != ours[0]:
            changes = [row for row in changes if row[1:].startswith(("exit", "stderr"))]
        return theirs, "\n    ".join([f"bwrap {line}", *changes[:16]]) if changes else ""


def wait_for(process):
    """Popen's own wait with a time limit polls, which would take longer than the run."""
    pidfd = os.pidfd_open(process.pid)
    if not select.select([pidfd], [], [], WAIT_MAX / 6)[0]:
        process.kill()
    os.close(pidfd)
    return process.wait()


# The differences that osabox-bwrap(1) lists: what the command line holds, what a fact then may
# hold, and what that is compared as.
DIFFERENCES = [
    ("bind-data", r"^(mount .*) /(bindfile\w+|data-\d+)//deleted", r"\1 DATA"),
    ("bind-data", r"(bind mount .* on|create tmpfile for) (/.*?):.* (No such)", r"\2 \3"),
    ("overlay", r"(/proc/self/fd/|/tmp-overlay-\w+-)\d+(?=[:,])", "LAYER"),
    ("bind /", r"^(mount .* covered) \S+", r"\1"),
    ("seccomp", r"(Unable to set up system call filtering as requested): .*", r"\1"),
    ("--remount-ro", r'(Unable to find) ".*"', r"\1"),
    ("--pidns", r"^stderr bwrap: Unexpected short read from pid socket$", ""),
    ("--perms", r"^stderr bwrap: --perms has no effect as the last option$", ""),
    ("--userns-block-fd 9", r"^descriptor 9 .*", ""),
    ("--via helper", r"^(file \S*/pts 40755) .*", r"\1"),
    ("--via helper", r"^(uid_map|gid_map|nesting) .*", ""),
]


def comparable(facts, line):
    for option, pattern, replacement in DIFFERENCES:
        if option in line:
            facts = [re.sub(pattern, replacement, fact) for fact in facts]
    return [fact for fact in facts if fact]


@pytest.fixture
def comparison(caller, probe, orphans):
    if why := why_no_peer():
        pytest.skip(why)
    made = Comparison(caller, probe)
    if caller.call(REAL, "--unshare-user", "--ro-bind", "/", "/", "true").status != 0:
        pytest.skip("this host denies bubblewrap a user namespace")
    return made
