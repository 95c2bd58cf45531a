"""One named stream: the library's model of its points, kept in step with events and time."""

import math
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from kcenter import Certificate, Solution
from kcenter.arrays import Codes, Coords, Floats
from kcenter.partitioned import (
    DIRECT,
    Changes,
    Op,
    Outcome,
    PartitionedKCenter,
    PartitionedModel,
    Snapshot,
)
from kcenter_service.config.stream import StreamSettings
from kcenter_service.errors import Conflict
from kcenter_service.events.places import PlaceChanges, StreamPlaces
from kcenter_service.events.schema import Faults
from kcenter_service.events.table import EventTable
from kcenter_service.events.times import EventClock
from kcenter_service.events.validate import Valid, validate
from kcenter_service.metrics import StreamMetrics
from kcenter_service.packing import Arrays
from kcenter_service.streams.answers import Answer
from kcenter_service.streams.clock import EventClocks, Present
from kcenter_service.streams.configuration import INFERABLE, Configuration
from kcenter_service.streams.feed import Feed, Publishable, SlotCenters
from kcenter_service.streams.outcomes import EXPIRED_ON_ARRIVAL, REJECTED
from kcenter_service.streams.snapshot import StreamSnapshot

_OWN_BYTES = 6_000  # settings, clocks and the like
_OBJECT_BYTES = 50  # beside the length of a payload, an id or a group
_RESTING_POINTS = 1_000  # with more, waking takes too long to be worth the memory
_REST_AFTER_S = 3
_SET_BACK_S = 0.5  # a smaller step back of the wall clock is waited out
_FEW_BYTES = 100_000  # too few to be worth asking for a newer watermark


