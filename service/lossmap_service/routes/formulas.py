"""The route that says which of a formula's names are parameters."""

from fastapi import APIRouter
from starlette.requests import Request

from lossmap.engine.formula.description import FormulaNames, FormulaRequest, describe
from lossmap.tables import as_table
from lossmap_service.bodies import read_body
from lossmap_service.exchange import Exchange
from lossmap_service.lanes import Steps
from lossmap_service.openapi import WORK_PROBLEMS, problems

router = APIRouter(prefix="/v1", tags=["Landscapes"], responses=problems(401, 403) | WORK_PROBLEMS)

_SMALL_BODY = 10_000
_BODY = {"required": True, "content": {"application/json": {"schema": FormulaRequest.model_json_schema()}}}


@router.post("/formulas", response_model_exclude_none=True, openapi_extra={"requestBody": _BODY})
async def describe_formula(http: Request) -> FormulaNames:
    """Check a formula, and say which of its names are parameters and which are columns."""
    exchange, body = Exchange.of(http), await read_body(http)

    def steps() -> Steps[FormulaNames]:
        if body.size > _SMALL_BODY:
            yield "medium"
        asked, service, table = FormulaRequest.parse(body.fields()), exchange.service, None
        if asked.dataset is not None:
            yield "medium"
            table = service.uploads.table(asked.dataset)
        elif asked.data is not None:
            table = as_table(asked.data, service.settings)
        return describe(asked, table, service.settings)

    return await exchange.run(steps())
