"""What a replica does about once a second, whether or not anyone asks."""

import asyncio
import contextlib
import time
from functools import partial

from kcenter_service.cluster.replica import Replica
from kcenter_service.errors import Conflict, NotReady
from kcenter_service.log.base import LogUnavailable, Outgoing
from kcenter_service.streams.feed import Feed
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.state import State

INTERVAL_S = 0.9
_CHUNK = 50  # streams between two batches


def refresh(state: State, names: list[str], homes: Homes | None, whole: bool) -> None:
    """Expire points everywhere, and answer for the streams that are at home."""
    for name in filter(state.streams.__contains__, names):
        if state.memory.own_pressure:
            state.stream(name).shrink()
        stream = state.stream(name)
        if homes is not None and name not in homes:
            if stream.feed.sequence:
                stream.feed = Feed()
            state.metrics.forget_answers(name)
        elif whole:
            with contextlib.suppress(Conflict):
                state.answer(name)


def _export(replica: Replica) -> None:
    pipeline, state = replica.pipeline, replica.pipeline.state
    topic, metrics = pipeline.log.topic, state.metrics
    for partition in replica.ownership.owned or ():
        metrics.consumer_lag.labels(topic, partition).set(pipeline.lag_of(partition))
        if (offset := state.offsets.get(partition)) is not None:
            metrics.applied_offset.labels(topic, partition).set(offset)
    metrics.partitions.labels(topic).set(len(pipeline.log.partitions))
    metrics.log_reachable.labels(topic).set(pipeline.log.reachable)
    metrics.memory_used.set(state.memory.used)
    metrics.memory_budget.set(state.memory.budget)


def _is_whole(replica: Replica) -> bool:
    try:
        replica.check()
    except NotReady:
        return False
    return replica.mirror.is_current


async def keep_fresh(replica: Replica) -> None:
    pipeline, ownership = replica.pipeline, replica.ownership
    while True:
        started = time.monotonic()
        _export(replica)
        names = await pipeline.on_writer(lambda: list(pipeline.state.streams))
        for start in range(0, len(names), _CHUNK):
            homes = None if ownership.owned is None else ownership.homes
            chunk, whole = names[start : start + _CHUNK], _is_whole(replica)
            await pipeline.on_writer(partial(refresh, pipeline.state, chunk, homes, whole))
        await asyncio.sleep(max(0.1, started + INTERVAL_S - time.monotonic()))


async def keep_time_moving(replica: Replica) -> None:
    """When memory is short, write empty records.

    An expired point is kept until the log's own time has passed it too, and a log to which no
    more points may be written would otherwise stand still.
    """
    pipeline = replica.pipeline
    while True:
        await asyncio.sleep(INTERVAL_S)
        moving = [p for p in replica.ownership.owned or () if not pipeline.is_held_back(p)]
        if pipeline.state.memory.pressure and moving:
            with contextlib.suppress(LogUnavailable):
                await pipeline.log.append([Outgoing(partition, b"[]") for partition in moving])