class Stream:
    """Applies a stream's events and answers for it. For one thread at a time."""

    def __init__(self, name: str, settings: StreamSettings, generation: str | None = None) -> None:
        self.name = name
        self.configuration = Configuration(settings, places={})
        self.generation = generation  # of the bindings that feed it, if it is bound to a topic
        self.feed = Feed()
        self.publishable: Publishable | None = None  # its latest answer, if it publishes
        self.metrics: StreamMetrics | None = None
        self.event_count = 0  # the valid ones so far
        self.times_configured = 0  # how often its settings or places have been given
        self.has_had_points = False
        self._model: PartitionedModel | None = None
        self._clocks = EventClocks()
        self._present = Present(-math.inf, 0.0, {})
        self._changed_at = 0.0  # the record time of the latest event, or the time of an expiry
        self.is_answered = not settings.publish  # nothing has changed since the last answer
        self._used_at: float | None = 0.0  # None while it rests
        self._centers_to_restore: SlotCenters | None = None

    @property
    def settings(self) -> StreamSettings:
        return self.configuration.settings

    @property
    def places(self) -> StreamPlaces:
        return self.configuration.places

    # Events.

    def check(self, events: EventTable) -> Faults:
        """What `apply` would reject now."""
        faults = Faults()
        for _ in validate(events, self.settings, self._clocks.current, faults):
            pass
        return faults

    def apply(
        self, events: EventTable, wall: float, may_allocate: Callable[[int], bool] | None = None
    ) -> tuple[Codes, Faults]:
        """Each event's outcome, as an index into `OUTCOMES`, and why some were rejected.

        If it needs more bytes than `may_allocate` allows, it raises `NoRoom` and applies none.
        """
        outcomes = np.full(len(events), REJECTED, np.uint8)
        faults = Faults()
        for valid in validate(events, self.settings, self._clocks.current, faults):
            if valid.settings is not self.settings:
                self.configuration = self.configuration.with_first_points(valid.settings)
                self._rebuild_model()
            if self._model is None:
                self._model = self.configuration.new_model()
            self._model.may_allocate = may_allocate
            outcomes[valid.indices] = self._apply_valid(self._model, valid, wall)
            # Once a part is applied, the rest must be too.
            may_allocate = None
            self._model.may_allocate = None
        return outcomes, faults

    def _apply_valid(self, model: PartitionedModel, valid: Valid, wall: float) -> Codes:
        events = valid.events
        inserts = events["op"] == Op.INSERT.value
        # An event has its own `timestamp`, and its record has a time in the log. To tell whether a
        # renewal came before an expiry, the model needs that second time on the stream's clock.
        written_at = events["written_at"] if valid.event_times is None else valid.event_times
        if self.settings.mode == "compact" and valid.event_times is None:
            written_at = np.minimum(written_at, wall)  # a sketch forgets for good
        points = valid.points if self.settings.shape else self._stand_ins(len(events))
        changes = Changes(
            ops=events["op"],
            ids=valid.ids_with_defaults(),
            points=self._as_held(model, points),
            expires_at=valid.expires_at,
            timestamps=valid.timestamps,
            written_at=written_at,
            record_times=events["written_at"],
            sources=events["source"],
            # The log's own clock may step back, which must not make a later event older.
            may_be_stale=valid.stamped | events["producer_timed"],
            groups=events["group"].tolist() if "group" in events else None,
            payloads=events["payload"].tolist() if "payload" in events else None,
        )
        outcomes = model.apply(changes)
        self._used_at = wall
        self.event_count += len(events)
        self.has_had_points |= bool(inserts.any())
        self.is_answered = False
        self._changed_at = max(self._changed_at, float(events["written_at"].max()))
        if valid.event_times is not None:
            self._clocks.set(valid.clocks, self._changed_at)
        now = wall if valid.event_times is None else valid.event_times
        expired = inserts & (valid.expires_at <= now) & (outcomes != Outcome.STALE.value)
        outcomes[expired] = EXPIRED_ON_ARRIVAL
        return outcomes

    def _as_held(self, model: PartitionedModel, points: Floats) -> Coords:
        if self.settings.rounds_to_float32 and isinstance(model, PartitionedKCenter):
            return model.rounded_for_storage(points)
        return points

    # Settings.

    def configure(self, update: dict[str, Any], changes: PlaceChanges | None = None) -> None:
        """Raises before changing anything, if the change is not allowed."""
        old = self.configuration
        new = old.updated(update, changes or {}, has_points=self.has_had_points)
        self._restore_centers()  # under the settings that they were saved with
        self.configuration = new
        self.times_configured += 1
        self.is_answered = False
        if not self.has_had_points:
            if new.settings.clock != old.settings.clock:
                self._model = None
                self._clocks = EventClocks()
            self._rebuild_model()
        elif isinstance(self._model, PartitionedKCenter):
            new.update_model(self._model, old)

    def emptied(self, update: dict[str, Any], changes: PlaceChanges) -> Stream:
        """A new stream with this one's configuration, after an update that may change its shape."""
        stream = Stream(self.name, self.settings)
        stream.configuration = self.configuration
        stream.configure(update, changes)
        return stream

    def _rebuild_model(self) -> None:
        """For a stream without points, whose shape may have changed.

        A full one goes on remembering the deletes and renewals that came before their inserts.
        """
        remembered: Arrays = {}
        if self._model is not None and self.settings.mode == "full" and not self.has_had_points:
            copy_points = self._model.freeze()
            remembered = copy_points()
        self._model = self.configuration.new_model() if remembered or self.places else None
        if self._model is not None and remembered:
            stand_ins = self._stand_ins(len(remembered["coords"]))
            self._model.restore(remembered | {"coords": self._as_held(self._model, stand_ins)})

    def _stand_ins(self, count: int) -> Floats:
        """Positions for deletes and renewals, which have none, though the model wants a row."""
        return np.ones((count, self._model_dimension))

    @property
    def _model_dimension(self) -> int:
        return self.settings.shape.dimension if self.settings.shape else 1

    # Time.

    def advance(self, present: Present) -> None:
        """Hide what has expired, and forget it once no event that is yet to come can need it."""
        self._present = present
        if (model := self._model) is None:
            return
        expired_by: float | dict[int, float]
        if self.settings.clock == "wall":
            now = present.wall
            expired_by = present.expired_by
        else:
            now = self._clocks.now
            clocks = self._clocks.current
            if not present.is_suspended:
                clocks = self._clocks.forget_before(present.watermark)
            expired_by = {source: clock.now for source, clock in clocks.items()}
            expired_by[DIRECT] = max(expired_by.values(), default=-math.inf)
        model.forget(present.watermark, expired_by, keep_departed=not present.is_suspended)
        if now >= model.next_expiry:
            self.is_answered = False
            if self.settings.clock == "wall":
                self._changed_at = max(self._changed_at, now)
        if now >= model.now and now > -math.inf:
            model.advance(now)
        elif now < model.now - _SET_BACK_S:
            model.rewind(now)
            self._changed_at = min(self._changed_at, now)
            self.is_answered = False

    def move_event_clock(self, source: int, now: float) -> None:
        """As an event at that time would."""
        self._clocks.set(self._clocks.current | {source: EventClock(now, now)}, self._changed_at)

    def next_due(self, memory_is_short: bool) -> float:
        """The wall time until which it has nothing new to answer, to forget or to give back."""
        if self._model is None:  # it may have lost its last places, or be new after a reset
            return -math.inf if self.settings.publish and not self.is_answered else math.inf
        if not self.is_answered or self.waits_for_watermark(memory_is_short):
            return -math.inf
        expiry = self._model.next_expiry if self.settings.clock == "wall" else math.inf
        return min(expiry, self.rests_at)

    def waits_for_watermark(self, memory_is_short: bool) -> bool:
        """Whether it holds points that are gone, and would give up if the watermark moved on."""
        model = self._model
        if self._present.watermark >= self._changed_at or not isinstance(model, PartitionedKCenter):
            return False
        stats = model.stats()
        held_bytes = stats.state_bytes * (1 - len(model) / max(1, stats.stored_points))
        return stats.stored_points > len(model) and (memory_is_short or held_bytes > _FEW_BYTES)

    # Answers.

    @property
    def live_points(self) -> int | None:
        """A compact stream cannot know."""
        if self.settings.mode == "compact":
            return None
        return len(self._model) if isinstance(self._model, PartitionedKCenter) else 0

    @property
    def offsets(self) -> dict[int, int]:
        return self._present.offsets

    @property
    def model(self) -> PartitionedModel | None:
        """None until the first point or place."""
        return self._model if self.has_had_points or self.places else None

    def full_model(self, purpose: str) -> PartitionedKCenter | None:
        if self.settings.mode == "compact":
            raise Conflict(f"{self.name} is compact: it keeps no live points, so cannot {purpose}")
        return self.model if isinstance(self.model, PartitionedKCenter) else None

    def answer(self) -> Answer:
        started = time.perf_counter()
        solution = Solution.empty(0)
        as_of = self._present.wall if self.settings.clock == "wall" else None
        if (model := self.model) is not None:
            self._restore_centers()
            solution = model.solution()
            self._used_at = self._present.wall
            as_of = model.now if self.has_had_points else as_of
        feed = self.feed
        has_slots = self.settings.mode == "full"
        travelled_before = feed.travel.total
        if has_slots:
            feed.record(solution, self.settings, as_of or 0.0)
        answer = Answer(
            solution,
            self.settings,
            self.live_points,
            as_of,
            self.offsets,
            epoch=feed.epoch if has_slots else None,
            travel=feed.travel if has_slots else None,
        )
        if model is not None and self.metrics is not None:
            seconds = time.perf_counter() - started
            travelled = feed.travel.total - travelled_before
            self.metrics.answered(model, solution, answer.bounds, seconds, travelled)
        self.publishable = feed.publishable(answer) if self.settings.publish else None
        self.is_answered = True
        return answer

    def _restore_centers(self) -> None:
        """As late as can be, when the stream has caught up and its centres are live again."""
        if self._centers_to_restore is not None and isinstance(self.model, PartitionedKCenter):
            self.model.restore_centers(self._centers_to_restore.centers)
            self._centers_to_restore = None

    def keep_proof(self, snapshot: Snapshot, certificate: Certificate) -> None:
        """Later answers have its bound, if the snapshot is of this stream as it is set up now."""
        if isinstance(self._model, PartitionedKCenter):
            self._model.keep_proof(snapshot, certificate)
            self.is_answered = False

    # Memory.

    @property
    def nbytes(self) -> int:
        model = 0 if self._model is None else self._model.stats().state_bytes
        places = sum(each.nbytes for each in self.places.values())
        return _OWN_BYTES + self.feed.nbytes + model + places

    def dimension_with(self, events: EventTable | None) -> int:
        """Its own or, until it has one, the most that these events could give it."""
        if self.settings.dimension is not None or events is None:
            return self.settings.dimension or 2
        return int(events["coords_length"].max(initial=2))

    def bytes_needed(self, events: EventTable) -> int:
        """How much more memory it would take with these events."""
        model = self.configuration.new_model() if self._model is None else self._model
        objects = sum(name in events for name in ("payload", "group")) * len(events)
        arrays = model.bytes_needed(len(events), self.dimension_with(events))
        return arrays + events.object_bytes + _OBJECT_BYTES * objects

    def shrink(self) -> None:
        if self._model is not None:
            self._model.shrink()

    def interrupt(self) -> None:
        """Stop an answer that another thread is computing."""
        if self._model is not None:
            self._model.interrupt()

    @property
    def rests_at(self) -> float:
        """When it will have been idle for long enough to `rest`."""
        if self._used_at is None or (self.live_points or 0) > _RESTING_POINTS:
            return math.inf
        return self._used_at + _REST_AFTER_S

    def rest(self) -> None:
        """Give back the memory of all that its next event or answer can rebuild."""
        if self._model is not None:
            self._model.rest()
        self._used_at = None

    # Checkpoints.

    def freeze(self) -> Callable[[], StreamSnapshot]:
        """Quick. The result does the copying, on any thread."""
        snapshot = StreamSnapshot(
            settings=self.settings.model_dump(),
            inferred=list(self.configuration.inferred),
            has_had_points=self.has_had_points,
            events=self.event_count,
            generation=self.generation,
            clocks=self._clocks.current,
            slot_centers=self._slot_centers(),
            places=self.places,
        )
        if self._model is None:
            return lambda: snapshot
        gather = self._model.freeze()
        return lambda: msgspec.structs.replace(snapshot, arrays=gather())

    def _slot_centers(self) -> SlotCenters:
        saved = self.feed.slot_centers
        model = self._model
        if self.settings.placement == "points" or not isinstance(model, PartitionedKCenter):
            return saved
        if self._centers_to_restore is None:
            centers = {slot: str(id) for slot, id in model.center_ids().items()}
            saved = msgspec.structs.replace(saved, centers=centers)
        return msgspec.structs.replace(saved, positions=model.positions())

    @classmethod
    def restored(cls, name: str, snapshot: StreamSnapshot) -> Stream:
        """Raises ValueError if the snapshot is malformed."""
        stream = cls(name, StreamSettings.stored(snapshot.settings), snapshot.generation)
        stream.feed = Feed(snapshot.slot_centers)
        stream.feed.travel.check(stream.settings.dimension)
        inferred = tuple(name for name in INFERABLE if name in snapshot.inferred)
        stream.configuration = Configuration(stream.settings, snapshot.places, inferred)
        stream._centers_to_restore = snapshot.slot_centers
        stream.merge(snapshot)
        if snapshot.slot_centers is not None and isinstance(stream._model, PartitionedKCenter):
            stream._model.restore_positions(snapshot.slot_centers.positions)
        return stream

    def merge(self, snapshot: StreamSnapshot) -> None:
        """Add the points of a snapshot that has the same shape."""
        self.event_count += snapshot.events
        self.has_had_points |= snapshot.has_had_points
        if self.has_had_points and not (self.settings.shape and (snapshot.arrays or self._model)):
            raise ValueError(f"{self.name} has had points, but has no shape or no arrays")
        if snapshot.arrays is not None:
            if not snapshot.has_dimension(self._model_dimension):
                raise ValueError(f"the saved points of {self.name} have another dimension")
            if self._model is None:
                self._model = self.configuration.new_model()
            self._model.restore(snapshot.arrays)
            self._changed_at = snapshot.last_insert
        self._clocks.set(self._clocks.current | snapshot.clocks, self._changed_at)
        self.is_answered = False
