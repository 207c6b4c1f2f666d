"""From a body to a checked request and its data. These are steps that run in the lanes."""

from typing import TypeVar

from lossmap import InputError
from lossmap.engine.computation import Computation
from lossmap.schema.reading import AUTOMATIC
from lossmap.schema.request import DataSource, Request
from lossmap.tables import Table, as_table
from lossmap.tables.table import NO_DATA
from lossmap_service.bodies import Body
from lossmap_service.exchange import Exchange
from lossmap_service.lanes import Steps
from lossmap_service.store.shelf import Arrival

Source = TypeVar("Source", bound=DataSource)

# Up to these, reading and checking the data takes a few milliseconds.
_SMALL_BODY = 128 << 10
_SMALL_TABLE = 500_000


def read_request(exchange: Exchange, body: Body, kind: type[Source]) -> Steps[tuple[Source, Table]]:
    """An attached file becomes the request's `dataset`, by the id that an upload of it would have."""
    if body.size > _SMALL_BODY:
        yield "medium"
    exchange.lap("queue")
    request, uploads = kind.parse(body.fields()), exchange.service.uploads
    sources = {"'data'": request.data, "'dataset'": request.dataset, "a file": body.file}
    given = [name for name, source in sources.items() if source is not None]
    if len(given) > 1:
        raise InputError(f"data: the request has both {given[0]} and {given[1]}. Give one of them.")
    if request.read and body.file is None:
        request.read.allow("'data' or 'dataset', only to a file as it is sent or uploaded")
    if body.file is not None:
        arrival = Arrival(body.file, request.read or AUTOMATIC)
        request = request.model_copy(update={"dataset": arrival.id, "read": None})
        if (table := uploads.recall(arrival.id)) is None:
            yield "medium"  # A small file may unpack to a large table.
            table = uploads.read_attached(arrival)
    elif request.dataset is not None:
        table = uploads.table(request.dataset)
    elif request.data is not None:
        table = as_table(request.data, exchange.service.settings)
    elif isinstance(request, Request) and request.objective is not None:
        table = NO_DATA
    else:
        remedy = "Give 'data', columns by name, or 'dataset', the id of an upload."
        raise InputError(f"data: there is none. {remedy}")
    exchange.lap("parse")
    if table.rows * len(table.names) > _SMALL_TABLE or request.checkpoint_ids():
        yield "medium"
        exchange.lap("queue")
    return request, table


def plan(exchange: Exchange, request: Request, table: Table) -> Computation:
    computation = Computation(request, exchange.service.uploads.sources(table))
    exchange.lap("plan")
    return computation
