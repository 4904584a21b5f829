"""osabox-socket(7), for both clients: bytes in and bytes out, with no waiting."""

import base64
import contextlib
import itertools
import json
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from ._types import (
    Applied,
    Approval,
    Code,
    Disconnected,
    Egress,
    Error,
    Explanation,
    Fields,
    Invocation,
    JobOutput,
    Output,
    Record,
    RecordType,
    Refusal,
    Response,
    Result,
    Review,
    SessionInfo,
    Written,
    bytes_field,
    decode,
)

LINE_MAX = 16 << 20
ANSWER_MAX = 60_000
READ_SIZE = 1 << 16
ENDLESS = 1 << 52  # as an offset or a time

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
T = TypeVar("T")
Path = str | os.PathLike[str]
Event = Output | Egress
Approver = Callable[[Approval], object]
Capabilities = Mapping[str, Callable[[Invocation], object]]

log = logging.getLogger("osabox")


def check(value: object) -> None:
    """The server cannot say which call a line belongs to that it cannot read, so send none."""
    if isinstance(value, int) and value.bit_length() > 63:
        raise ValueError("a whole number for Osabox must fit in 64 bits.")
    if isinstance(value, dict):
        if any("\0" in str(key) for key in value):
            raise ValueError("a key for Osabox cannot hold a NUL.")
        converted = not all(isinstance(key, str) for key in value)
        if converted and len(json.loads(json.dumps(dict.fromkeys(value)))) < len(value):
            raise ValueError("two keys for Osabox are the same in JSON, as 1 and '1' are.")
        check(list(value.values()))
    if isinstance(value, list | tuple):
        for item in value:
            check(item)


def serialize(value: object) -> bytes:
    check(value)
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def encode(**fields: object) -> bytes:
    line = serialize(dict(jsonrpc="2.0", **fields)) + b"\n"
    if len(line) > LINE_MAX:
        raise Error(Code.TOO_LONG, "the call is over 16 MiB. Put big input in the work directory.")
    return line


@dataclass(frozen=True)
class Request(Generic[R]):
    method: str
    decode: Callable[[Fields], R]
    parameters: Fields

    def adding(self, **parameters: object) -> "Request[R]":
        return Request(self.method, self.decode, self.parameters | parameters)


def method(
    build: Callable[P, Request[R]], perform: Callable[[S, Request[R]], T]
) -> Callable[Concatenate[S, P], T]:
    """Makes a method that has the parameters of `build`."""

    def made(self: S, /, *arguments: P.args, **options: P.kwargs) -> T:
        return perform(self, build(*arguments, **options))

    made.__doc__ = build.__doc__
    return made


def record(kind: type[RecordType]) -> Callable[[Fields], RecordType]:
    return lambda raw: decode(kind, raw)


def nothing(_: Fields) -> None:
    return None


def to_base64(data: str | bytes) -> str:
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def command_fields(command: str | Sequence[Path] | None) -> Fields:
    if command is None or isinstance(command, str):
        return {"command": command}
    return {"argv": [os.fspath(word) for word in command]}


def explain(
    command: str | Sequence[Path] | None = None,
    *,
    agent: str,
    trust: str,
    workdir: Path | None = None,
    session: str | None = None,
    archive: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_ms: int | None = None,
) -> Request[Explanation]:
    """Says what such a run would get, and runs nothing."""
    parameters = command_fields(command) | {
        "agent": agent,
        "trust": trust,
        "workdir": workdir and os.fspath(workdir),
        "session": session,
        "archive": archive and os.fspath(archive),
        "env": None if env is None else dict(env),
        "timeout_ms": timeout_ms,
    }
    return Request("explain", record(Explanation), parameters)


