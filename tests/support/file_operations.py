"""A program for a sandbox: `SEED COUNT OUTSIDE` does that many random things to the files here."""

import contextlib
import os
import random
import shutil
import sys

NAMES = [b"a", b"b", b"a.b", b"a b", b"A", b"-x", b"\xff\xfe", b"new\nline", b"\x1b[2J", b"n" * 255]
MODES = [0o000, 0o111, 0o400, 0o555, 0o600, 0o644, 0o700, 0o755, 0o1777]

chance = random.Random(int(sys.argv[1]))
outside = os.fsencode(sys.argv[3])


def listing():
    directories, others = [b"."], []
    for directory in directories:
        with contextlib.suppress(OSError):
            for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
                (directories if entry.is_dir(follow_symlinks=False) else others).append(entry.path)
    return directories, others


def write(path, mode):
    with open(path, mode) as file:
        file.write(chance.randbytes(chance.choice([0, 1, 10, 100, 70_000])))


def overwrite_unnoticed(path):
    """The size and the modification time stay as they were."""
    status = os.stat(path)
    with open(path, "r+b") as file:
        file.write(chance.randbytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def swap(one, other):
    os.rename(one, b"aside")
    os.rename(other, one)
    os.rename(b"aside", other)


def replace(path, make):
    (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
    make(path)


def link(path):
    os.symlink(chance.choice([outside, outside + b"/a", b"..", b"/", *NAMES[:3]]), path)


def step():
    directories, others = listing()
    fresh = os.path.join(chance.choice(directories), chance.choice(NAMES))
    file = chance.choice(others or [fresh])
    one, other = (chance.choice(directories[1:] + others or [fresh]) for _ in range(2))
    operations = [
        *[lambda: write(fresh, "wb")] * 4,
        *[lambda: os.mkdir(fresh)] * 3,
        lambda: link(fresh),
        lambda: os.link(file, fresh, follow_symlinks=False),
        lambda: write(file, "ab"),
        lambda: overwrite_unnoticed(file),
        lambda: os.unlink(file),
        lambda: os.rename(one, fresh),
        lambda: swap(one, other),
        lambda: replace(one, chance.choice([link, os.mkdir, lambda path: write(path, "wb")])),
        lambda: os.path.islink(one) or os.chmod(one, chance.choice(MODES)),
        lambda: os.utime(one, ns=(0, chance.randrange(1 << 60)), follow_symlinks=False),
    ]
    chance.choice(operations)()


for _ in range(int(sys.argv[2])):
    with contextlib.suppress(OSError):
        step()
