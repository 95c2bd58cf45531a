"""Routes for the page's files, under a policy that lets it load and reach only this service."""

import base64
import hashlib

from fastapi import APIRouter, Request, Response

from kcenter_service.web.files import FILES, content_of

router = APIRouter(include_in_schema=False)

# Plotly adds empty style elements, and fills them through the CSS object model.
_EMPTY = base64.b64encode(hashlib.sha256(b"").digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_EMPTY}'; "
        "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}


def _serve(path: str) -> None:
    @router.get(path)
    def page_file(request: Request) -> Response:
        content = content_of(path)
        body, headers = content.plain, _HEADERS | {"ETag": content.etag}
        if content.etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if "gzip" in request.headers.get("accept-encoding", ""):
            body, headers["Content-Encoding"] = content.gzipped, "gzip"
        return Response(body, headers=headers, media_type=content.media_type)


for _path in FILES:
    _serve(_path)
