"""One named stream: what each partition knows of it, and the model that they share.

Ids, clocks and settings are kept per partition, so the live points depend only on the log and not
on how partitions interleave. The ladder is a cache over those points, so one serves them all, and
the number of partitions has no bearing on the guarantee.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kcenter import DynamicKCenter
from kcenter.arrays import Codes, Floats, Mask
from kcenter.changes import Changes, Id, Op, Outcome
from kcenter.dynamic.store import Point
from kcenter_service.events.settings import Shape, StreamSettings
from kcenter_service.events.validate import Valid
from kcenter_service.streams.errors import Conflict


@dataclass
class Part:
    """A stream as one partition knows it."""

    settings: StreamSettings
    revision: int = 0
    has_points: bool = False  # now or ever; its shape is then fixed
    event_time: float = -math.inf

    def reconfigured(self, update: dict[str, Any]) -> StreamSettings:
        if not self.has_points:
            return self.settings.updated(update)
        for name in Shape._fields:
            current = getattr(self.settings, name)
            if update.get(name) not in (None, current):
                raise Conflict(
                    f"{name} is {current}, and cannot change once a stream has had points; "
                    "delete the stream first, or use another name"
                )
        return self.settings.updated({n: v for n, v in update.items() if n not in Shape._fields})


class Applied(NamedTuple):
    outcomes: Codes
    expired_on_arrival: Mask


class Stream:
    def __init__(self, name: str) -> None:
        self.name = name
        self.parts: dict[int, Part] = {}
        # More than one only if partitions disagree on the shape.
        self._models: dict[Shape, DynamicKCenter] = {}

    def __len__(self) -> int:
        return sum(map(len, self._models.values()))

    @property
    def summary(self) -> Part:
        """The latest settings, with the shape that points have given the stream."""
        latest = max(self.parts.values(), key=lambda part: (part.revision, part.has_points))
        if latest.has_points or not self._models:
            return latest
        shape = next(iter(self._models))
        return Part(latest.settings.updated(shape._asdict()), latest.revision, has_points=True)

    def _parts_with(self, shape: Shape) -> dict[int, Part]:
        return {
            partition: part
            for partition, part in sorted(self.parts.items())
            if part.has_points and part.settings.shape == shape
        }

    @property
    def in_conflict(self) -> bool:
        return len(self._models) > 1

    def model(self) -> DynamicKCenter | None:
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
        for model in self._models.values():
            if (model.k, model.epsilon) != (settings.k, settings.epsilon):
                model.reconfigure(settings.k, settings.epsilon)

    def drop(self, partition: int) -> None:
        part = self.parts.pop(partition, None)
        if part is None or not part.has_points or (shape := part.settings.shape) is None:
            return
        if others := self._parts_with(shape):
            model = self._models[shape]
            event_time = max(other.event_time for other in others.values())
            model.drop_source(partition, event_time if shape.clock == "event" else model.now)
        else:
            del self._models[shape]
        if self.parts:
            self._retune()

    def advance(self, wall: float, settled: dict[int, float]) -> None:
        """Hide what has expired. Forget it once no renewal in its partition can come in time."""
        for shape, model in self._models.items():
            parts = self._parts_with(shape)
            for partition, part in parts.items():
                time = part.event_time if shape.clock == "event" else min(wall, settled[partition])
                model.keep_expired(partition, after=time)
            now = wall if shape.clock == "wall" else max(p.event_time for p in parts.values())
            if now > -math.inf:
                model.advance(now)

    def apply(self, partition: int, valid: Valid, written_at: Floats, wall: float) -> Applied:
        part = self.parts.setdefault(partition, Part(valid.settings))
        part.settings = settings = valid.settings
        inserts = valid.ops == Op.INSERT.value
        now: float | Floats = wall
        if settings.clock == "event":
            now = written_at = np.maximum.accumulate(np.maximum(valid.timestamps, part.event_time))
            part.event_time = float(written_at[-1])
        expired = inserts & (valid.expires_at <= now)
        part.has_points |= bool(inserts.any())
        if not part.has_points or (shape := settings.shape) is None:
            return Applied(np.full(len(inserts), Outcome.UNMATCHED.value, np.uint8), expired)
        if shape not in self._models:
            latest = self.summary.settings
            self._models[shape] = DynamicKCenter(latest.k, latest.epsilon, shape.metric)
        changes = Changes(
            ops=valid.ops,
            ids=valid.ids,
            points=valid.points,
            expires_at=valid.expires_at,
            timestamps=valid.timestamps,
            written_at=written_at,
            source=partition,
            groups=valid.groups,
            payloads=valid.payloads,
        )
        return Applied(self._models[shape].apply(changes), expired)

    def point(self, id: Id) -> Point | None:
        """The latest, should producers have put the id on several partitions."""
        if (model := self.model()) is None:
            return None
        found = filter(None, (model.get(id, partition) for partition in sorted(self.parts)))
        return max(found, key=lambda point: point.timestamp, default=None)
