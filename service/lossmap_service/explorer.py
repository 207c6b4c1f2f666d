"""The explorer's page and its static files."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from lossmap.charts.tracks import OPTIMIZER_COLOURS
from lossmap_kernels.symbolic.losses import LOSSES, LossKind
from lossmap_service.routes import formulas, saved

_STATIC = Path(__file__).with_name("static")
# Plotly sets styles inline. Scripts come from this server alone, and nothing may be sent elsewhere.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

router = APIRouter()


@router.get("/", include_in_schema=False)
def explorer_page() -> Response:
    losses = (_loss_option(kind) for kind in LOSSES.values() if kind.rows is not None)
    chips = (
        f'<button type="button" value="{name}" style="--colour: {colour}">{name}</button>'
        for name, colour in OPTIMIZER_COLOURS.items()
    )
    page = (_STATIC / "index.html").read_text("utf-8")
    page = page.replace("<!-- losses -->", "".join(losses)).replace("<!-- optimizers -->", "".join(chips))
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"})


def _loss_option(kind: LossKind) -> str:
    """With what the page must know of the loss, to show the right fields."""
    traits = {"target": kind.target, "sigma": "needed" * kind.needs_sigma}
    if kind.option:
        traits |= {"option": kind.option.name, "usual": f"{kind.option.default:g}"}
    attributes = "".join(f' data-{trait}="{value}"' for trait, value in traits.items())
    return f'<option value="{kind.name}"{attributes}>{kind.caption}</option>'


class _Revalidated(StaticFiles):
    """Files that a browser asks about on each visit, so that an upgrade never mixes old modules with new."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def mount(app: FastAPI) -> None:
    for routes in (router, formulas.router, saved.router):
        app.include_router(routes)
    app.mount("/static/plotly", _Revalidated(packages=[("plotly", "package_data")]))
    app.mount("/static/charts", _Revalidated(packages=[("lossmap", "charts/web")]))
    app.mount("/static", _Revalidated(directory=_STATIC))
