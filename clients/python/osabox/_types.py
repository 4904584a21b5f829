"""What comes from the server. Each record keeps all its fields, known here or not, in `raw`."""

import base64
import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Fields = dict[str, Any]


class Code(enum.IntEnum):
    """The codes of osabox-socket(7). A later server may send others."""

    NOT_JSON = -32700
    INVALID_REQUEST = -32600
    NO_SUCH_METHOD = -32601
    INVALID_PARAMETERS = -32602
    SERVER_FAILED = -32603
    NOT_ADMITTED = -32001
    TOO_LONG = -32002
    BROKEN_POLICY = -32003
    REFUSED = -32004
    TOO_MANY_CALLS = -32005
    FETCH_FAILED = -32006
    NO_SUCH_SESSION = -32007
    FILE_FAILED = -32008


class Error(Exception):
    """A call got no result. A command that fails, or meets a limit, is not an error."""

    def __init__(self, code: int | None, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code, self.message, self.data = code, message, data

    def __str__(self) -> str:
        return self.message


class Disconnected(Error):
    """There is no connection, or no longer. Its `code` is None. Make a new client."""


class Refusal(Exception):
    """Raise it in a handler to refuse with a reason that the command may read."""


@dataclass(frozen=True)
class Record:
    raw: Fields = dataclasses.field(repr=False, compare=False)


RecordType = TypeVar("RecordType", bound=Record)


def bytes_field(raw: Fields, name: str) -> bytes:
    encoded = raw.get(f"{name}_base64")
    return base64.b64decode(encoded) if encoded else (raw.get(name) or "").encode()


def decode(kind: type[RecordType], raw: Fields) -> RecordType:
    values: Fields = {}
    for field in dataclasses.fields(kind):
        name = field.name
        values[name] = bytes_field(raw, name) if field.type is bytes else raw.get(name)
    values["raw"] = raw
    return kind(**values)


@dataclass(frozen=True)
class Denial(Record):
    host: str
    reason: str


@dataclass(frozen=True)
class Source(Record):
    """A source of untrusted input that the session has met."""

    name: str
    time: str
    by: str


@dataclass(frozen=True)
class Hint(Record):
    """Why the sandbox denied something."""

    kind: str
    subject: str
    message: str
    policy: str | None  # the line that would allow it


@dataclass(frozen=True)
class Changes(Record):
    """Paths relative to the work directory."""

    added: list[str]
    modified: list[str]
    deleted: list[str]
    skipped: list[str]  # changed, and not restorable
    truncated: bool


@dataclass(frozen=True)
class Review(Changes):
    """What a run or a session changed, and what of that still waits to be accepted."""

    id: str | None  # None for a session
    workdir: str
    held: list[str]
    diff: bytes  # if it was asked for


@dataclass(frozen=True)
class Applied(Changes):
    """What an undo or an accept did."""

    id: str | None  # with which it can be undone; None if nothing was to be done
    workdir: str
    conflicts: list[str]  # changed since, and left alone


@dataclass(frozen=True)
class Written(Record):
    """A file that is in `held` has left the tree again, until it is accepted by this `id`."""

    id: str
    held: list[str]
    message: str | None


@dataclass(frozen=True)
class Result(Record):
    """How a run ended. The fields are those of --result in osabox(1)."""

    outcome: str
    exit_code: int
    signal: int | None
    level: str
    rung: int
    engine: str
    image: str | None
    wall_ms: int
    cpu_ms: int
    peak_memory: int
    policy: str
    limits_hit: list[str]
    enforced_by: str
    egress: Fields
    message: str
    stdout: bytes
    stderr: bytes
    truncated: bool
    id: str = ""
    stdout_tail: bytes = b""  # with `keep_tail`, if stdout was cut
    stderr_tail: bytes = b""

    @property
    def ok(self) -> bool:
        return self.outcome == "exited" and self.exit_code == 0

    @property
    def text(self) -> str:
        """Standard output, with U+FFFD for what is not UTF-8."""
        return self.stdout.decode(errors="replace")

    @property
    def error_text(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def denied(self) -> list[Denial]:
        return [decode(Denial, denial) for denial in self.egress["denied"]]

    @property
    def changes(self) -> Changes | None:
        """None without a snapshot."""
        found = self.raw.get("changes")
        return decode(Changes, found) if found else None

    @property
    def held(self) -> list[str]:
        """The paths whose changes were taken back, and wait for a person to accept them."""
        return list(self.raw.get("held") or [])

    @property
    def warnings(self) -> list[str]:
        """For a person, such as that a toolchain on the server's PATH is not shown."""
        return list(self.raw.get("warnings") or [])

    @property
    def sources(self) -> list[Source]:
        """What has narrowed the session so far, the oldest first."""
        return [decode(Source, source) for source in self.raw.get("sources") or []]

    @property
    def hints(self) -> list[Hint]:
        return [decode(Hint, hint) for hint in self.raw.get("hints") or []]


@dataclass(frozen=True)
class Response(Record):
    """What a fetch got. A denial has status 403 or 429, and the reason as its body."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    url: str

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


@dataclass(frozen=True)
class Explanation(Record):
    level: str
    rung: int
    engine: str
    image: str | None
    grants: list[str]
    allow: list[str]
    limits: Fields


@dataclass(frozen=True)
class SessionInfo(Explanation):
    session: str
    id: str
    started: str
    idle_ms: int | None
    jobs: int  # how many are running
    published: list[Mapping[str, int]]  # each has "port" and "host_port"
    no_cgroup: str | None


@dataclass(frozen=True)
class JobOutput(Record):
    """A piece of a job's stdout and stderr. It may end within a line, or within a character."""

    data: bytes
    next: int  # the offset just past `data`
    dropped: int  # how many bytes before `data` the session no longer has
    open: bool  # whether more may come, from the command or from a child that outlives it

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def result(self) -> Result | None:
        """None while the command runs. It has no output of its own."""
        ended = self.raw.get("result")
        return decode(Result, {"truncated": False} | ended) if ended else None


@dataclass(frozen=True)
class Output(Record):
    """A piece of "stdout" or "stderr". It may end within a line, or within a character."""

    stream: str
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True)
class Egress(Record):
    """A request that the command made. What a denied one never came to have is None."""

    verdict: str
    host: str | None
    method: str | None
    path: str | None
    status: int | None
    bytes: int | None
    reason: str | None


@dataclass(frozen=True)
class Question(Record):
    agent: str
    trust: str
    session: str | None
    grant: str


@dataclass(frozen=True)
class Approval(Question):
    """A request that waits for the gateway's leave.

    `body` is the start of its body, escaped for a terminal. `body_length` is None for a body that
    is sent in chunks. All three are None from a server that sends no preview. `reason` is set if
    a source is why it asks.
    """

    method: str
    host: str
    port: int
    path: str
    url: str
    body: str | None = None
    body_length: int | None = None
    body_truncated: bool | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Invocation(Question):
    """A call of a capability. The agent chose `arguments`: check them."""

    name: str
    arguments: Any
