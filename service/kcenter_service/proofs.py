"""Spends spare time on tighter lower bounds for the streams that someone is watching.

The solver works on a snapshot, on a thread of its own, so ingest and queries never wait for it. The
stream then keeps the proof true as points come and go, until the next one replaces it.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from kcenter import Certificate
from kcenter.partitioned import Interrupted, PartitionedKCenter, Snapshot
from kcenter_service.errors import NotFound, NotReady
from kcenter_service.streams.memory import Memory
from kcenter_service.streams.stream import Stream

_WATCHED_FOR_S = 60  # after a query
_LEAST_PAUSE_S = 0.25  # between any two proofs
_LEAST_INTERVAL_S = 2.0  # between two proofs for one stream
_FIRST_ALLOWANCE_S = 0.1
_LONGEST_ALLOWANCE_S = 1.6
_BUSY_SHARE = 0.3  # of a core; a process that takes more has no time to spare
_SPARE_WEIGHT = 0.5

Ask = Callable[[str, Callable[[Stream], Any]], Awaitable[Any]]
logger = logging.getLogger(__name__)


@dataclass
class _Watched:
    """What is remembered of a watched stream from one proof to the next."""

    asked_at: float
    proved_at: float = -math.inf
    allowance_s: float = _FIRST_ALLOWANCE_S
    wants_longer: bool = False  # the last proof ran out of time, and the next may have more
    proved_state: object = None  # a fingerprint of the stream, to skip one that has not changed
    stream_time: float | None = None  # of the last proof, on the stream's own clock
    live_until: float = math.inf  # when its first witness could expire
    spare_weight: float = 0.0


class Proofs:
    """Proves one watched stream at a time, in turn, within a share of one core."""

    def __init__(self, ask: Ask, memory: Memory, share: float) -> None:
        self._ask = ask
        self._memory = memory
        self._share = share
        self._watched: dict[str, _Watched] = {}

    def watch(self, name: str) -> None:
        """For a stream that exists, and is on this replica."""
        if self._share:
            now = time.monotonic()
            self._watched.setdefault(name, _Watched(now)).asked_at = now

    async def keep_proving(self) -> None:
        pause = _LEAST_PAUSE_S
        while True:
            cpu_before = time.process_time()
            await asyncio.sleep(pause)
            is_busy = time.process_time() - cpu_before > _BUSY_SHARE * pause
            started = time.monotonic()
            if (name := self._next_due()) is not None and not is_busy:
                await self._try_to_prove(name)
                pause = (time.monotonic() - started) * (1 / self._share - 1)
            else:
                pause = 0
            pause = max(pause, _LEAST_PAUSE_S)

    def _next_due(self) -> str | None:
        now = time.monotonic()
        self._watched = {
            name: each
            for name, each in self._watched.items()
            if now - each.asked_at < _WATCHED_FOR_S
        }
        name = min(self._watched, key=lambda name: self._watched[name].proved_at, default=None)
        return name if name and now - self._watched[name].proved_at > _LEAST_INTERVAL_S else None

    async def _try_to_prove(self, name: str) -> None:
        watched = self._watched[name]
        watched.proved_at = time.monotonic()
        try:
            snapshot, state = await self._ask(
                name, lambda stream: self._snapshot_of(stream, watched)
            )
            if snapshot is not None:
                certificate = await _prove(snapshot, watched)
                await self._ask(name, lambda stream: stream.keep_proof(snapshot, certificate))
                watched.proved_state = state
        except NotFound, NotReady, Interrupted:
            self._watched.pop(name, None)
        except Exception:  # the answers are still right without it
            logger.exception("a fault in a proof; please report it", extra={"stream": name})
            watched.proved_at += _WATCHED_FOR_S

    def _snapshot_of(self, stream: Stream, watched: _Watched) -> tuple[Snapshot | None, object]:
        """With the stream's fingerprint. None if there is nothing to gain, or no memory for it."""
        model = stream.model
        if not isinstance(model, PartitionedKCenter) or not self._memory.has_room(stream.nbytes, 0):
            return None, None
        state = stream.feed.epoch, stream.event_count, len(model), stream.times_configured
        is_proved = state == watched.proved_state and not watched.wants_longer
        return None if is_proved else model.snapshot(), state


async def _prove(snapshot: Snapshot, watched: _Watched) -> Certificate:
    has_ended_early = snapshot.solution.certificate is None and snapshot.now < watched.live_until
    if has_ended_early and watched.stream_time is not None:  # witnesses are deleted or moved
        watched.spare_weight = _SPARE_WEIGHT
    # The witnesses should outlive the next proof, if that comes as soon as this one has.
    since_last = 0.0 if watched.stream_time is None else snapshot.now - watched.stream_time
    watched.live_until = snapshot.now + 2 * max(0.0, since_last)
    watched.stream_time = snapshot.now
    started = time.monotonic()
    try:
        arguments = watched.allowance_s, watched.live_until, watched.spare_weight
        certificate = await asyncio.to_thread(snapshot.prove, *arguments)
    finally:
        snapshot.interrupt()  # in case the service is stopping
    ran_out = time.monotonic() - started >= watched.allowance_s
    watched.wants_longer = ran_out and watched.allowance_s < _LONGEST_ALLOWANCE_S
    if watched.wants_longer:
        watched.allowance_s *= 2
    return certificate
