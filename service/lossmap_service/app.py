"""The FastAPI application."""

import mimetypes
from functools import cache

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

import lossmap
from lossmap_service import explorer
from lossmap_service.exchange import ExchangeMiddleware
from lossmap_service.openapi import DESCRIPTION, build_schema
from lossmap_service.problems import refuse_parameters, refuse_route
from lossmap_service.routes import jobs, landscapes, status, uploads
from lossmap_service.service import Service

_STATIC_TYPES = {
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
"""Windows' registry may call them plain text, and a browser then refuses them."""


def create_app(service: Service) -> FastAPI:
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = FastAPIOffline(
        title="lossmap",
        version=lossmap.__version__,
        description=DESCRIPTION,
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={RequestValidationError: refuse_parameters, HTTPException: refuse_route},
    )
    for routes in (landscapes, uploads, jobs, status):
        app.include_router(routes.router)
    explorer.mount(app)
    app.add_middleware(ExchangeMiddleware, service=service)
    app.openapi = cache(lambda: build_schema(app))  # type: ignore[method-assign]
    return app
