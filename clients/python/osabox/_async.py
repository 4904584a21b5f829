"""The client for asyncio."""

import asyncio
import contextlib
import inspect
import queue
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, Protocol

from . import _protocol as protocol
from ._link import SERVE, START_TIMEOUT, Command, Link, locate
from ._protocol import (
    Approver,
    Capabilities,
    Errand,
    Event,
    Handlers,
    P,
    Path,
    R,
    Request,
    T,
    method,
)
from ._types import JobOutput, Refusal, Result, SessionInfo


class Connection:
    """A thread does all the sending.

    So neither a cancelled caller nor a blocked event loop leaves half a line, which the server
    would give up on.
    """

    def __init__(self, link: Link, handlers: Handlers) -> None:
        self.exchange = protocol.Exchange(handlers)
        self._link, self._socket = link, link.socket
        self._socket.setblocking(False)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._sender = threading.Thread(target=self._send_all, name="osabox", daemon=True)
        self._sender.start()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def begin(self, request: Request[R]) -> tuple[int, asyncio.Future[R]]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        number, line = self.exchange.begin(request, future)
        self.send(line)
        return number, future

    def send(self, line: bytes) -> None:
        self.exchange.check_process()
        if not self.exchange.ended:
            self._outbox.put(line)

    async def receive(self, events: deque[Event]) -> None:
        try:
            data = await asyncio.get_running_loop().sock_recv(self._socket, protocol.READ_SIZE)
        except OSError:
            data = b""
        if not data and not self.exchange.ended:
            self.exchange.end(await asyncio.to_thread(self._link.explain_end))
        for found in self.exchange.receive(data):
            if isinstance(found, Errand):
                self.spawn(self._serve(found))
            else:
                events.append(found)

    async def receive_all(self) -> None:
        try:
            while not self.exchange.ended:
                await self.receive(deque())
                await asyncio.sleep(0)  # sock_recv() does not yield while there is data
        finally:
            self._shut_down()

    async def close(self) -> None:
        if self.exchange.inherited:
            return
        self.exchange.end("the client was closed.")
        self._shut_down()
        tasks = self._tasks - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            self._sender.join()  # at once, since the socket is shut down
            self._socket.close()
        if self._link.child:
            await asyncio.to_thread(self._link.child.reap)

    def _shut_down(self) -> None:
        if self.exchange.inherited:
            return
        self._outbox.put(None)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _send_all(self) -> None:
        writable = select.poll()
        writable.register(self._socket, select.POLLOUT)
        try:
            while line := self._outbox.get():
                rest = memoryview(line)
                while rest:
                    writable.poll()
                    with contextlib.suppress(BlockingIOError):
                        rest = rest[self._socket.send(rest, socket.MSG_NOSIGNAL) :]
        except OSError:
            self._shut_down()  # the reader still gets the server's last words

    async def _serve(self, errand: Errand) -> None:
        try:
            handler, question = errand.task
            value = handler(question)
            line = errand.answer(await value if inspect.isawaitable(value) else value)
        except Exception as error:
            line = errand.refuse(error)
        except asyncio.CancelledError:  # perhaps only of something that the handler awaited
            self.send(errand.refuse(Refusal("the gateway's handler was cancelled.")))
            raise
        self.send(line)


class AsyncStream:
    """Like Stream, for `async with` and `async for`. Leaving the block ends the run."""

    def __init__(self, client: "AsyncClient", request: Request[Result]) -> None:
        self._client, self._request = client, request.adding(stream=True)
        self._events: deque[Event] = deque()
        self._reading: asyncio.Task[None] | None = None

    async def __aenter__(self) -> "AsyncStream":
        self._client._connected().exchange.check_open()
        self._connection = await self._client._connect()
        try:
            self._number, self._future = self._connection.begin(self._request)
        except BaseException:
            await self.__aexit__()
            raise
        # Nobody need ask how a run ended that they walked away from.
        self._future.add_done_callback(lambda future: future.exception())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._client._connections.discard(self._connection)
        await self._connection.close()

    def __aiter__(self) -> "AsyncStream":
        return self

    async def __anext__(self) -> Event:
        if not hasattr(self, "_future"):
            raise RuntimeError("a stream starts with `async with`.")
        self._connection.exchange.check_process()
        while not self._events:
            if self._future.done():
                self._future.result()
                raise StopAsyncIteration
            # The read outlives a cancelled caller, so that a timeout loses no output.
            if not self._reading or self._reading.done():
                self._reading = self._connection.spawn(self._connection.receive(self._events))
            await asyncio.wait([self._reading])
        return self._events.popleft()

    async def result(self) -> Result:
        """Waits for the end, and drops the output that was not read."""
        async for _ in self:
            pass
        return self._future.result()

    def cancel(self) -> None:
        """Ends the run if it still goes on. Its result then has the outcome "cancelled"."""
        self._connection.send(protocol.cancel(self._number))


