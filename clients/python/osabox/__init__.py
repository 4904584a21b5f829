"""Runs an agent's commands in Osabox, through the socket of osabox-socket(7).

with osabox.Client() as box:
    print(box.run("ls", agent="steward", trust="host", workdir="/tmp/work").text)
"""

from ._async import AsyncClient, AsyncStream
from ._sync import Call, Client, Stream
from ._types import (
    Approval,
    Code,
    Denial,
    Disconnected,
    Egress,
    Error,
    Explanation,
    Invocation,
    Output,
    Refusal,
    Response,
    Result,
)

__all__ = [
    "Approval",
    "AsyncClient",
    "AsyncStream",
    "Call",
    "Client",
    "Code",
    "Denial",
    "Disconnected",
    "Egress",
    "Error",
    "Explanation",
    "Invocation",
    "Output",
    "Refusal",
    "Response",
    "Result",
    "Stream",
]
