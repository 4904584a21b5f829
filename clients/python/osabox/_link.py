"""The two ways to a server: its socket, or a command that we start. Each gives a socket."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ._protocol import Path, encode, log
from ._types import Disconnected

DEFAULT_SOCKET = "/run/osabox/osabox.sock"
SERVE = ("osabox", "serve", "--stdio")
START_TIMEOUT = 60.0
EXIT_TIMEOUT = 10.0  # the server may take 5 s to log the runs that it ends
LINGER_TIMEOUT = 1.0
QUOTED_MAX = 4096

# A call that does nothing, and needs no policy.
GREETING = encode(id=0, method="cancel", params={"id": 0})


def printable(data: bytes) -> str:
    """Another program's output, with nothing left in it that a terminal would act on."""
    text = data.decode(errors="replace").replace("\r\n", "\n").strip()
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class Child:
    """A command with a socket for stdin and stdout. A thread keeps the end of its stderr."""

    def __init__(self, name: str, process: subprocess.Popen[bytes]) -> None:
        self._name, self._process = name, process
        self._said = b""
        self._listener = threading.Thread(target=self._listen, name="osabox", daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while data := stderr.read(QUOTED_MAX):
                self._said = (self._said + data)[-QUOTED_MAX:]
                log.info("%s: %s", self._name, printable(data))
        self._process.wait()  # even if nobody closes the client

    def reap(self, timeout: float = EXIT_TIMEOUT) -> int:
        """Waits for its end, and after `timeout` brings that about."""
        for number in signal.SIGTERM, signal.SIGKILL:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self._process.wait(timeout)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
        return self._process.wait()

    def explain(self, fault: str | None = None) -> str:
        """Ends it, and says what went wrong. By default, that is how it ended."""
        status = self.reap(LINGER_TIMEOUT)
        self._listener.join(LINGER_TIMEOUT)  # a process that it left may hold the pipe
        ending = f"exited with status {status}." if status >= 0 else f"died of signal {-status}."
        said = printable(self._said)
        return f"`{self._name}` {fault or ending}" + (f" Its stderr:\n{said}" if said else "")


@dataclass(frozen=True)
class Link:
    socket: socket.socket
    child: Child | None = None

    def explain_end(self) -> str:
        if self.child:
            return f"the connection has closed: {self.child.explain()}"
        return "the server closed the connection."


@dataclass(frozen=True)
class Listener:
    path: str

    def connect(self) -> Link:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(None)
            connection.connect(self.path)
        except OSError as error:
            connection.close()
            remedy = "Start osaboxd or `osabox serve`, and name its socket in $OSABOX_SOCKET."
            raise Disconnected(None, f"cannot connect to {self.path}: {error}. {remedy}") from error
        return Link(connection)


def read_first_line(connection: socket.socket, timeout: float | None) -> bytes:
    """Greets the server. Raises TimeoutError only if nothing at all comes."""
    deadline = None if timeout is None else time.monotonic() + timeout
    line = b""
    with contextlib.suppress(ConnectionError):
        connection.sendall(GREETING, socket.MSG_NOSIGNAL)
    try:
        while b"\n" not in line and len(line) < QUOTED_MAX:
            connection.settimeout(deadline and max(deadline - time.monotonic(), 0.001))
            if not (data := connection.recv(QUOTED_MAX)):
                break
            line += data
    except ConnectionError:
        pass
    except TimeoutError:
        if not line:
            raise
    connection.settimeout(None)
    return line


def answers_greeting(line: bytes) -> bool:
    try:
        return json.loads(line)["result"]["cancelled"] is False
    except (ValueError, TypeError, LookupError, RecursionError):
        return False


class Command:
    """Each connection starts it anew, with the `env` and `cwd` that the first one had."""

    def __init__(
        self,
        command: str | Sequence[Path],
        env: Mapping[str, str] | None,
        cwd: Path | None,
        timeout: float | None,
    ) -> None:
        if not command:
            raise ValueError("the command is empty. Leave it out for `osabox serve --stdio`.")
        if isinstance(command, str):
            self._name, self._argv = command, ["/bin/sh", "-c", command]
        else:
            self._argv = [os.fspath(word) for word in command]
            self._name = shlex.join(self._argv)
        self._env = dict(os.environ if env is None else env)
        if cwd is not None and not os.path.isabs(cwd):
            cwd = os.path.join(os.getcwd(), cwd)
        self._cwd, self._timeout = cwd, timeout

    def connect(self) -> Link:
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as undo:
            undo.enter_context(ours)
            with theirs:
                theirs.setblocking(True)  # whatever socket.setdefaulttimeout() says
                child = self._start(theirs)
            undo.callback(child.reap, LINGER_TIMEOUT)
            undo.callback(ours.close)
            self._greet(ours, child)
            undo.pop_all()
        return Link(ours, child)

    def _start(self, streams: socket.socket) -> Child:
        try:
            process = subprocess.Popen(
                self._argv,
                bufsize=0,
                stdin=streams.fileno(),
                stdout=streams.fileno(),
                stderr=subprocess.PIPE,
                env=self._env,
                cwd=self._cwd,
                start_new_session=True,  # Ctrl-C is for the caller, who may go on
            )
        except OSError as error:
            remedy = "Install it, or give spawn() its full path."
            if self._cwd is not None and str(error.filename) == str(self._cwd):
                remedy = "Give spawn() a `cwd` that you can enter."
            raise Disconnected(None, f"cannot start `{self._name}`: {error}. {remedy}") from error
        return Child(self._name, process)

    def _greet(self, connection: socket.socket, child: Child) -> None:
        fault = None
        try:
            line = read_first_line(connection, self._timeout)
        except TimeoutError:
            fault = f"gave no answer in {self._timeout:g} s. Check it, or raise `timeout`."
        else:
            if answers_greeting(line):
                return
            if line:
                first = line.lstrip().partition(b"\n")[0][:200].decode(errors="replace")
                fault = (
                    f"printed {first!r} where a reply was due. Send banners to stderr, "
                    "and ask ssh or kubectl for no terminal."
                )
        connection.close()
        raise Disconnected(None, f"cannot reach `osabox serve --stdio`: {child.explain(fault)}")


def locate(server: Path | Command | None) -> Listener | Command:
    if isinstance(server, Command):
        return server
    return Listener(os.path.abspath(server or os.environ.get("OSABOX_SOCKET") or DEFAULT_SOCKET))
