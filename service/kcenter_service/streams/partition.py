"""One partition of the stream log, with all its streams.

Most streams are quick, so one writer thread serves them all, in the log's order. A stream that
would hold up the others is detached: when its work may be long, when it cannot have the memory
that it needs, and when it meets a fault. It comes back once that is over.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable
from itertools import chain
from typing import Any

from msgspec.structs import replace

from kcenter.partitioned import NoRoom
from kcenter_service.errors import NotReady
from kcenter_service.events.places import PlaceChanges, changed
from kcenter_service.events.records import Configure, Delete, Setup
from kcenter_service.events.table import EventTable
from kcenter_service.log.base import Batch, LogBroken, LogWatch
from kcenter_service.streams.cursor import Arrivals, Cursor, Step
from kcenter_service.streams.detached import DetachedStream
from kcenter_service.streams.rejections import Rejections
from kcenter_service.streams.stream import Stream
from kcenter_service.streams.stream_set import Context, StreamSet

LONG_WORK = 4e7  # as `_work_ahead` counts it: about a tenth of a second
_SLICE_S = 0.02
# Rough weights for `_work_ahead`, in comparisons of one coordinate.
_LEAST_COORDINATES = 4  # a distance in fewer dimensions costs no less
_BOOKKEEPING_PER_POINT = 100
_PER_CENTER_AND_OUTLIER = 0.01
_SKETCH_LEVELS_PER_EPSILON = 3
_SKETCH_POINTS = 1024  # a sketch's own points count as at most this many


class Partition(StreamSet):
    """The streams that the writer thread serves, and those that have been detached from it."""

    def __init__(self, cursor: Cursor, context: Context) -> None:
        super().__init__(cursor, context, Rejections(), deque())
        self.number = cursor.partition
        self.detached: dict[str, DetachedStream] = {}
        self._moving = threading.Lock()  # held while a stream is detached or taken back
        self.watch = LogWatch()
        self.unreadable: str | None = None  # why it cannot apply the next record
        # Where the log and its inputs ended at the takeover. No stream answers from before that.
        self.answers_from = 0
        self.inputs_at_start: dict[str, dict[int, int]] | None = None

    def apply(self, batch: Batch) -> None:
        """Records that it has applied before are passed over."""
        if batch.start > self.cursor.offset:
            return  # it was read for an earlier state of the partition, and will be read again
        try:
            for step in self.cursor.read(batch):
                self._apply_step(step)
        except LogBroken as error:
            self.unreadable = str(error)
            return
        self.watch.note(batch)
        self._move_detached_on()

    def skip_to(self, offset: int) -> None:
        """Go on without the records before it, which the log has lost."""
        self.cursor = replace(self.cursor, offset=offset, waived_before=offset)
        self.changes += 1
        for detached in self.detached.values():
            detached.cursor = self.cursor
            detached.empty_inbox(self.cursor)

    def _move_detached_on(self) -> None:
        for detached in self.detached.values():
            detached.receive(Step(self.cursor, None, self.cursor))

    # For any thread.

    def check_inputs_read(self, topic: str | None) -> None:
        """Raises until the log has brought all that the input had at the takeover."""
        if ends := (self.inputs_at_start or {}).get(topic or ""):
            reached = self.cursor.offsets(topic)
            if any(reached.get(number, 0) < end for number, end in ends.items()):
                raise NotReady(f"partition {self.number} is catching up with {topic}")
            ends.clear()

    def check_current(self, name: str) -> None:
        """Raises if the stream is suspended, or behind an answer that may have been given."""
        if (detached := self.detached.get(name)) is not None:
            detached.check_not_suspended()
            if detached.needs_log and detached.cursor.offset < self.answers_from:
                raise NotReady(f"{name} is being rebuilt from the log")

    def suspensions(self) -> dict[str, str]:
        """A complaint for each stream that is suspended."""
        detached = list(self.detached.values())
        return {each.name: complaint for each in detached if (complaint := each.complaint)}

    @property
    def _stream_sets(self) -> list[StreamSet]:
        return [self, *list(self.detached.values())]

    def wants_progress(self) -> bool:
        """Whether a stream has lately been found to wait for the watermark to move."""
        sets = self._stream_sets
        wanted = any(each.waits_for_watermark for each in sets) or bool(self.suspensions())
        for each in sets:
            each.waits_for_watermark = False
        return wanted

    def find(self, name: str) -> Stream | None:
        with self._moving:
            return (self.detached.get(name) or self).streams.get(name)

    @property
    def stream_count(self) -> int:
        return len(self.streams) + len(self.detached)

    @property
    def all_streams(self) -> list[Stream]:
        sets = self._stream_sets
        streams = {name: stream for each in sets for name, stream in each.streams.copy().items()}
        return list(streams.values())

    @property
    def least_offset(self) -> int:
        """Some stream still needs the log from here on."""
        return min(each.cursor.offset for each in self._stream_sets)

    # For the writer thread.

    def names(self) -> Iterable[str]:
        return chain(self.streams, self.detached)

    def _dispatch(self, name: str, step: Step) -> None:
        """Apply a step here if that is quick and safe, or else hand it to the detached stream."""
        if _ends(self.find(name), step):  # which must not wait behind a backlog
            self._change(name, step)
        elif name in self.detached:
            self.detached[name].receive(step)
        elif self._may_take_long(name, step):
            self.detach(name, step.before).receive(step)
        else:
            try:
                self._change(name, step)
            except NoRoom:
                self.detach(name, step.before).receive(step)
            except Exception:
                detached = self.detach(name, step.before)
                detached.fail()
                detached.receive(step)

    def _may_take_long(self, name: str, step: Step) -> bool:
        stream = self.streams.get(name)
        match action := step.action:
            case Arrivals():
                stream = stream or self.new_stream(name, step.after)
                if self._refusal(stream, action.topic, step.after.setup):
                    return False
                return _work_ahead(stream, action.events) > LONG_WORK
            case Configure() if stream is not None:
                return _work_ahead(stream, None, action.settings, action.places) > LONG_WORK
            case Setup() if stream is not None and (bound := action.binding_of(name)):
                return _work_ahead(stream, None, bound.settings, bound.places) > LONG_WORK
        return False

    def detach(self, name: str, cursor: Cursor) -> DetachedStream:
        detached = DetachedStream(name, cursor, self._context, self.rejections, self.outbox)
        if (stream := self.streams.get(name)) is not None:
            detached.add(stream)
        with self._moving:
            self.detached[name] = detached
            self.take_out(name)
        return detached

    def detach_large_streams(self) -> None:
        for name, stream in list(self.streams.items()):
            if _work_ahead(stream) > LONG_WORK:
                self.detach(name, self.cursor)

    def tend_detached(self) -> None:
        """Take back those that are idle, up to date, and no longer large."""
        self._move_detached_on()
        for name, detached in list(self.detached.items()):
            stream = detached.find(name)
            small = stream is None or _work_ahead(stream) < LONG_WORK / 2
            if small and detached.lock.acquire(blocking=False):
                try:
                    if not detached.has_work:
                        self._take_back(detached)
                finally:
                    detached.lock.release()

    def _take_back(self, detached: DetachedStream) -> None:
        with self._moving:
            if (stream := detached.take_out(detached.name)) is not None:
                self.add(stream)
            del self.detached[detached.name]
        self.changes += detached.changes
        detached.close()

    def _drop(self, name: str) -> None:
        super()._drop(name)
        if (detached := self.detached.pop(name, None)) is not None:
            self.changes += detached.changes
            detached.close()

    def close(self) -> None:
        super().close()
        for detached in list(self.detached.values()):
            detached.close()

    def refresh_some(self, names: deque[str]) -> None:
        """Takes names from the queue, for a short while."""
        deadline = time.perf_counter() + _SLICE_S
        while names and time.perf_counter() < deadline:
            name = names.popleft()
            try:
                self.refresh(name)
            except Exception:
                self.detach(name, self.cursor).fail()


def _work_ahead(
    stream: Stream,
    events: EventTable | None = None,
    settings: dict[str, Any] | None = None,
    places: PlaceChanges | None = None,
) -> float:
    """About how many coordinates its next answer may compare, after the given changes."""
    own = stream.settings
    place_count = sum(each.count for each in changed(stream.places, places or {}).values())
    centers = own.k + own.outliers + place_count
    for name in ("k", "outliers"):  # a change works with both the old centres and the new
        if settings and isinstance(new := settings.get(name), int):
            centers += new
    per_point = centers * max(_LEAST_COORDINATES, stream.dimension_with(events))
    points = 0 if events is None else len(events)
    if own.mode == "compact":
        points += min(stream.event_count, _SKETCH_POINTS)
        return points * per_point * _SKETCH_LEVELS_PER_EPSILON / own.epsilon
    points += (stream.live_points or 0) + (own.k if place_count else 0)
    for_outliers = _PER_CENTER_AND_OUTLIER * own.k * own.outliers
    return points * (per_point + for_outliers + _BOOKKEEPING_PER_POINT)


def _ends(stream: Stream | None, step: Step) -> bool:
    """Whether the step deletes or empties the stream, whatever state it is in."""
    match action := step.action:
        case Delete():
            return True
        case Configure():
            return action.reset_before is not None
        case Setup() if stream is not None and stream.generation is not None:
            bound = action.binding_of(stream.name)
            return bound is None or bound.generation != stream.generation
    return False
