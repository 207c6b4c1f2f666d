"""The REST API."""

from pydantic import BaseModel, Field


class Page(BaseModel, extra="forbid"):
    """A part of a list, which runs from the newest to the oldest."""

    limit: int = Field(1000, ge=1, le=10_000)
    offset: int = Field(0, ge=0, lt=2**63)
