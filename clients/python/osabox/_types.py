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


R = TypeVar("R", bound=Record)


def decode(kind: type[R], raw: Fields) -> R:
    values: Fields = {}
    for field in dataclasses.fields(kind):
        value = raw.get(field.name)
        if field.type is bytes:
            encoded = raw.get(f"{field.name}_base64")
            value = base64.b64decode(encoded) if encoded else (value or "").encode()
        values[field.name] = value
    values["raw"] = raw
    return kind(**values)


@dataclass(frozen=True)
class Denial(Record):
    host: str
    reason: str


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
    """A request that waits for the gateway's leave."""

    method: str
    host: str
    port: int
    path: str
    url: str


@dataclass(frozen=True)
class Invocation(Question):
    """A call of a capability. The agent chose `arguments`: check them."""

    name: str
    arguments: Any
