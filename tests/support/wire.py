"""The launch socket's messages, written by hand, as a caller who avoids `osabox` could.

See launcher/builder/protocol.h and plan/wire.c.
"""

import contextlib
import socket
import struct
from dataclasses import dataclass

MAGIC = 0x0242534F
BYTES_MAX = 8 << 20
PLAN, ORDER, REFUSED, STARTED, STOPPED, RESULT, DESCRIPTORS, DRAFT = range(8)
ENGINE_NONE, ENGINE_NATIVE, ENGINE_PODMAN = range(3)
BIND, TMPFS, PROC, DEVPTS, DIRECTORY, FILE, SYMLINK, PROTECT, HIDE = range(9)
WRITABLE, NO_EXEC, DEVICE, OPTIONAL, RESOLVED, VARIES = (1 << bit for bit in range(6))
NO_LIMIT = 2**64 - 1
RLIMIT_COUNT = 16

HEADER = struct.Struct("=III")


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

# A pid namespace, and no trait, capability, descriptor, filter, lock file, name or label.
CUSTOM = u32(0x20000000, 0) + u64(0) + struct.pack("=5i", *[-1] * 5) + u32(0, 0, 0, 0, 0, 0)


@dataclass
class Plan:
    uid: int
    gid: int
    streams: int = 0b110  # a bit for each one that is attached
    umask: int = 0o022
    nice: int = 0
    agent: str | None = None
    level: str | None = "by-hand"
    engine: int = ENGINE_NATIVE
    rung: int = 1
    custom: bool = False
    mounts: tuple = (*SYSTEM, mount(PROC, "", "/proc"))
    argv: tuple = ("/bin/echo", "ran")
    environment: tuple = ("PATH=/usr/bin:/bin",)
    workdir: str = "/usr"
    limits: tuple = (NO_LIMIT,) * 6
    ahead: bool = False

    def encode(self):
        names = (self.agent, self.level)
        return b"".join(
            [
                u32(self.streams) + u64(0, 0) + u32(self.umask),
                struct.pack("=i", self.nice) + u64(NO_LIMIT, NO_LIMIT) * RLIMIT_COUNT,
                u32(False, self.ahead) + listed([]) + u64(0, 0, 0, 0),
                *(u32(0) if name is None else u32(1) + text(name) for name in names),
                u32(self.engine, self.rung, self.uid, self.gid),
                u32(self.custom) + (CUSTOM if self.custom else b""),
                listed(self.mounts),
                listed([text(word) for word in self.argv]),
                listed([text(variable) for variable in self.environment]),
                text(self.workdir) * 2,
                u64(*self.limits) + u32(False, False),
            ]
        )


def frame(body, kind=PLAN, magic=MAGIC, length=None):
    return HEADER.pack(magic, kind, len(body) if length is None else length) + body


def send(connection, data, descriptors=()):
    """A peer that has refused and gone takes no more, and its answer is still there to read."""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        sent = socket.send_fds(connection, [data], descriptors) if descriptors else 0
        connection.sendall(data[sent:])


def receive(connection):
    """The next frame's kind and body. Its descriptors are dropped."""
    magic, kind, length = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
    assert magic == MAGIC
    return kind, connection.recv(length, socket.MSG_WAITALL) if length else b""
