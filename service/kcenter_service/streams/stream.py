"""One named stream: what each partition knows of it, and the model that they share.

Ids, clocks and settings are kept per partition, so the live points depend only on the log and not
on how partitions interleave. The ladder is a cache over those points, so one serves them all. A
compact model has a sketch per partition. Either way their number has no bearing on the guarantee.
"""

import math
from collections.abc import Callable

from kcenter import CompactKCenter, DynamicKCenter, Solution
from kcenter.arrays import Codes
from kcenter.changes import Changes, Id
from kcenter.dynamic.store import Point
from kcenter.model import StreamingKCenter
from kcenter.saved import Saved
from kcenter_service.checkpoints.image import Seats
from kcenter_service.config.stream import Shape, StreamSettings
from kcenter_service.errors import Conflict
from kcenter_service.events.event_clock import EventClock
from kcenter_service.streams.feed import Feed
from kcenter_service.streams.part import Part

_PART_BYTES = 4_000  # its settings, metrics and measure of disorder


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
        self._tuned_to: dict[int, object] = {}
        self._unseated = False

    @property
    def nbytes(self) -> int:
        models = sum(model.stats().state_bytes for model in self._models.values())
        return models + _PART_BYTES * len(self.parts)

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
        if self._tuned_to.get(partition) != (
            tuning := (part.settings, part.revision, part.has_points)
        ):
            self._tuned_to[partition] = tuning
            self._retune()

    def _retune(self) -> None:
        settings = self.summary.settings
        wanted = settings.k, settings.epsilon, settings.outliers
        for model in self._full():
            if (model.k, model.epsilon, model.outliers) != wanted:
                model.reconfigure(*wanted)

    def drop(self, partition: int) -> None:
        part = self.parts.pop(partition, None)
        self._tuned_to.clear()
        if part is None or not part.has_points or (shape := part.settings.shape) is None:
            return
        self._unseated = True
        if others := self._parts_with(shape):
            model = self._models[shape]
            event_time = max(other.clock.now for other in others.values())
            model.drop_source(partition, event_time if shape.clock == "event" else model.now)
        else:
            self._models.pop(shape, None)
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

    def shrink(self) -> None:
        for model in self._full():
            model.shrink()

    def _model_of(self, partition: int) -> StreamingKCenter:
        if (shape := self.parts[partition].settings.shape) is None:
            raise ValueError(f"{self.name} has points, but no metric or dimension")
        if shape not in self._models:
            self._models[shape] = _new_model(shape, self.summary.settings)
        return self._models[shape]

    def apply(self, changes: Changes) -> Codes:
        return self._model_of(changes.source).apply(changes)

    def freeze(self, partition: int) -> Callable[[], Saved]:
        return self._model_of(partition).freeze(partition)

    def restore(self, partition: int, part: Part, saved: Saved | None, seats: Seats | None) -> None:
        self.configure(partition, part)
        if part.has_points:
            model, saved = self._model_of(partition), saved or {}
            if "coords" in saved and saved["coords"].shape[1:] != (part.settings.dimension,):
                raise ValueError(f"the saved points of {self.name} have another dimension")
            model.restore(partition, saved)
        if seats is not None:
            self.feed = Feed(seats)
        self._unseated = True

    def solution(self, model: StreamingKCenter) -> Solution:
        """The centres keep their slots, also when partitions have come or gone."""
        if self._unseated and isinstance(model, DynamicKCenter):
            model.seat(self.feed.seats.centers, self.parts)
        self._unseated = False
        return model.solution()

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
