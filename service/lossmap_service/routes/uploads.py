"""The routes of data sets and checkpoints."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile

from lossmap import LimitError, tables
from lossmap.charts.views import spread
from lossmap.client.resources import Checkpoint, Dataset, Upload
from lossmap.schema.base import ReplyPart
from lossmap.schema.reading import Reading
from lossmap.tables.column import NUMERIC, Column
from lossmap_kernels.arrays import Array
from lossmap_service.bodies import read_upload
from lossmap_service.exchange import Exchange
from lossmap_service.lanes import Steps, lane_for
from lossmap_service.openapi import UPLOAD_BODY, problems
from lossmap_service.replies import json_reply
from lossmap_service.routes import Page
from lossmap_service.store.shelf import Arrival, Shelf

router = APIRouter(prefix="/v1", tags=["Uploads"], responses=problems(401, 403, 422))

_BYTES_A_SECOND = 50e6
_MOST_VALUES = 2_000_000
_VALUE_BYTES = 48
"""A number, and its text in the reply."""


class RowsQuery(BaseModel, extra="forbid"):
    columns: list[str] = Field([], description="Once for each column; all of them by default.")
    limit: int = Field(2000, ge=1, le=_MOST_VALUES)


class Rows(ReplyPart):
    data: dict[str, list[float | str | list[float | None] | None]]
    """Columns by name. A value that is missing, or neither a number nor a label, is null."""


def _add_routes(kind: str, summary: type[Upload], what: str) -> None:
    """The four routes that each kind of upload has."""
    path, description = f"/{kind}s", f"Store {what}. The same bytes are stored once."
    storing: dict[str, Any] = {"responses": problems(413, 429, 503), "openapi_extra": UPLOAD_BODY}

    def shelf(http: Request) -> Shelf[Upload]:
        return getattr(Exchange.of(http).service.uploads, f"{kind}s")

    @router.post(path, name=f"upload_{kind}", description=description, response_model=summary, **storing)
    async def upload(http: Request) -> Upload:
        exchange = Exchange.of(http)
        return await exchange.run(_store(exchange, *await read_upload(http), shelf(http)))

    @router.get(path, name=f"list_{kind}s", response_model=list[summary])  # type: ignore[valid-type]
    def newest(http: Request, page: Annotated[Page, Query()]) -> list[Upload]:
        return shelf(http).newest(page.limit, page.offset)

    @router.get(path + "/{id}", name=f"get_{kind}", response_model=summary, responses=problems(404))
    def get(http: Request, id: str) -> Upload:
        return shelf(http).get(id)

    @router.delete(path + "/{id}", name=f"delete_{kind}", status_code=204, responses=problems(404, 409))
    def delete(http: Request, id: str) -> None:
        Exchange.of(http).service.uploads.delete(shelf(http), id)


def _store(exchange: Exchange, file: UploadFile, read: Reading, shelf: Shelf[Upload]) -> Steps[Upload]:
    size = file.size or 0
    yield lane_for(0.1 + size / _BYTES_A_SECOND)
    exchange.lap("queue")
    summary = shelf.add(Arrival(file, read))
    exchange.lap("parse")
    return summary


_add_routes("dataset", Dataset, "a CSV, TSV, text, xlsx, Parquet, npz or JSON file")
_add_routes("checkpoint", Checkpoint, "a network's weights")


@router.get("/datasets/{id}/rows", response_model=Rows, responses=problems(404, 413))
def get_rows(http: Request, id: str, query: Annotated[RowsQuery, Query()]) -> Response:
    """At most `limit` rows, evenly spaced from the first to the last, for drawing."""
    table = Exchange.of(http).service.uploads.table(id)
    names = [tables.require_column(table, name, "columns") for name in query.columns] or table.names
    columns = {name: table.column(name) for name in names}
    count = min(query.limit, table.rows)
    if (values := count * sum(column.values[0].size for column in columns.values())) > _MOST_VALUES:
        raise LimitError(
            f"limit: that is {values:,} values, and this route gives at most {_MOST_VALUES:,}. Ask for fewer "
            "rows or columns."
        )
    Exchange.of(http).memory.add(_VALUE_BYTES * values, "limit", "Ask for fewer rows or columns")
    rows = spread(table.rows, count)
    return json_reply({"data": {name: _values(column, rows) for name, column in columns.items()}})


def _values(column: Column, rows: Array) -> Any:
    values = np.asarray(column.values[rows])
    if column.kind in NUMERIC:
        return np.ascontiguousarray(values, np.float64)
    return [column.labels[code] if column.labels and code >= 0 else None for code in values.tolist()]
