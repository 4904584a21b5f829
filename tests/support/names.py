"""A network with nothing but a loopback, and a name server on it."""

import contextlib
import ctypes
import fcntl
import socket
import socketserver
import struct
import threading

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
ADDRESS = ("127.0.0.1", 53)
HEADER = struct.Struct("!6H")
ANSWERED, TRUNCATED, NO_SUCH_NAME = 0x8180, 0x200, 3
TYPE_A, TYPE_AAAA = b"\0\1", b"\0\x1c"


@contextlib.contextmanager
def own_network():
    """For this thread, and for the threads and processes that it starts meanwhile."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


class NameServer(contextlib.ExitStack):
    """Each of `known` is 127.0.0.1, and `long` ones only over TCP. `asked` has every question.

    Each is also ::1, as many times as `sixes` says.
    """

    def __init__(self, known, long=()):
        super().__init__()
        self.known, self.long, self.asked = {*known, *long}, long, set()
        self.sixes = 0
        self._serve(socketserver.UDPServer, self._take_datagram)
        self._serve(socketserver.TCPServer, self._take_stream)

    def _serve(self, kind, handler):
        server = self.enter_context(kind(ADDRESS, handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.callback(server.shutdown)

    def _take_datagram(self, request, peer, _):
        query, listener = request
        listener.sendto(self._answer(query, "udp"), peer)

    def _take_stream(self, connection, *_):
        while length := int.from_bytes(connection.recv(2, socket.MSG_WAITALL)):
            answer = self._answer(connection.recv(length, socket.MSG_WAITALL), "tcp")
            connection.sendall(len(answer).to_bytes(2) + answer)

    def _answer(self, query, way):
        labels, at = [], HEADER.size
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        name, question = ".".join(labels), query[HEADER.size : at + 5]
        self.asked.add((name, way))
        flags, records = ANSWERED, []
        if name not in self.known:
            flags |= NO_SUCH_NAME
        elif name in self.long and way == "udp":
            flags |= TRUNCATED
        elif question[-4:-2] == TYPE_A:
            records = [question + struct.pack("!IH", 0, 4) + socket.inet_aton(ADDRESS[0])]
        elif question[-4:-2] == TYPE_AAAA:
            loopback = socket.inet_pton(socket.AF_INET6, "::1")
            records = [question + struct.pack("!IH", 0, 16) + loopback] * self.sixes
        header = HEADER.pack(HEADER.unpack_from(query)[0], flags, 1, len(records), 0, 0)
        return b"".join([header, question, *records])
