"""Runs an agent's commands in Osabox, through the socket of osabox-socket(7).

with osabox.Client() as box:  # or Client.spawn(), which starts a server of its own
    print(box.run("ls", agent="steward", trust="host", workdir="/tmp/work").text)
"""

from ._async import AsyncClient, AsyncJob, AsyncSession, AsyncStream
from ._sync import Call, Client, Job, Session, Stream
from ._types import (
    Applied,
    Approval,
    Changes,
    Code,
    Denial,
    Disconnected,
    Egress,
    Error,
    Explanation,
    Hint,
    Invocation,
    JobOutput,
    Output,
    Refusal,
    Response,
    Result,
    Review,
    SessionInfo,
    Source,
    Written,
)

__all__ = [
    "Applied",
    "Approval",
    "AsyncClient",
    "AsyncJob",
    "AsyncSession",
    "AsyncStream",
    "Call",
    "Changes",
    "Client",
    "Code",
    "Denial",
    "Disconnected",
    "Egress",
    "Error",
    "Explanation",
    "Hint",
    "Invocation",
    "Job",
    "JobOutput",
    "Output",
    "Refusal",
    "Response",
    "Result",
    "Review",
    "Session",
    "SessionInfo",
    "Source",
    "Stream",
    "Written",
]
