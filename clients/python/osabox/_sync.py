"""The client for threads."""

import contextlib
import socket
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Concatenate, Generic, Protocol

from . import _protocol as protocol
from ._link import SERVE, START_TIMEOUT, Command, Link, locate
from ._protocol import Approver, Capabilities, Errand, Event, Handlers, P, Path, R, Request, method
from ._types import JobOutput, Result, SessionInfo


class Connection:
    def __init__(self, link: Link, handlers: Handlers) -> None:
        self.exchange = protocol.Exchange(handlers)
        self._link, self._socket = link, link.socket
        self._sending = threading.Lock()

    def begin(self, request: Request[R]) -> "Call[R]":
        future: Future[R] = Future()
        number, line = self.exchange.begin(request, future)
        self.send(line)
        return Call(self, number, future)

    def send(self, line: bytes) -> None:
        self.exchange.check_process()
        with self._sending:
            try:
                self._socket.sendall(line, socket.MSG_NOSIGNAL)
            except BaseException as error:
                # Half a line would spoil the next. The reader still gets the server's last words.
                self._shut_down()
                if not isinstance(error, OSError):
                    raise

    def receive(self) -> list[Event]:
        self.exchange.check_process()
        try:
            data = self._socket.recv(protocol.READ_SIZE)
        except OSError:
            data = b""
        if not data and not self.exchange.ended:
            self.exchange.end(self._link.explain_end())
        events = []
        for found in self.exchange.receive(data):
            if isinstance(found, Errand):
                threading.Thread(target=self._serve, args=[found], daemon=True).start()
            else:
                events.append(found)
        return events

    def receive_all(self) -> None:
        try:
            while not self.exchange.ended:
                self.receive()
        finally:
            self.close()

    def close(self) -> None:
        if self.exchange.inherited:
            self._socket.close()
            return
        self.exchange.end("the client was closed.")
        self._shut_down()
        with self._sending:
            self._socket.close()
        if self._link.child:
            self._link.child.reap()

    def _shut_down(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _serve(self, errand: Errand) -> None:
        try:
            handler, question = errand.task
            line = errand.answer(handler(question))
        except Exception as error:
            line = errand.refuse(error)
        self.send(line)


class Call(Generic[R]):
    """A call in flight."""

    def __init__(self, connection: Connection, number: int, future: Future[R]) -> None:
        self._connection, self._number, self._future = connection, number, future

    def done(self) -> bool:
        return self._future.done()

    def result(self, timeout: float | None = None) -> R:
        """Waits. After `timeout` seconds it raises futures' TimeoutError, and the run goes on."""
        if not self.done():
            self._connection.exchange.check_process()
        return self._future.result(timeout)

    def cancel(self) -> None:
        """Ends the run if it still goes on. Its result then has the outcome "cancelled"."""
        if not self.done():
            self._connection.send(protocol.cancel(self._number))


class Stream:
    """A run's output and requests, as they come. While nobody iterates, the command waits.

    It has a connection of its own, so that it holds up no other call. Closing it ends the run.
    """

    def __init__(self, connection: Connection, request: Request[Result]) -> None:
        self._connection = connection
        self._events: deque[Event] = deque()
        try:
            self._call = connection.begin(request.adding(stream=True))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Event:
        while not self._events:
            if self._call.done():
                self.close()
                self._call.result()
                raise StopIteration
            self._events += self._connection.receive()
        return self._events.popleft()

    def result(self) -> Result:
        """Waits for the end, and drops the output that was not read."""
        for _ in self:
            pass
        return self._call.result()

    def cancel(self) -> None:
        self._call.cancel()

    def close(self) -> None:
        self._connection.close()


class Caller(Protocol):
    def _begin(self, request: Request[R]) -> Call[R]: ...


def call(caller: Caller, request: Request[R]) -> R:
    begun = caller._begin(request)
    try:
        return begun.result()
    finally:
        begun.cancel()  # after a KeyboardInterrupt


def waiting(build: Callable[P, Request[R]]) -> Callable[Concatenate[Caller, P], R]:
    perform: Callable[[Caller, Request[R]], R] = call
    return method(build, perform)


def start(caller: Caller, request: Request[Result]) -> Call[Result]:
    return caller._begin(request)


class Job:
    """A command in a session. read() goes on from `offset`, so give each reader a Job."""

    def __init__(self, session: "Session", id: str, offset: int = 0) -> None:
        self.session, self.id, self.offset = session, id, offset

    def _begin(self, request: Request[R]) -> Call[R]:
        return self.session._begin(request.adding(job=self.id))

    write = waiting(protocol.write_job)
    resize = waiting(protocol.resize_job)
    kill = waiting(protocol.kill_job)

    def read(self, *, wait_ms: int = 0) -> JobOutput:
        """What it has printed since the last read. If nothing, waits while the command runs."""
        output = call(self, protocol.read_job(self.offset, wait_ms))
        self.offset = output.next
        return output

    def wait(self, *, timeout_ms: int | None = None) -> Result:
        """Leaves the output for read(). After a TimeoutError the job goes on."""
        return protocol.result_of(call(self, protocol.wait_for_job(timeout_ms)))


class Session:
    """A sandbox that is kept between commands. It outlives its client, but `with` stops it."""

    def __init__(self, client: "Client", name: str, info: SessionInfo | None = None) -> None:
        self._client, self.name = client, name
        self.info = info  # what start_session() was told

    def _begin(self, request: Request[R]) -> Call[R]:
        return self._client._begin(request.adding(session=self.name))

    def _stream(self, request: Request[Result]) -> Stream:
        return self._client._stream(request.adding(session=self.name))

    def _spawn(self, request: Request[str]) -> Job:
        return self.job(call(self, request))

    exec = waiting(protocol.execute)
    start = method(protocol.execute, start)
    stream = method(protocol.execute, _stream)
    spawn = method(protocol.spawn, _spawn)
    read_file = waiting(protocol.read_file)
    write_file = waiting(protocol.write_file)
    publish = waiting(protocol.publish)
    changes = waiting(protocol.changes)
    undo = waiting(protocol.undo)
    accept = waiting(protocol.accept)
    stop = waiting(protocol.stop)

    def job(self, id: str, *, offset: int = 0) -> Job:
        """Picks up a job by its id, or by that of a Result. Nothing is sent yet."""
        return Job(self, id, offset)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        with protocol.unless_ended():
            self.stop()


class Client:
    """A connection to Osabox, which any number of threads may share. Closing it ends its runs.

    `path` defaults to $OSABOX_SOCKET, and then to the helper's socket. `approve` allows a request
    by returning True. `capabilities` has a function for each name, which returns any JSON. Each
    is called in a thread of its own; one that raises, or is missing, refuses.
    """

    def __init__(
        self,
        path: Path | Command | None = None,
        *,
        approve: Approver | None = None,
        capabilities: Capabilities | None = None,
    ) -> None:
        self._server = locate(path)
        self._handlers = Handlers(approve, dict(capabilities or {}))
        self._connection = Connection(self._server.connect(), self._handlers)
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._lock = threading.Lock()
        threading.Thread(target=self._connection.receive_all, name="osabox", daemon=True).start()

    @classmethod
    def spawn(
        cls,
        command: str | Sequence[Path] = SERVE,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        timeout: float | None = START_TIMEOUT,
        approve: Approver | None = None,
        capabilities: Capabilities | None = None,
    ) -> "Client":
        """Starts `osabox serve --stdio`, or a command that leads to one, such as ssh.

        `command` is text for /bin/sh, or a list of words. `env` and `cwd` are as in subprocess.
        The server has `timeout` seconds to answer. Closing the client ends the command.
        """
        server = Command(command, env, cwd, timeout)
        return cls(server, approve=approve, capabilities=capabilities)

    def _begin(self, request: Request[R]) -> Call[R]:
        return self._connection.begin(request)

    def _stream(self, request: Request[Result]) -> Stream:
        """A stream has a connection of its own, so it works after fork() too."""
        exchange = self._connection.exchange
        if not exchange.inherited:
            exchange.check_open()
        made = Stream(Connection(self._server.connect(), self._handlers), request)
        if not exchange.inherited:
            with self._lock:
                self._streams.add(made)
        return made

    def _start_session(self, request: Request[SessionInfo]) -> Session:
        info = call(self, request)
        return Session(self, info.session, info)

    run = waiting(protocol.run)
    start = method(protocol.run, start)
    stream = method(protocol.run, _stream)
    fetch = waiting(protocol.fetch)
    explain = waiting(protocol.explain)
    changes = waiting(protocol.changes)
    undo = waiting(protocol.undo)
    accept = waiting(protocol.accept)
    start_session = method(protocol.start_session, _start_session)
    sessions = waiting(protocol.sessions)

    def session(self, name: str) -> Session:
        """Picks up a session that is running. Nothing is sent yet."""
        return Session(self, name)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        if self._connection.exchange.inherited:
            return
        with self._lock:
            for each in self._streams:
                each.close()
