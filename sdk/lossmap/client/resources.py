"""What a server holds and says of itself, as it is on the wire."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from lossmap.schema.base import ReplyPart
from lossmap.schema.reply import Estimate

JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]


class ProblemDocument(ReplyPart):
    """An error, as an RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The field, the cause and the remedy."""
    code: str
    """For programs, such as `bad_input`, `over_limit`, `too_slow`, `not_found` or `unavailable`."""


class ColumnSummary(ReplyPart):
    name: str
    type: str
    min: float | None
    max: float | None
    missing: int
    width: int | None = None
    """For a two-dimensional column, the values in each row."""


class Upload(ReplyPart):
    id: str
    """The SHA-256 of the uploaded file."""
    name: str
    """The file's name when it was first uploaded."""
    bytes: int
    """The room it takes on the server."""
    created: datetime


class Dataset(Upload):
    rows: int
    columns: list[ColumnSummary]


class TensorSummary(ReplyPart):
    shape: list[int]
    dtype: str


class Checkpoint(Upload):
    tensors: dict[str, TensorSummary]


class Job(ReplyPart):
    id: str
    status: JobStatus
    progress: Annotated[float, Field(ge=0, le=1)]
    seconds_left: float | None
    """Of computing, without any wait in the queue; null once the job has ended."""
    estimate: Estimate
    error: ProblemDocument | None
    """Why it failed."""
    created: datetime
    started: datetime | None
    finished: datetime | None


class Info(ReplyPart):
    version: str
    backend: str
    """What a request gets when it names none."""
    device: str
    reason: str
    """Why that back end."""
    cores: int
    cluster: bool
    """Whether long computations go to a Dask scheduler."""
    limits: dict[str, int | float]
    """Each is set by the variable `LOSSMAP_<NAME>`."""
