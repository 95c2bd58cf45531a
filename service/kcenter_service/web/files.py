"""The page's files by URL path. They hold no data, so they are open without a token."""

import gzip
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_MEDIA_TYPES = {
    "css": "text/css",
    "html": "text/html",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_INDEX = files(__package__) / "index.html"
_PLOTLY = files("plotly") / "package_data" / "plotly.min.js"
_BUNDLED_STYLE_ID = re.compile(rb'getElementById\("([0-9a-f]{64})"\)')

FILES = {
    "/": _INDEX,
    "/web/plotly.min.js": _PLOTLY,
    **{f"/web/{file.name}": file for file in (files(__package__) / "static").iterdir()},
}


class Content(NamedTuple):
    plain: bytes
    gzipped: bytes
    media_type: str
    etag: str


def _with_style_placeholders(html: bytes) -> bytes:
    """Plotly adds an inline style for tile maps, which the policy forbids, unless its id exists."""
    ids = _BUNDLED_STYLE_ID.findall(_PLOTLY.read_bytes())
    placeholders = b"".join(b'<template id="%s"></template>' % id for id in ids)
    return html.replace(b"</head>", placeholders + b"</head>")


@cache
def content_of(path: str) -> Content:
    file = FILES[path]
    plain = file.read_bytes()
    if file is _INDEX:
        plain = _with_style_placeholders(plain)
    media_type = _MEDIA_TYPES.get(file.name.rpartition(".")[2], "application/octet-stream")
    etag = f'W/"{hashlib.sha256(plain).hexdigest()[:16]}"'
    return Content(plain, gzip.compress(plain, compresslevel=6), media_type, etag)
