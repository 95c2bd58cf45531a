"""A stream as one partition knows it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kcenter.arrays import Floats
from kcenter.changes import Changes, Op
from kcenter_service.checkpoints.image import PartImage, from_time, to_time
from kcenter_service.config.stream import StreamSettings
from kcenter_service.errors import Conflict
from kcenter_service.events.columns import Labels
from kcenter_service.events.event_clock import EventClock
from kcenter_service.events.validate import Valid


def _listed(values: Labels | None) -> list[Any] | None:
    return values.tolist() if isinstance(values, np.ndarray) else values


@dataclass
class Part:
    settings: StreamSettings
    revision: int = 0
    fixed: bool = False  # the stream has had points somewhere, so its shape cannot change
    has_points: bool = False  # here, now or ever
    clock: EventClock = field(default_factory=EventClock)

    def reconfigured(self, update: dict[str, Any]) -> StreamSettings:
        if not self.fixed or (shape := self.settings.shape) is None:
            return self.settings.updated(update)
        for name, current in shape.settings.items():
            if update.get(name) not in (None, current):
                raise Conflict(
                    f"{name} is {current}, and cannot change once a {shape.mode} stream has had "
                    "points; delete the stream first, or use another name"
                )
        return self.settings.updated(update | shape.settings)

    def take(self, partition: int, valid: Valid, written_at: Floats) -> Changes | None:
        """None while there is no point to change. `written_at` is on the wall clock."""
        self.settings, self.clock = valid.settings, valid.clock
        if (valid.ops == Op.INSERT.value).any():
            self.has_points = self.fixed = True
        if not self.has_points:
            return None
        return Changes(
            ops=valid.ops,
            ids=valid.ids,
            points=valid.points,
            expires_at=valid.expires_at,
            timestamps=valid.timestamps,
            written_at=written_at if valid.event_times is None else valid.event_times,
            source=partition,
            groups=_listed(valid.groups),
            payloads=_listed(valid.payloads),
        )

    def image(self) -> PartImage:
        clock = to_time(self.clock.now), to_time(self.clock.latest_stamp)
        settings = self.settings.model_dump()
        return PartImage(settings, self.revision, self.fixed, self.has_points, clock)

    @classmethod
    def from_image(cls, image: PartImage) -> "Part":
        settings = StreamSettings.model_validate(image.settings)
        clock = EventClock(*map(from_time, image.clock))
        return cls(settings, image.revision, image.fixed, image.has_points, clock)
