"""The owner's side of a mirror: hands a home what has happened to its streams."""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec

from kcenter_service.checkpoints.image import Time, to_time
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.images import capture
from kcenter_service.streams.memory import Pressure
from kcenter_service.streams.ownership import Ownership
from kcenter_service.streams.pipeline import Pipeline

_AWAIT_S = 0.1


class Order(msgspec.Struct):
    homes: Homes
    tickets: dict[int, str | None]  # by partition; null asks for an image
    awaited: dict[int, int]  # offsets that are worth a short wait
    pressure: Pressure


class Update(msgspec.Struct):
    """Either an image to start from, or the entries since the last update."""

    ticket: str
    image: bytes | None
    entries: list[bytes]
    next_offset: int
    settled: Time
    end_offset: int


class Delivery(msgspec.Struct):
    updates: dict[int, Update]
    pressure: Pressure
    holds_back: bool


async def deliver(pipeline: Pipeline, ownership: Ownership, order: Order) -> Delivery:
    state, images = pipeline.state, dict[int, Callable[[], bytes]]()

    def collect(partition: int, ticket: str | None) -> Update:
        if (entries := state.journal.collect(partition, ticket)) is None:
            images[partition] = capture(state, partition, only=order.homes)
        return Update(
            ticket=state.journal.subscribe(partition, order.homes),
            image=None,
            entries=entries or [],
            next_offset=state.offsets[partition],
            settled=to_time(state.settled[partition]),
            end_offset=pipeline.log.end_offsets.get(partition, 0),
        )

    state.memory.hear(order.pressure)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_AWAIT_S):
            await pipeline.applied(order.awaited)
    ownership.check(order.tickets)
    updates = await pipeline.on_writer(lambda: {p: collect(p, t) for p, t in order.tickets.items()})
    for partition, finish in images.items():
        updates[partition].image = await asyncio.to_thread(finish)
    return Delivery(updates, state.memory.own_pressure, pipeline.holds_back)
