"""What the steps of the stream log do to streams: create, feed, configure and delete them."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from kcenter.arrays import Codes
from kcenter.partitioned import Interrupted, NoRoom, Op
from kcenter_service.config.stream import StreamSettings, explain
from kcenter_service.errors import Conflict, NotFound, NotReady
from kcenter_service.events.places import NOUNS, PlaceChanges, StreamPlaces, changed
from kcenter_service.events.records import BoundStream, Configure, Delete, Setup, partition_of
from kcenter_service.events.schema import BOUND_STREAM, TOO_MANY_STREAMS, Fault, Faults
from kcenter_service.events.table import EventTable
from kcenter_service.events.validate import announced_expiries
from kcenter_service.metrics import Metrics
from kcenter_service.streams.clock import Present
from kcenter_service.streams.cursor import Arrivals, Cursor, Step
from kcenter_service.streams.memory import Account, Memory
from kcenter_service.streams.outcomes import REJECTED, WriteResult, tally
from kcenter_service.streams.rejections import RejectedEvents, Rejection, Rejections
from kcenter_service.streams.stream import Stream

# Among this many streams, one with this few points rests after each use.
_MANY_STREAMS = 250
_TINY_POINTS = 16


class Context(NamedTuple):
    """What all the streams of a replica share."""

    wall: Callable[[], float]
    memory: Memory
    metrics: Metrics


Outbox = deque[WriteResult | RejectedEvents]


class StreamSet(ABC):
    """Some streams of one partition, as the log has left them at `cursor`.

    What others must hear of goes into the `outbox`. For one thread at a time.
    """

    def __init__(
        self, cursor: Cursor, context: Context, rejections: Rejections, outbox: Outbox
    ) -> None:
        self.cursor = cursor
        self.streams: dict[str, Stream] = {}
        self.rejections = rejections
        self.outbox = outbox
        self.changes = 0  # how many steps have changed a stream
        self.waits_for_watermark = False  # a refresh has found a stream that does
        self._due_at: dict[str, float] = {}
        self._context = context
        self._account = Account()
        context.memory.accounts.add(self._account)

    # Reading.

    def find(self, name: str) -> Stream | None:
        """As it is, without bringing it up to the present."""
        return self.streams.get(name)

    def new_stream(self, name: str, cursor: Cursor | None = None) -> Stream:
        """What an event would create. It is not added."""
        setup = (cursor or self.cursor).setup
        if (bound := setup.binding_of(name)) is not None:
            return _bound_stream(name, bound)
        return Stream(name, StreamSettings.stored(setup.defaults))

    def names(self) -> Iterable[str]:
        return self.streams

    def ask[Result](self, name: str, question: Callable[[Stream], Result]) -> Result:
        """Put a question to a stream, which is first brought up to the present."""
        if (stream := self.streams.get(name)) is None:
            raise NotFound(f"there is no stream {name}{self._why_missing(name)}")
        stream.advance(self._present(name, self.cursor))
        try:
            return question(stream)
        except Interrupted:
            raise NotReady(f"the answer for {name} was given up for a change; ask again") from None
        finally:
            self._take_stock(stream)

    def _why_missing(self, name: str) -> str:
        if self.rejections.of(name):
            return "; its events were rejected. Its first valid event creates it"
        if self.cursor.setup.topic is None:
            return ". Its first event over HTTP creates it; this service runs without --kafka"
        return ". Its first event creates it"

    def _present(self, name: str, cursor: Cursor) -> Present:
        topic = cursor.setup.topic_of(name)
        return Present(self._context.wall(), cursor.watermark(topic), cursor.offsets(topic))

    def _take_stock(self, stream: Stream) -> None:
        """After any work on a stream, note its memory and when it next needs attention."""
        if len(self.streams) > _MANY_STREAMS and (stream.live_points or 0) <= _TINY_POINTS:
            stream.rest()  # at once, or a burst of them would leave the process large
        self._account.count(stream.name, stream.nbytes)
        self._due_at[stream.name] = stream.next_due(self._context.memory.is_short)

    def due(self) -> list[str]:
        """The streams that `refresh` has something to do for. For any thread."""
        wall = self._context.wall()
        due = [name for name, time in self._due_at.copy().items() if time <= wall]
        return list({*due, *self._account.above()}) if self._context.memory.is_short else due

    def refresh(self, name: str) -> None:
        """Expire a stream's points and take its answer, for the change feed and the metrics."""
        if name in self.streams:
            self.ask(name, self._refresh)

    def _refresh(self, stream: Stream) -> None:
        memory_is_short = self._context.memory.is_short
        if memory_is_short:
            stream.shrink()
        if not stream.is_answered:
            stream.answer()
        if stream.rests_at <= self._context.wall():
            stream.rest()
        self.waits_for_watermark |= stream.waits_for_watermark(memory_is_short)

    # Streams come and go.

    def add(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        stream.metrics = stream.metrics or self._context.metrics.of(stream.name)
        self._take_stock(stream)

    def take_out(self, name: str) -> Stream | None:
        self._account.count(name, 0)
        self._due_at.pop(name, None)
        return self.streams.pop(name, None)

    def _drop(self, name: str) -> None:
        if (stream := self.take_out(name)) is not None and stream.metrics is not None:
            stream.metrics.close()

    def close(self) -> None:
        """Give up the streams' memory and metrics."""
        self._context.memory.accounts.discard(self._account)
        for stream in list(self.streams.values()):
            if stream.metrics is not None:
                stream.metrics.close()

    # Steps.

    def _apply_step(self, step: Step) -> None:
        for name, own_step in self._by_stream(step):
            self._dispatch(name, own_step)
        self.cursor = step.after

    def _by_stream(self, step: Step) -> Iterator[tuple[str, Step]]:
        match action := step.action:
            case Arrivals():
                for name, events in action.events.by_stream(self.names()):
                    yield name, Step(step.before, action._replace(events=events), step.after)
            case Configure() | Delete():
                yield action.stream, step
            case Setup():
                old = step.before.setup
                members = filter(old.binding_of, self.names())
                for name in sorted(
                    {*old.bound_streams, *old.families, *members, *action.bound_streams}
                ):
                    if partition_of(name, action.partitions) == step.after.partition:
                        yield name, step

    @abstractmethod
    def _dispatch(self, name: str, step: Step) -> None:
        """Call `_change` now, or see that it is called later."""

    def _change(self, name: str, step: Step) -> None:
        match action := step.action:
            case Arrivals():
                self._apply_events(name, action, step)
            case Configure():
                self._configure(action, step)
            case Delete():
                self._drop(name)
                self.rejections.drop(name)
                self._report(WriteResult(action.request, step.after.offset, name))
            case Setup():
                self._bind(name, action, step)
        self.changes += 1

    def _report(self, news: WriteResult | RejectedEvents) -> None:
        self.outbox.append(news)

    def _apply_events(self, name: str, arrivals: Arrivals, step: Step) -> None:
        started = time.perf_counter()
        events = arrivals.events
        stream = self.streams.get(name) or self.new_stream(name, step.after)
        refusal = self._refusal(stream, arrivals.topic, step.after.setup)
        if name not in self.streams and "for_family" in events:
            # Streams that a binding names by a field, such as orders-{city}, are a *family*. A
            # delete for the whole family must not create one, nor count among its rejections.
            own = events.take(~events["for_family"])
            stays_uncreated = refusal is not None or len(stream.check(own)) == len(own)
            if stays_uncreated:
                events = own
        if refusal:
            outcomes = np.full(len(events), REJECTED, np.uint8)
            faults = Faults(dict.fromkeys(range(len(events)), refusal) | events.faults())
        else:
            if arrivals.topic is not None:  # a request has asked for room already
                self._ask_for_room(stream, events, step.before)
            is_sketch = stream.settings.mode == "compact"
            may_allocate = self._sketch_allowance(stream, arrivals) if is_sketch else None
            outcomes, faults = stream.apply(events, self._context.wall(), may_allocate)
        if stream.event_count or name in self.streams:
            stream.advance(self._present(name, step.after))
            self.add(stream)

        metrics = stream.metrics or self._context.metrics.of_unknown_streams
        metrics.applied(tally(outcomes), faults.values(), time.perf_counter() - started)
        if faults:
            rejected = RejectedEvents.of(name, arrivals.topic, events, faults)
            self.rejections.add(name, list(rejected.listed.values()))
            self._report(rejected)
        self._report_to_requests(name, arrivals.requests, events, outcomes, faults)

    def _report_to_requests(
        self,
        name: str,
        requests: dict[int, str],
        events: EventTable,
        outcomes: Codes,
        faults: Faults,
    ) -> None:
        """Tell each HTTP request what became of the events in its own record."""
        for offset, request in requests.items():
            start, stop = events["log_offset"].searchsorted([offset, offset + 1]).tolist()
            own_faults = {i - start: str(faults[i]) for i in faults if start <= i < stop}
            self._report(WriteResult(request, offset, name, outcomes[start:stop], own_faults))

    def _sketch_allowance(self, stream: Stream, arrivals: Arrivals) -> Callable[[int], bool]:
        """A sketch cannot foresee all that it will need, so it asks as it grows."""
        granted = stream.bytes_needed(arrivals.events) if arrivals.topic is None else 0
        held = stream.nbytes + granted
        return lambda needed: self._context.memory.has_room(needed - granted, held)

    def _refusal(self, stream: Stream, topic: str | None, setup: Setup) -> Fault | None:
        """Why a stream takes none of the events from a topic, or from a request."""
        if topic not in (None, setup.topic):
            if not stream.generation:
                return Fault("stream", "existed before it was bound")
        elif setup.binding_of(stream.name):
            return BOUND_STREAM
        is_new = stream.name not in self.streams
        return TOO_MANY_STREAMS if is_new and self.stream_count >= setup.max_streams else None

    @property
    def stream_count(self) -> int:
        return len(self.streams)

    def _ask_for_room(self, stream: Stream, events: EventTable, cursor: Cursor) -> None:
        """Deletes and renewals need none, nor do inserts that nothing can keep from expiring."""
        memory = self._context.memory
        if memory.has_room(stream.bytes_needed(events), stream.nbytes):
            return
        present = self._present(stream.name, cursor)
        stream.advance(present)
        stream.shrink()
        if stream.name in self.streams:
            self._take_stock(stream)
        lasting = events["op"] == Op.INSERT.value
        if stream.settings.clock == "wall":
            lasting &= announced_expiries(events, stream.settings) > present.expired_by
        needed = stream.bytes_needed(events.take(lasting))
        if lasting.any() and not memory.has_room(needed, stream.nbytes):
            raise NoRoom(needed)

    def _configure(self, change: Configure, step: Step) -> None:
        name = change.stream
        old = self.find(name)
        fault = None
        try:
            setup = step.after.setup
            stream = old or self.new_stream(name, step.after)
            if old is None and (refusal := self._refusal(stream, setup.topic_of(name), setup)):
                raise Conflict(f"{name} {refusal.reason}")
            if stream.generation is not None:
                _place_bound(stream, change, setup)
            elif old is None:
                stream.configure(change.if_new | change.settings, change.places)
            elif change.reset_before is not None or change.empty_after == old.event_count:
                stream = old.emptied(change.settings, change.places)
            else:
                stream.configure(change.settings, change.places)
            if stream is not old and (old is not None or change.reset_before is not None):
                self._drop(name)  # with its backlog, which may be all that there is of it yet
            self.add(stream)
        except (ValidationError, Conflict) as error:
            fault = _explained(error)
            if not change.request:  # nobody is waiting to hear of it
                self._list_refusal(name, step, fault, change.settings)
        self._report(
            WriteResult(change.request, step.after.offset, name, created=old is None, refusal=fault)
        )

    def _list_refusal(self, name: str, step: Step, reason: str, settings: dict[str, Any]) -> None:
        place = step.after.partition, step.after.offset - 1, None, step.after.time
        self.rejections.add(name, [Rejection(name, *place, None, reason, str(settings)[:1000])])

    def _bind(self, name: str, setup: Setup, step: Step) -> None:
        """Make a stream follow its binding, which may be new, changed or gone."""
        bound = setup.binding_of(name)
        stream = self.find(name)
        if stream is not None and stream.generation is None:
            return  # it was there first, which the takeover reports
        places = {} if stream is None else stream.places
        earlier = step.before.setup.binding_of(name) if stream is not None else None
        if bound is None or stream is None or stream.generation != bound.generation:
            self._drop(name)
            self.rejections.drop(name)
            # In a family, its events create it again, but would not bring back its own places.
            has_own_places = earlier is not None and places != earlier.places
            if bound is None or not (name in setup.bound_streams or has_own_places):
                return
            stream = _bound_stream(name, bound)
        try:
            _follow(stream, bound, _places_after_rebinding(places, earlier, bound))
        except (ValidationError, Conflict) as error:
            self._list_refusal(name, step, _explained(error), bound.settings)
        self.add(stream)


def _bound_stream(name: str, bound: BoundStream) -> Stream:
    stream = Stream(name, StreamSettings.stored(bound.settings), bound.generation)
    if bound.places:
        stream.configure({}, bound.places)
    return stream


def _places_after_rebinding(
    places: StreamPlaces, earlier: BoundStream | None, bound: BoundStream
) -> PlaceChanges:
    """Places that were put over HTTP hold until the binding's own places change."""
    changes = {}
    for kind in NOUNS:
        is_unchanged = earlier is not None and earlier.places.get(kind) == bound.places.get(kind)
        changes[kind] = places.get(kind) if is_unchanged else bound.places.get(kind)
    return changes


def _follow(stream: Stream, bound: BoundStream, places: PlaceChanges) -> None:
    """Give a stream its binding's settings. Sites overrule the placement among them."""
    implied = {"placement": "sites"} if "sites" in changed(stream.places, places) else {}
    stream.configure(bound.settings | implied, places)


def _place_bound(stream: Stream, change: Configure, setup: Setup) -> None:
    """Of a bound stream only the places can be changed. Removing them restores its binding's."""
    bound = setup.binding_of(stream.name)
    if bound is None or change.settings or change.if_new or not change.places:
        raise Conflict(f"{stream.name} {BOUND_STREAM.reason}")
    places = {kind: given or bound.places.get(kind) for kind, given in change.places.items()}
    _follow(stream, bound, places)


def _explained(error: ValidationError | Conflict) -> str:
    return explain(error) if isinstance(error, ValidationError) else str(error)
