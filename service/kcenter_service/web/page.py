"""Serves the live page and the API's, under a policy that keeps them to this service."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import HTMLResponse
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_PLOTLY = "plotly.min.js"
_LIBRARIES = _PLOTLY, "swagger-ui-bundle.js", "swagger-ui.css"
_FOLDERS = [(__package__, "static"), ("plotly", "package_data"), ("fastapi_offline", "static")]
_FILE_NAMES = {*_LIBRARIES, *(file.name for file in (files(__package__) / "static").iterdir())}
# They hold no data, so they are open without a token.
PAGE_PATHS = {"/", "/docs", *(f"/web/{name}" for name in _FILE_NAMES)}

# Plotly adds empty style elements, and fills them through the CSS object model.
_EMPTY = base64.b64encode(hashlib.sha256(b"").digest()).decode()


def _headers(more_images: str | None = None) -> dict[str, str]:
    images = "'self'" if more_images is None else f"'self' {more_images}"
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_EMPTY}'; "
            f"connect-src 'self'; img-src {images}; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }


class _PageFiles(StaticFiles):
    """Adds the security headers, and hides the rest of the libraries' folders."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        if path not in _FILE_NAMES:
            raise HTTPException(404)
        response = await super().get_response(path, scope)
        response.headers.update(_headers())
        return response


@cache
def _index_html() -> bytes:
    """Plotly adds an inline style for tile maps, which the policy forbids, unless its id exists."""
    plotly = (files("plotly") / "package_data" / _PLOTLY).read_bytes()
    ids = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', plotly)
    placeholders = b"".join(b'<template id="%s"></template>' % id for id in ids)
    html = (files(__package__) / "index.html").read_bytes()
    return html.replace(b"</head>", placeholders + b"</head>")


def install(app: FastAPI, map_origin: str | None) -> None:
    docs = (files(__package__) / "docs.html").read_bytes()
    app.add_route("/", lambda _: HTMLResponse(_index_html(), headers=_headers(map_origin)))
    # Swagger UI has its icons in its style sheet.
    app.add_route("/docs", lambda _: HTMLResponse(docs, headers=_headers("data:")))
    app.mount("/web", GZipMiddleware(_PageFiles(packages=[*_FOLDERS]), compresslevel=6))
