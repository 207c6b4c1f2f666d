"""The explorer: its page, its static files, and the route that lists a formula's parameters."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from pydantic import Field
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from lossmap.engine.formula.description import describe
from lossmap.schema.base import ReplyPart, RequestPart
from lossmap.tables.table import MAX_COLUMNS
from lossmap_kernels.symbolic.losses import LOSSES
from lossmap_service.bodies import read_body
from lossmap_service.exchange import Exchange
from lossmap_service.lanes import Steps
from lossmap_service.openapi import problems

_STATIC = Path(__file__).with_name("static")
# Plotly sets styles inline. Scripts come from this server alone, and nothing may be sent elsewhere.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class FormulaRequest(RequestPart):
    """A formula, and the names of the data's columns."""

    model: str
    """A formula, `"linear"` or `"logistic"`."""
    columns: list[str] = Field([], max_length=MAX_COLUMNS)
    features: list[str] | None = Field(None, max_length=MAX_COLUMNS)
    """The numeric columns with no other role, which `"linear"` reads; by default all but `y`."""


class FormulaNames(ReplyPart):
    parameters: list[str]
    """The names that are no column, in the order in which they first appear."""
    columns: list[str]
    """The columns that the formula reads, named exactly as in the data."""
    target: str | None = None
    """The column before `~` or `=`. Left out where the formula names none."""


router = APIRouter()


@router.post(
    "/v1/formulas",
    tags=["Landscapes"],
    response_model_exclude_none=True,
    responses=problems(401, 403, 413, 422, 429, 503),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": FormulaRequest.model_json_schema()}},
        }
    },
)
async def describe_formula(http: Request) -> FormulaNames:
    """Check a formula, and say which of its names are parameters and which are columns."""
    exchange, body = Exchange.of(http), await read_body(http)

    def steps() -> Steps[FormulaNames]:
        if body.size > 10_000:
            yield "medium"
        asked = FormulaRequest.parse(body.fields())
        features = asked.features
        if features is None:
            features = [name for name in asked.columns if name.lower() != "y"]
        found = describe(asked.model, asked.columns, features, exchange.service.settings)
        return FormulaNames(**found._asdict())

    return await exchange.run(steps())


@router.get("/", include_in_schema=False)
def explorer_page() -> Response:
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    losses = "".join(
        f'<option value="{kind.name}" data-smooth="{kind.smooth:d}" data-needs_sigma="{kind.needs_sigma:d}">'
        f"{kind.caption}</option>"
        for kind in LOSSES.values()
        if kind.rows is not None and kind.target != "none"
    )
    page = (_STATIC / "index.html").read_text("utf-8")
    return HTMLResponse(page.replace("<!-- losses -->", losses), headers=headers)


class _Revalidated(StaticFiles):
    """Files that a browser asks about on each visit, so that an upgrade never mixes old modules with new."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def mount(app: FastAPI) -> None:
    app.include_router(router)
    app.mount("/static/plotly", _Revalidated(packages=[("plotly", "package_data")]))
    app.mount("/static/charts", _Revalidated(packages=[("lossmap", "charts/web")]))
    app.mount("/static", _Revalidated(directory=_STATIC))
