"""Runs an agent's commands in Osabox, through the socket of osabox-socket(7).

with osabox.Client() as box:
    print(box.run("ls", agent="steward", trust="host", workdir="/tmp/work").text)
"""

from ._async import AsyncClient, AsyncJob, AsyncSession, AsyncStream
from ._sync import Call, Client, Job, Session, Stream
from ._types import (
    Approval,
    Code,
    Denial,
    Disconnected,
    Egress,
    Error,
    Explanation,
    Invocation,
    JobOutput,
    Output,
    Refusal,
    Response,
    Result,
    SessionInfo,
)

__all__ = [
    "Approval",
    "AsyncClient",
    "AsyncJob",
    "AsyncSession",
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
    "Job",
    "JobOutput",
    "Output",
    "Refusal",
    "Response",
    "Result",
    "Session",
    "SessionInfo",
    "Stream",
]
