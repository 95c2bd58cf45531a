"""One named stream: what each partition knows of it, and the model that they share.

Ids, clocks and settings are kept per partition, so the live points depend only on the log and not
on how partitions interleave. The ladder is a cache over those points, so one serves them all. A
compact model has a sketch per partition. Either way their number has no bearing on the guarantee.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kcenter import CompactKCenter, DynamicKCenter
from kcenter.arrays import Codes, Floats
from kcenter.changes import Changes, Id, Op, Outcome
from kcenter.dynamic.store import Point
from kcenter.model import StreamingKCenter
from kcenter_service.events.event_clock import EventClock
from kcenter_service.events.settings import Shape, StreamSettings
from kcenter_service.events.validate import Valid
from kcenter_service.streams.errors import Conflict
from kcenter_service.streams.feed import Feed


@dataclass
class Part:
    """A stream as one partition knows it."""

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


def _new_model(shape: Shape, settings: StreamSettings) -> StreamingKCenter:
    if shape.k is not None and shape.epsilon is not None:
        return CompactKCenter(shape.k, shape.epsilon, shape.metric)
    return DynamicKCenter(settings.k, settings.epsilon, shape.metric, outliers=settings.outliers)


class Stream:
    def __init__(self, name: str) -> None:
        self.name = name
        self.parts: dict[int, Part] = {}
        self.feed = Feed()
        # More than one only if partitions disagree on the shape.
        self._models: dict[Shape, StreamingKCenter] = {}

    @property
    def live_points(self) -> int | None:
        """A compact stream cannot know."""
        return None if self.summary.settings.mode == "compact" else sum(map(len, self._full()))

    def _full(self) -> list[DynamicKCenter]:
        return [model for model in self._models.values() if isinstance(model, DynamicKCenter)]

    @property
    def summary(self) -> Part:
        """The latest settings and clock, with the shape that points have given the stream."""
        latest = max(self.parts.values(), key=lambda part: (part.revision, part.has_points))
        settings = latest.settings
        if self._models and not latest.has_points:
            shape = next(iter(self._models))
            kept = {"outliers": 0} if shape.mode == "compact" else {}
            settings = settings.updated(kept | shape.settings)
        clock = EventClock(*map(max, zip(*(p.clock for p in self.parts.values()), strict=True)))
        return Part(
            settings, latest.revision, fixed=latest.fixed or bool(self._models), clock=clock
        )

    def _parts_with(self, shape: Shape) -> dict[int, Part]:
        return {
            partition: part
            for partition, part in sorted(self.parts.items())
            if part.has_points and part.settings.shape == shape
        }

    @property
    def in_conflict(self) -> bool:
        return len(self._models) > 1

    def model(self) -> StreamingKCenter | None:
        """None until the first point."""
        if self.in_conflict:
            views = "; ".join(f"{list(self._parts_with(s))} hold {s}" for s in self._models)
            raise Conflict(
                f"the partitions of {self.name} disagree: {views}. Delete the stream, then PUT "
                "its metric and dimension before publishing"
            )
        return next(iter(self._models.values()), None)

    def configure(self, partition: int, part: Part) -> None:
        self.parts[partition] = part
        self._retune()

    def _retune(self) -> None:
        settings = self.summary.settings
        wanted = settings.k, settings.epsilon, settings.outliers
        for model in self._full():
            if (model.k, model.epsilon, model.outliers) != wanted:
                model.reconfigure(*wanted)

    def drop(self, partition: int) -> None:
        part = self.parts.pop(partition, None)
        if part is None or not part.has_points or (shape := part.settings.shape) is None:
            return
        if others := self._parts_with(shape):
            model = self._models[shape]
            event_time = max(other.clock.now for other in others.values())
            model.drop_source(partition, event_time if shape.clock == "event" else model.now)
        else:
            del self._models[shape]
        if self.parts:
            self._retune()

    def advance(self, wall: float, settled: dict[int, float]) -> None:
        """Hide what has expired. Forget it once no renewal in its partition can come in time."""
        for shape, model in self._models.items():
            parts = self._parts_with(shape)
            if isinstance(model, DynamicKCenter):
                for number, part in parts.items():
                    time = part.clock.now if shape.clock == "event" else min(wall, settled[number])
                    model.keep_expired(number, after=time)
            now = wall if shape.clock == "wall" else max(p.clock.now for p in parts.values())
            if now > -math.inf:
                model.advance(now)

    def apply(self, partition: int, valid: Valid, written_at: Floats) -> Codes:
        """`written_at` gives the events' times on the wall clock."""
        part = self.parts.setdefault(partition, Part(valid.settings))
        part.settings, part.clock = valid.settings, valid.clock
        if (valid.ops == Op.INSERT.value).any():
            part.has_points = part.fixed = True
        if not part.has_points or (shape := part.settings.shape) is None:
            return np.full(len(valid.ops), Outcome.UNMATCHED.value, np.uint8)
        if shape not in self._models:
            self._models[shape] = _new_model(shape, self.summary.settings)
        changes = Changes(
            ops=valid.ops,
            ids=valid.ids,
            points=valid.points,
            expires_at=valid.expires_at,
            timestamps=valid.timestamps,
            written_at=written_at if valid.event_times is None else valid.event_times,
            source=partition,
            groups=valid.groups,
            payloads=valid.payloads,
        )
        return self._models[shape].apply(changes)

    def point(self, id: Id) -> Point | None:
        """The latest, should producers have put the id on several partitions."""
        if (model := self.full_model("look up or remove one")) is None:
            return None
        found = filter(None, (model.get(id, partition) for partition in sorted(self.parts)))
        return max(found, key=lambda point: point.timestamp, default=None)

    def full_model(self, purpose: str) -> DynamicKCenter | None:
        if self.summary.settings.mode == "compact":
            raise Conflict(f"{self.name} is compact: it keeps no live points, so cannot {purpose}")
        return self._full()[0] if self.model() is not None else None
