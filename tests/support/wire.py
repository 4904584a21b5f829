"""The launch socket's messages, written by hand, as a caller who avoids `osabox` could.

See base/channel.h, launcher/protocol.h and plan/wire.c.
"""

import contextlib
import re
import socket
import struct
from dataclasses import dataclass

from support import TOP

MAGIC = int(
    re.search(r"CHANNEL_MAGIC UINT32_C\((\w+)", (TOP / "base/channel.h").read_text())[1], 16
)
BYTES_MAX = 8 << 20
CREATE, SETUP, PROCEED, LATE_MOUNTS, EXEC, SIGNAL = range(6)
WAITING, READY, STARTED, STOPPED, REFUSED, ENDED = range(6)
ENGINE_NONE, ENGINE_NATIVE, ENGINE_PODMAN = range(3)
BIND, TMPFS, PROC, DEVPTS, DIRECTORY, FILE, SYMLINK, PROTECT, HIDE = range(9)
WRITABLE, NO_EXEC, DEVICE, OPTIONAL, RESOLVED, LATE = (1 << bit for bit in range(6))
NO_LIMIT = 2**64 - 1
RLIMIT_COUNT = 16

HEADER = struct.Struct("=IIII")


def u32(*values):
    return struct.pack(f"={len(values)}I", *values)


def u64(*values):
    return struct.pack(f"={len(values)}Q", *values)


def text(value):
    return f"{value}\0".encode()


def listed(items):
    return u32(len(items)) + b"".join(items)


def mount(kind, source, target, flags=0, mode=0o755, size=1 << 20):
    return u32(kind, flags, mode) + u64(size) + text(source) + text(target)


SYSTEM = tuple(mount(BIND, path, path, OPTIONAL) for path in ("/usr", "/bin", "/lib", "/lib64"))


@dataclass
class Plan:
    uid: int
    gid: int
    engine: int = ENGINE_NATIVE
    rung: int = 1
    mounts: tuple = (*SYSTEM, mount(PROC, "", "/proc"))
    workdir: str = "/usr"
    limits: tuple = (NO_LIMIT,) * 6
    ports: tuple = ()
    spare: bool = False
    bwrap: bool = False  # a plan of osabox-bwrap's follows

    def late_mounts(self):
        ids = u32(self.engine, self.rung, self.uid, self.gid)
        rest = u32(0, 0, 0) + listed(self.ports) + u32(0)
        return ids + listed(self.mounts) + text(self.workdir) + u64(*self.limits) + rest

    def encode(self):
        return self.late_mounts() + u32(self.spare, self.bwrap)


@dataclass
class Command:
    argv: tuple = ("/bin/echo", "ran")
    nice: int = 0
    streams: int = 0b110  # a bit for each one that is attached

    def frame(self):
        plan = listed([text(word) for word in self.argv]) + listed([text("PATH=/usr/bin:/bin")])
        plan += text("/usr") + u64(NO_LIMIT) + u32(False)
        inherited = u64(0, 0) + u32(0o022) + struct.pack("=i", self.nice)
        inherited += u64(NO_LIMIT, NO_LIMIT) * RLIMIT_COUNT + u32(False, 0, 0, 0)
        return frame(plan + inherited, EXEC, slots=self.streams)


def bwrap_frame(steps):
    """New namespaces, and no trait, capability, descriptor, filter, lock file, name or label."""
    body = u32(0x6C000000, 0) + u64(0) + listed(steps) + struct.pack("=5i", *[-1] * 5)
    return frame(body + u32(0, 0, 0, 0, 0, 0, 0) + u64(*[0] * 6), 0)


def frame(body, kind=CREATE, magic=MAGIC, length=None, slots=0):
    return HEADER.pack(magic, kind, len(body) if length is None else length, slots) + body


def send(connection, data, descriptors=()):
    """A peer that has refused and gone takes no more, and its answer is still there to read."""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        sent = socket.send_fds(connection, [data], descriptors) if descriptors else 0
        connection.sendall(data[sent:])


def receive(connection):
    """The next frame's kind and body. Its descriptors are dropped."""
    magic, kind, length, _ = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
    assert magic == MAGIC
    return kind, connection.recv(length, socket.MSG_WAITALL) if length else b""
