"""The change feed, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from kcenter_service.errors import Conflict, NotFound, NotReady
from kcenter_service.http.coords import WithCoords, without_coords
from kcenter_service.http.wiring import StreamName, TheService, content
from kcenter_service.service import Service
from kcenter_service.streams.feed import Change, Feed, one_line
from kcenter_service.streams.stream import Stream

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])

_POLL_S = 0.1


class _Subscriber:
    """One client's place in a stream's feed."""

    def __init__(self, service: Service, name: str, last_id: str, with_coords: bool) -> None:
        self.unsent: list[ServerSentEvent] = []
        self._service = service
        self.name = name
        self._with_coords = with_coords
        self._feed: Feed | None = None
        self._epoch, _, sequence = last_id.partition(":")
        self._sequence = int(sequence) if sequence.isdecimal() and len(sequence) < 20 else -1

    @property
    def is_behind(self) -> bool:
        stream = self._service.glance(self.name)
        return (
            stream is None or stream.feed is not self._feed or stream.feed.sequence > self._sequence
        )

    async def read(self) -> None:
        self.unsent = await self._service.ask(self.name, self._events)

    def _events(self, stream: Stream) -> list[ServerSentEvent]:
        """The changes that the client has not seen or, if they are not known, a whole answer."""
        stream.full_model("keep its centres steady")
        answer = stream.answer()
        feed = stream.feed
        changes = feed.after(self._sequence) if feed.epoch == self._epoch else None
        self._feed = feed
        self._epoch = feed.epoch
        self._sequence = feed.sequence
        kind = "change"
        if changes is None:
            kind = "snapshot"
            changes = [one_line(self._service.for_client(self.name, answer))]
        if not self._with_coords:
            changes = list(map(without_coords, changes))
        return [
            ServerSentEvent(event=kind, id=f"{feed.epoch}:{number}", raw_data=data.decode())
            for number, data in enumerate(changes, feed.sequence + 1 - len(changes))
        ]


async def _subscribe(
    name: StreamName,
    service: TheService,
    after: Annotated[str, Query(description="The id of the last event received.")] = "",
    last_event_id: Annotated[str, Header()] = "",
    with_coords: WithCoords = True,
) -> _Subscriber:
    """The first read comes before the response begins, so that it can still be an error."""
    subscriber = _Subscriber(service, name, last_event_id or after, with_coords)
    await subscriber.read()
    return subscriber


@router.get(
    "/changes",
    response_class=EventSourceResponse,
    responses={200: content(Change, "text/event-stream")},
)
async def follow_changes(
    subscriber: Annotated[_Subscriber, Depends(_subscribe)], service: TheService
) -> AsyncIterator[ServerSentEvent]:
    """A `snapshot` of the answer, then a `change` for each slot that changes, with the reason.

    A client that resumes gets the changes it missed, or a new snapshot if those are not known.
    """
    while not service.stopping:
        while subscriber.unsent:
            yield subscriber.unsent.pop(0)
        await asyncio.sleep(_POLL_S)
        service.proofs.watch(subscriber.name)
        try:
            if subscriber.is_behind:
                await subscriber.read()
        except (NotFound, Conflict) as error:
            yield ServerSentEvent(event="end", id="", data={"detail": str(error)})
            return
        except NotReady:
            return  # the client resumes, perhaps with another replica