def run(
    command: str | Sequence[Path],
    *,
    agent: str,
    trust: str,
    workdir: Path,
    session: str | None = None,
    archive: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_ms: int | None = None,
    stdin: str | bytes = b"",
    max_output: int | None = None,
    chdir: Path | None = None,
    keep_tail: int | None = None,
    snapshot: bool = False,
    why: bool = False,
) -> Request[Result]:
    """Runs a command: text for /bin/sh, or a list of words. Paths are absolute."""
    place = explain(agent=agent, trust=trust, workdir=workdir, session=session, archive=archive)
    request = execute(
        command,
        chdir=chdir,
        env=env,
        timeout_ms=timeout_ms,
        stdin=stdin,
        max_output=max_output,
        keep_tail=keep_tail,
        why=why,
    )
    parameters = place.parameters | request.parameters | {"snapshot": snapshot or None}
    return Request("run", request.decode, parameters)


def fetch(url: str, *, agent: str, trust: str, session: str | None = None) -> Request[Response]:
    """Makes a GET request through the proxy, under the agent's grants."""
    parameters = {"url": url, "agent": agent, "trust": trust, "session": session}
    return Request("fetch", record(Response), parameters)


def subject_fields(
    run: str | None, session: str | None, workdir: Path | None, paths: Sequence[Path] | None
) -> Fields:
    if isinstance(paths, str):
        raise TypeError("`paths` is a list. Put the one path in brackets.")
    return {
        "run": run,
        "session": session,
        "workdir": workdir and os.fspath(workdir),
        "paths": None if paths is None else [os.fspath(path) for path in paths],
    }


def changes(
    run: str | None = None,
    *,
    session: str | None = None,
    workdir: Path | None = None,
    paths: Sequence[Path] | None = None,
    diff: bool = False,
    held: bool = False,
) -> Request[Review]:
    """What a run or a session changed. `diff` adds a patch: with `held`, of what waits."""
    parameters = subject_fields(run, session, workdir, paths) | {"diff": diff, "held": held}
    return Request("changes", record(Review), parameters)


def undo(
    run: str | None = None,
    *,
    session: str | None = None,
    workdir: Path | None = None,
    paths: Sequence[Path] | None = None,
    force: bool = False,
) -> Request[Applied]:
    """Takes back what a run or a session changed. Look at `conflicts` in the reply."""
    parameters = subject_fields(run, session, workdir, paths) | {"force": force}
    return Request("undo", record(Applied), parameters)


def accept(
    run: str | None = None,
    *,
    session: str | None = None,
    workdir: Path | None = None,
    paths: Sequence[Path] | None = None,
    force: bool = False,
) -> Request[Applied]:
    """Puts held files in place. They will run outside any sandbox, so only a person may decide."""
    parameters = subject_fields(run, session, workdir, paths) | {"force": force}
    return Request("accept", record(Applied), parameters)


def start_session(
    name: str,
    *,
    agent: str,
    trust: str,
    workdir: Path,
    archive: Path | None = None,
    env: Mapping[str, str] | None = None,
    idle_ms: int | None = None,
    snapshot: bool = False,
    why: bool = False,
) -> Request[SessionInfo]:
    """Starts a sandbox that is kept between commands, or joins it if it has the same plan."""
    place = explain(
        agent=agent, trust=trust, workdir=workdir, session=name, archive=archive, env=env
    )
    parameters = place.parameters | {
        "idle_ms": idle_ms,
        "snapshot": snapshot or None,
        "why": why or None,
    }
    return Request("session.start", record(SessionInfo), parameters)


def sessions() -> Request[list[SessionInfo]]:
    """The running sessions that this socket can reach."""
    return Request(
        "session.list", lambda raw: [decode(SessionInfo, each) for each in raw["sessions"]], {}
    )


# A session adds its name to each of the following, and a job its id.


def execute(
    command: str | Sequence[Path],
    *,
    chdir: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_ms: int | None = None,
    stdin: str | bytes = b"",
    max_output: int | None = None,
    keep_tail: int | None = None,
    why: bool = False,
) -> Request[Result]:
    """Runs a command in the session: text for /bin/sh, or a list of words."""
    parameters = command_fields(command) | {
        "chdir": chdir and os.fspath(chdir),
        "env": None if env is None else dict(env),
        "timeout_ms": timeout_ms,
        "stdin_base64": to_base64(stdin) or None,
        "max_output": max_output,
        "keep_tail": keep_tail,
        "why": why or None,
    }
    return Request("session.exec", record(Result), parameters)