class Caller(Protocol):
    async def _call(self, request: Request[R]) -> R: ...


def waiting(
    build: Callable[P, Request[R]],
) -> Callable[Concatenate[Caller, P], Coroutine[Any, Any, R]]:
    """Makes a coroutine method that has the parameters of `build`."""

    async def made(self: Caller, /, *arguments: P.args, **options: P.kwargs) -> R:
        return await self._call(build(*arguments, **options))

    made.__doc__ = build.__doc__
    return made


class AsyncJob:
    """Like Job. Cancelling a read() or a wait() loses no output, and the job goes on."""

    def __init__(self, session: "AsyncSession", id: str, offset: int = 0) -> None:
        self.session, self.id, self.offset = session, id, offset

    async def _call(self, request: Request[R]) -> R:
        return await self.session._call(request.adding(job=self.id))

    write = waiting(protocol.write_job)
    resize = waiting(protocol.resize_job)
    kill = waiting(protocol.kill_job)

    async def read(self, *, wait_ms: int = 0) -> JobOutput:
        output = await self._call(protocol.read_job(self.offset, wait_ms))
        self.offset = output.next
        return output

    async def wait(self, *, timeout_ms: int | None = None) -> Result:
        return protocol.result_of(await self._call(protocol.wait_for_job(timeout_ms)))


class AsyncSession:
    """Like Session: `async with await client.start_session(...)` stops it at the end."""

    def __init__(self, client: "AsyncClient", name: str, info: SessionInfo | None = None) -> None:
        self._client, self.name, self.info = client, name, info

    async def _call(self, request: Request[R]) -> R:
        return await self._client._call(request.adding(session=self.name))

    def _stream(self, request: Request[Result]) -> AsyncStream:
        return self._client._stream(request.adding(session=self.name))

    async def _spawn(self, request: Request[str]) -> AsyncJob:
        return self.job(await self._call(request))

    exec = waiting(protocol.execute)
    stream = method(protocol.execute, _stream)
    spawn = method(protocol.spawn, _spawn)
    read_file = waiting(protocol.read_file)
    write_file = waiting(protocol.write_file)
    publish = waiting(protocol.publish)
    changes = waiting(protocol.changes)
    undo = waiting(protocol.undo)
    accept = waiting(protocol.accept)
    stop = waiting(protocol.stop)

    def job(self, id: str, *, offset: int = 0) -> AsyncJob:
        return AsyncJob(self, id, offset)

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, *_: object) -> None:
        with protocol.unless_ended():
            await self.stop()


class AsyncClient:
    """Like Client, for `async with`. To cancel a run, cancel the task that awaits it.

    Handlers run in the event loop, so one that waits must be a coroutine function.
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
        self._shared: Connection | None = None
        self._connections: set[Connection] = set()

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
    ) -> "AsyncClient":
        """Like Client.spawn(), but the command starts at `async with` or connect()."""
        server = Command(command, env, cwd, timeout)
        return cls(server, approve=approve, capabilities=capabilities)

    async def _call(self, request: Request[R]) -> R:
        connection = self._connected()
        number, future = connection.begin(request)
        try:
            return await future
        except asyncio.CancelledError:
            connection.send(protocol.cancel(number))
            raise

    def _stream(self, request: Request[Result]) -> AsyncStream:
        return AsyncStream(self, request)

    async def _start_session(self, request: Request[SessionInfo]) -> AsyncSession:
        info = await self._call(request)
        return AsyncSession(self, info.session, info)

    run = waiting(protocol.run)
    stream = method(protocol.run, _stream)
    fetch = waiting(protocol.fetch)
    explain = waiting(protocol.explain)
    changes = waiting(protocol.changes)
    undo = waiting(protocol.undo)
    accept = waiting(protocol.accept)
    start_session = method(protocol.start_session, _start_session)
    sessions = waiting(protocol.sessions)

    def session(self, name: str) -> AsyncSession:
        return AsyncSession(self, name)

    async def __aenter__(self) -> "AsyncClient":
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """For those who cannot use `async with`, and so must also close()."""
        await self.close()
        self._shared = await self._connect()
        self._shared.spawn(self._shared.receive_all())

    async def close(self) -> None:
        connections, self._connections = self._connections, set()
        await asyncio.gather(*(connection.close() for connection in connections))

    async def _connect(self) -> Connection:
        # Only a blocking connect() waits for room in a unix socket's backlog.
        connection = Connection(await asyncio.to_thread(self._server.connect), self._handlers)
        self._connections.add(connection)
        return connection

    def _connected(self) -> Connection:
        if not self._shared:
            raise RuntimeError("an AsyncClient starts with `async with`, or with connect().")
        return self._shared
