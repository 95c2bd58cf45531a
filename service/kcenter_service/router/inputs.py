"""The topics that events come from, which are only read: the events topic and bound ones."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Sequence

from kcenter_service.config.bindings import Binding
from kcenter_service.config.server import Settings
from kcenter_service.events.records import InputEnds
from kcenter_service.formats.bindings import BoundDecoder, schemas_of
from kcenter_service.formats.decoder import Decoder
from kcenter_service.log.base import LogUnavailable
from kcenter_service.log.cluster import Cluster

# Where producers time their own records, this much disagreement between them changes nothing.
PRODUCER_SKEW_S = 60.0
_BROKER_SKEW_S = 1.0
_SURVEY_INTERVAL_S = 1.0
_SILENT_AFTER_S = 3 * _SURVEY_INTERVAL_S
_KEPT_SURVEYS = 300  # so a lag is measured up to about five minutes


def is_behind(offsets: dict[int, int], ends: dict[int, int]) -> bool:
    return any(offsets.get(partition, 0) < end for partition, end in ends.items())


class Input:
    """One input topic: how its records are decoded, and where its partitions are known to end."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        bindings: Sequence[Binding],
        wall: Callable[[], float],
    ) -> None:
        """With no bindings, it is the events topic."""
        self.bindings = bindings
        self.name = bindings[0].topic if bindings else settings.topic
        self.group = f"{settings.topic}.{self.name}" if bindings else settings.topic
        self.decoder = (
            BoundDecoder(bindings, schemas_of(settings, self.name)) if bindings else Decoder()
        )
        self.topic = cluster.topic(self.name)
        self.ends = InputEnds({}, 0.0)
        self.surveyed_at = 0.0
        self.cluster = cluster
        self._wall = wall
        # When each survey was answered, on the monotonic clock, and the ends that it found.
        self._surveys: deque[tuple[float, dict[int, int]]] = deque(maxlen=_KEPT_SURVEYS)
        self._skew_s = PRODUCER_SKEW_S

    async def open(self) -> None:
        await self.cluster.check_exists(self.name)
        config = await self.cluster.config(self.name)
        if config.get("message.timestamp.type") == "LogAppendTime":
            self._skew_s = _BROKER_SKEW_S
        await self.survey()

    async def survey(self) -> dict[int, int]:
        """Ask the broker, so that a router that is dead or stuck cannot hide a backlog."""
        asked_at = self._wall()
        self.ends = InputEnds(await self.topic.high_watermarks(), asked_at - self._skew_s)
        self.surveyed_at = asked_at
        self._surveys.append((time.monotonic(), self.ends.offsets))
        return self.ends.offsets

    def lag_s(self, offsets: dict[int, int]) -> float:
        """For how long a reader at these offsets has been behind, or cut off from the broker."""
        now = time.monotonic()
        surveys = self._surveys.copy()  # any thread may ask
        behind_since = now
        if surveys and now - surveys[-1][0] > _SILENT_AFTER_S:
            behind_since = surveys[-1][0]
        for surveyed_at, ends in reversed(surveys):
            if not is_behind(offsets, ends):
                break
            behind_since = surveyed_at
        return now - behind_since

    async def readable_ends(self) -> dict[int, int]:
        """Unlike a survey's, they stop before any open transaction."""
        return {number: (await self.topic.extent(number)).stop for number in await self.survey()}

    async def keep_surveying(self) -> None:
        while True:
            await asyncio.sleep(_SURVEY_INTERVAL_S)
            with contextlib.suppress(LogUnavailable):
                await self.survey()