def spawn(
    command: str | Sequence[Path],
    *,
    chdir: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_ms: int | None = None,
    tty: bool = False,
    why: bool = False,
) -> Request[str]:
    """Starts a job in the background, with a terminal if `tty`. By default it has no timeout."""
    request = execute(command, chdir=chdir, env=env, timeout_ms=timeout_ms, why=why)
    parameters = request.parameters | {"background": True, "tty": tty}
    return Request(request.method, itemgetter("job"), parameters)


def read_file(path: Path, *, offset: int = 0, length: int | None = None) -> Request[bytes]:
    """Reads up to 32 MiB, as a command would. A relative path begins at the work directory."""
    parameters = {"path": os.fspath(path), "offset": offset, "length": length}
    return Request("file.read", lambda raw: bytes_field(raw, "data"), parameters)


def write_file(path: Path, data: str | bytes, *, mode: int | None = None) -> Request[Written]:
    """Writes up to 11 MiB, as a command would, and makes the missing directories."""
    parameters = {"path": os.fspath(path), "data_base64": to_base64(data), "mode": mode}
    return Request("file.write", lambda raw: decode(Written, raw), parameters)


def publish(port: int, *, host_port: int = 0) -> Request[int]:
    """Gives the port of the host's 127.0.0.1 that now leads to `port`. By default, a free one."""
    parameters = {"port": port, "host_port": host_port}
    return Request("session.publish", itemgetter("host_port"), parameters)


def stop() -> Request[None]:
    """Ends the session and its jobs."""
    return Request("session.stop", nothing, {})


def read_job(after: int, wait_ms: int) -> Request[JobOutput]:
    return Request("job.read", record(JobOutput), {"after": after, "wait_ms": wait_ms})


def wait_for_job(timeout_ms: int | None) -> Request[JobOutput]:
    """No output lies past that offset, so only the job's end or the timeout ends this read."""
    return read_job(ENDLESS, ENDLESS if timeout_ms is None else timeout_ms)


def result_of(output: JobOutput) -> Result:
    if not (result := output.result):
        raise TimeoutError("the job is still running. Wait again, or kill it.")
    return result


def write_job(data: str | bytes = b"", *, close: bool = False) -> Request[None]:
    """Adds to the job's input. `close` then ends the input, or on a terminal types Ctrl-D."""
    return Request("job.write", nothing, {"data_base64": to_base64(data), "close": close})


def resize_job(rows: int, columns: int) -> Request[None]:
    """Sets the size of the job's terminal."""
    return Request("job.resize", nothing, {"rows": rows, "columns": columns})


def kill_job(signal: int | str | None = None) -> Request[None]:
    """Ends the job and all that it has started, or only sends `signal` to its process group."""
    return Request("job.kill", nothing, {"signal": signal})


@contextlib.contextmanager
def unless_ended() -> Iterator[None]:
    """Passes over the error of a session that is no longer there."""
    try:
        yield
    except Error as error:
        if error.code != Code.NO_SUCH_SESSION:
            raise


def cancel(number: int) -> bytes:
    return encode(method="cancel", params={"id": number})


