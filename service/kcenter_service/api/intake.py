"""Reads request bodies within bounds."""

import contextlib
from collections.abc import AsyncIterator

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from kcenter_service.streams.errors import Backlog

MAX_BODY_BYTES = 32 << 20
MAX_PENDING_BYTES = 128 << 20


class Intake:
    """Counts the bytes of all requests in progress, so that a burst gets 429 and not our memory."""

    def __init__(self) -> None:
        self._pending_bytes = 0

    @contextlib.asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "send the body uncompressed")
        chunks, size = [], 0
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                self._pending_bytes += len(chunk)
                if size > MAX_BODY_BYTES:
                    raise HTTPException(413, f"a body may have {MAX_BODY_BYTES} bytes; split it")
                if self._pending_bytes > MAX_PENDING_BYTES:
                    raise Backlog("too many writes are waiting; nothing was written, so try again")
            yield b"".join(chunks)
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut short") from None
        finally:
            self._pending_bytes -= size
