"""The change feed, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from kcenter_service.errors import Conflict, NotFound, NotReady
from kcenter_service.http.answers import describe
from kcenter_service.http.wiring import Parts, Service, StreamName, content
from kcenter_service.streams.feed import Change, Feed
from kcenter_service.streams.state import State

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])

_MEDIA_TYPE = "text/event-stream"
_POLL_S = 0.1
_KEEP_ALIVE_S = 15


def _message(event: str, id: str, data: object) -> bytes:
    # A payload comes back as it was sent, and a line break in it would end the field.
    line = msgspec.json.format(msgspec.json.encode(data), indent=-1)
    return b"event: %s\nid: %s\ndata: %s\n\n" % (event.encode(), id.encode(), line)


class _Reader:
    """One client's place in a feed. `read` runs on the writer thread."""

    feed: Feed

    def __init__(self, service: Parts, name: str, last_id: str) -> None:
        self._replica, self._name = service.replica_of(name), name
        self._epoch, _, sequence = last_id.partition(":")
        self._sequence = int(sequence) if sequence.isdecimal() and len(sequence) < 20 else -1

    @property
    def behind(self) -> bool:
        stream = self._replica.pipeline.state.streams.get(self._name)
        return stream is None or stream.feed is not self.feed or self.feed.sequence > self._sequence

    def read(self, state: State) -> bytes:
        """The changes that the client has not seen or, if they are not known, a whole answer."""
        answer, stream = state.answer(self._name), state.streams[self._name]
        stream.full_model("keep its centres steady")
        feed, first = stream.feed, self._sequence + 1
        changes = feed.after(self._sequence) if feed.epoch == self._epoch else None
        self.feed, self._epoch, self._sequence = feed, feed.epoch, feed.sequence
        if changes is None:
            snapshot = describe(answer, self._replica.catching_up)
            return _message("snapshot", f"{feed.epoch}:{feed.sequence}", snapshot)
        numbered = enumerate(changes, first)
        return b"".join(_message("change", f"{feed.epoch}:{n}", change) for n, change in numbered)


@router.get("/changes", response_class=Response, responses={200: content(Change, _MEDIA_TYPE)})
async def follow_changes(
    name: StreamName,
    service: Service,
    after: Annotated[str, Query(description="The id of the last event received.")] = "",
    last_event_id: Annotated[str, Header()] = "",
) -> Response:
    """A `snapshot` of the answer, then a `change` for each slot that changes, with the reason.

    A client that resumes gets the changes it missed, or a new snapshot if those are not known.
    """
    reader = _Reader(service, name, last_event_id or after)
    first = await service.ask(name, reader.read)

    async def messages() -> AsyncIterator[bytes]:
        yield first or b":\n\n"
        sent_at = time.monotonic()
        while not service.stopping():
            await asyncio.sleep(_POLL_S)
            if reader.behind or time.monotonic() - sent_at > _KEEP_ALIVE_S:
                try:
                    yield await service.ask(name, reader.read) or b":\n\n"
                except (NotFound, Conflict) as error:
                    yield _message("end", "", {"detail": str(error)})
                    return
                except NotReady:
                    return  # the client resumes, perhaps with another replica
                sent_at = time.monotonic()

    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(messages(), media_type=_MEDIA_TYPE, headers=headers)
