"""The routes of data sets and checkpoints."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response

from lossmap import tables
from lossmap.client.resources import Checkpoint, Dataset
from lossmap.schema.base import ReplyPart
from lossmap.tables.column import NUMERIC, Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import LimitError
from lossmap_service.bodies import read_upload
from lossmap_service.exchange import Exchange
from lossmap_service.lanes import Steps, lane_for
from lossmap_service.openapi import UPLOAD_BODY, problems
from lossmap_service.replies import json_reply
from lossmap_service.routes import Page
from lossmap_service.store.shelf import Arrival, Shelf, Summary
from lossmap_service.store.uploads import Uploads

router = APIRouter(prefix="/v1", tags=["Uploads"], responses=problems(401, 403, 422))

_BYTES_A_SECOND = 50e6
_MOST_VALUES = 2_000_000


class RowsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    columns: list[str] = Field([], description="Once for each column; all of them by default.")
    limit: int = Field(2000, ge=1, le=_MOST_VALUES)


class Rows(ReplyPart):
    data: dict[str, list[float | str | list[float | None] | None]]
    """Columns by name. A value that is missing, or neither a number nor a label, is null."""


def _uploads(http: Request) -> Uploads:
    return Exchange.of(http).service.uploads


async def _receive(http: Request, shelf: Shelf[Summary]) -> Summary:
    exchange, file = Exchange.of(http), await read_upload(http)

    def steps() -> Steps[Summary]:
        size = file.size or 0
        yield lane_for(0.1 + size / _BYTES_A_SECOND)
        exchange.lap("queue")
        exchange.memory.add(2 * size, "file", "Send a smaller file.")
        summary = shelf.add(Arrival(file))
        exchange.lap("parse")
        return summary

    return await exchange.run(steps())


@router.post("/datasets", responses=problems(413, 429, 503), openapi_extra=UPLOAD_BODY)
async def upload_dataset(http: Request) -> Dataset:
    """Store a CSV, TSV, text, xlsx, Parquet, npz or JSON file. The same bytes are stored once."""
    return await _receive(http, _uploads(http).datasets)


@router.get("/datasets")
def list_datasets(http: Request, page: Annotated[Page, Query()]) -> list[Dataset]:
    return _uploads(http).datasets.newest(page.limit, page.offset)


@router.get("/datasets/{id}", responses=problems(404))
def get_dataset(http: Request, id: str) -> Dataset:
    return _uploads(http).datasets.get(id)


@router.get("/datasets/{id}/rows", response_model=Rows, responses=problems(404, 413))
def get_rows(http: Request, id: str, query: Annotated[RowsQuery, Query()]) -> Response:
    """At most `limit` rows, evenly spaced from the first to the last, for drawing."""
    table = _uploads(http).table(id)
    names = [tables.require_column(table, name, "columns") for name in query.columns] or table.names
    columns = {name: table.column(name) for name in names}
    count = min(query.limit, table.rows)
    if (values := count * sum(column.values[0].size for column in columns.values())) > _MOST_VALUES:
        raise LimitError(
            f"limit: that is {values:,} values, and this route gives at most {_MOST_VALUES:,}. Ask for fewer "
            "rows or columns."
        )
    rows = np.linspace(0, table.rows - 1, count).round().astype(np.intp)
    return json_reply({"data": {name: _values(column, rows) for name, column in columns.items()}})


def _values(column: Column, rows: Array) -> Any:
    values = np.asarray(column.values[rows])
    if column.kind in NUMERIC:
        return np.ascontiguousarray(values, np.float64)
    return [column.labels[code] if column.labels and code >= 0 else None for code in values.tolist()]


@router.delete("/datasets/{id}", status_code=204, responses=problems(404, 409))
def delete_dataset(http: Request, id: str) -> None:
    _uploads(http).delete_dataset(id)


@router.post("/checkpoints", responses=problems(413, 429, 503), openapi_extra=UPLOAD_BODY)
async def upload_checkpoint(http: Request) -> Checkpoint:
    """Store a network's weights. The same bytes are stored once."""
    return await _receive(http, _uploads(http).checkpoints)


@router.get("/checkpoints")
def list_checkpoints(http: Request, page: Annotated[Page, Query()]) -> list[Checkpoint]:
    return _uploads(http).checkpoints.newest(page.limit, page.offset)


@router.get("/checkpoints/{id}", responses=problems(404))
def get_checkpoint(http: Request, id: str) -> Checkpoint:
    return _uploads(http).checkpoints.get(id)


@router.delete("/checkpoints/{id}", status_code=204, responses=problems(404, 409))
def delete_checkpoint(http: Request, id: str) -> None:
    _uploads(http).checkpoints.delete(id)