class Future(Protocol):
    """What the futures of threads and of asyncio share."""

    def done(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...
    def set_exception(self, exception: BaseException, /) -> None: ...


@dataclass(frozen=True)
class Handlers:
    approve: Approver | None
    capabilities: Capabilities


@dataclass(frozen=True)
class Errand:
    """A request of the server's. Do its task and send answer(), or refuse() if either raises."""

    id: object
    method: str
    parameters: Fields
    handlers: Handlers

    @property
    def task(self) -> tuple[Callable[[Any], object], Record]:
        """The handler, and its argument."""
        if self.method == "approve" and self.handlers.approve:
            return self.handlers.approve, decode(Approval, self.parameters)
        name = self.parameters.get("name", "")
        if self.method == "call" and name in self.handlers.capabilities:
            return self.handlers.capabilities[name], decode(Invocation, self.parameters)
        raise Refusal(f"the gateway has no handler for {name or self.method}.")

    def answer(self, value: object) -> bytes:
        if self.method == "approve":
            if value is not True:
                raise Refusal("the gateway refused it.")
            value = {"allow": True}
        if len(serialize(value)) > ANSWER_MAX:
            raise Refusal(f"the gateway's answer is longer than {ANSWER_MAX} bytes.")
        return encode(id=self.id, result=value)

    def refuse(self, error: Exception) -> bytes:
        """Only a Refusal's text goes to the command: another exception's may hold a key."""
        if isinstance(error, Refusal):
            reason = str(error)[:1000].encode(errors="replace").decode()
        else:
            log.error("the handler for %s failed", self.method, exc_info=error)
            reason = "the gateway's handler failed."
        if self.method == "approve":
            return encode(id=self.id, result={"allow": False, "reason": reason})
        code = Code.REFUSED if self.method == "call" else Code.NO_SUCH_METHOD
        return encode(id=self.id, error={"code": code, "message": reason})


class Exchange:
    """The state of one connection. Any thread may begin a call; one at a time may receive."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._numbers = itertools.count(1)
        self._waiting: dict[int, tuple[Request[Any], Future]] = {}
        self._lock = threading.Lock()
        self._partial = bytearray()
        self._pid = os.getpid()
        self.ended: Error | None = None

    @property
    def inherited(self) -> bool:
        """Whether this process is a fork. The socket is the parent's, and a lock may be held."""
        return os.getpid() != self._pid

    def check_process(self) -> None:
        if self.inherited:
            raise Disconnected(
                None, "this client was made before fork(). Make one in this process."
            )

    def check_open(self) -> None:
        self.check_process()
        if self.ended:
            raise type(self.ended)(*self.ended.args)

    def begin(self, request: Request[Any], future: Future) -> tuple[int, bytes]:
        """Gives the call's id, and the line to send."""
        given = {name: value for name, value in request.parameters.items() if value is not None}
        self.check_process()
        with self._lock:
            self.check_open()
            number = next(self._numbers)
            line = encode(id=number, method=request.method, params=given)
            self._waiting[number] = request, future
        return number, line

    def receive(self, data: bytes) -> Iterator[Event | Errand]:
        """Settles the futures of the calls that `data` answers."""
        *lines, rest = data.split(b"\n")
        try:
            for line in lines:
                message = json.loads(self._partial + line)
                self._partial.clear()
                if found := self._take(message):
                    yield found
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            self.end(f"the server does not speak osabox-socket(7): {error!r}.")
        self._partial += rest

    def end(self, why: str | Error) -> None:
        """Fails every call, now and later, for the first reason given."""
        with self._lock:
            ended = self.ended or (Disconnected(None, why) if isinstance(why, str) else why)
            self.ended, waiting, self._waiting = ended, self._waiting, {}
        for _, future in waiting.values():
            if not future.done():
                future.set_exception(type(ended)(*ended.args))

    def _take(self, message: Fields) -> Event | Errand | None:
        method, parameters = message.get("method"), message.get("params", {})
        if method is None:
            self._settle(message)
        elif "id" in message:
            return Errand(message["id"], method, parameters, self._handlers)
        elif method == "output":
            return decode(Output, parameters)
        elif method == "egress":
            return decode(Egress, parameters)
        return None

    def _settle(self, message: Fields) -> None:
        fault = message.get("error")
        error = Error(fault["code"], fault["message"], fault.get("data")) if fault else None
        if error and message.get("id") is None:
            # Some call will never be answered, and there is no telling which.
            self.end(error)
        with self._lock:
            if message.get("id") not in self._waiting:
                return
            request, future = self._waiting[message["id"]]
            outcome = error or request.decode(message["result"])
            del self._waiting[message["id"]]
        if future.done():
            return
        if isinstance(outcome, Error):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
