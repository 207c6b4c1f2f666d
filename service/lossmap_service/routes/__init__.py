"""The REST API."""

from pydantic import BaseModel, ConfigDict, Field


class Page(BaseModel):
    """A part of a list, which runs from the newest to the oldest."""

    model_config = ConfigDict(extra="forbid")

    limit: int = Field(1000, ge=1, le=10_000)
    offset: int = Field(0, ge=0, lt=2**63)
