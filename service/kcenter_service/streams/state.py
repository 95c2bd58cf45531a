"""Every stream, as far as the log has been applied. Only the writer thread changes it.

It holds the partitions that this replica owns and, of the others, the streams at home here.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from kcenter import Solution
from kcenter.arrays import Codes
from kcenter.changes import Changes
from kcenter_service.config.stream import StreamSettings
from kcenter_service.errors import Conflict, NotFound
from kcenter_service.events.control import Control
from kcenter_service.events.faults import BOUND_STREAM, TOO_MANY_STREAMS, Fault, Rejection
from kcenter_service.formats.bindings import Bindings
from kcenter_service.log.base import Mark
from kcenter_service.metrics import Metrics
from kcenter_service.streams.journal import Edited, Entry, Journal, Rejected
from kcenter_service.streams.memory import Memory
from kcenter_service.streams.part import Part
from kcenter_service.streams.receipts import Applied, Receipt
from kcenter_service.streams.rejections import Rejections
from kcenter_service.streams.stream import Stream


class Defaults(NamedTuple):
    """For the streams that events create."""

    settings: StreamSettings
    max_streams: int | None = None


class Shared(NamedTuple):
    """What the states of all logs have in common."""

    defaults: Defaults
    wall: Callable[[], float]
    memory: Memory
    metrics: Metrics
    bound: frozenset[str] = frozenset()  # the streams that come from other topics


class Answer(NamedTuple):
    solution: Solution
    settings: StreamSettings
    live_points: int | None
    as_of: float | None
    offsets: dict[int, int]
    epoch: str | None


class State:
    """Of one log: the service's own, or else a topic that `bindings` read."""

    def __init__(self, shared: Shared, bindings: Bindings | None = None) -> None:
        self.defaults, self._wall, self.memory, self.metrics, self._bound = shared
        self.bindings = bindings
        self.streams: dict[str, Stream] = {}
        self.offsets: dict[int, int] = {}
        # The latest record that was applied, and the latest that is known to be from the same log.
        self.latest_records: dict[int, Mark] = {}
        self.last_records: dict[int, Mark | None] = {}
        # For each partition, a time before which it has no more records to come.
        self.settled: dict[int, float] = {}
        self.logged_defaults: dict[int, Defaults] = {}
        self.receipts: dict[bytes, Receipt] = {}
        self.rejections = Rejections()
        self.journal = Journal()
        self.stream_visits = 0
        self._latest_wall = -math.inf

    def wall(self) -> float:
        """The wall clock, held still whenever the system sets it back."""
        self._latest_wall = max(self._latest_wall, self._wall())
        return self._latest_wall

    def stream(self, name: str) -> Stream:
        """Brought up to the present."""
        if name not in self.streams:
            hint = "; its events were rejected" if self.rejections.latest(name) else ""
            raise NotFound(f"there is no stream {name}{hint}. Its first valid event creates it")
        stream = self.streams[name]
        stream.advance(self.wall(), self.settled)
        self.memory.count(name, stream.nbytes)
        return stream

    def part(self, name: str, partition: int) -> Part:
        """The stream on one partition, or what it would be if an event created it there."""
        if name in self.streams and partition in self.streams[name].parts:
            return self.streams[name].parts[partition]
        return Part(self.logged_defaults.get(partition, self.defaults).settings)

    def summary(self, name: str) -> Part:
        return self.streams[name].summary if name in self.streams else Part(self.defaults.settings)

    def is_bound_elsewhere(self, name: str) -> bool:
        return self.bindings is None and name in self._bound

    def refusal(self, name: str, partition: int) -> Fault | None:
        """Why no event may create the stream. The partition alone counts, as in a replay."""
        if name in self.streams and partition in self.streams[name].parts:
            return None
        most = self.logged_defaults.get(partition, self.defaults).max_streams or math.inf
        if (
            len(self.streams) >= most
            and sum(partition in s.parts for s in self.streams.values()) >= most
        ):
            return TOO_MANY_STREAMS
        return BOUND_STREAM if self.is_bound_elsewhere(name) else None

    def answer(self, name: str) -> Answer:
        started = time.perf_counter()
        stream = self.stream(name)
        settings, model = stream.summary.settings, stream.model()
        solution, as_of = Solution.empty(0), self.wall() if settings.clock == "wall" else None
        if model is not None:
            solution, as_of = stream.solution(model), model.now
            self.metrics.answered(name, model, solution, time.perf_counter() - started)
        steady = settings.mode == "full"
        if steady and as_of is not None:
            stream.feed.record(solution, settings.k, as_of)
        epoch = stream.feed.epoch if steady else None
        return Answer(solution, settings, stream.live_points, as_of, dict(self.offsets), epoch)

    # Every change to a partition goes through one of these, so that its followers hear of it.

    def open(self, name: str) -> Stream:
        if name not in self.streams:
            self.streams[name] = Stream(name)
        return self.streams[name]

    def edit(self, name: str, partition: int, part: Part, changes: Changes | None) -> Codes | None:
        self.journal.add(partition, name, lambda: Edited.with_changes(name, part.image(), changes))
        stream = self.open(name)
        stream.configure(partition, part)
        return None if changes is None else stream.apply(changes)

    def delete(self, name: str, partition: int) -> None:
        self.journal.add(partition, name, lambda: Edited(name, None))
        self.rejections.drop(partition, name)
        if name in self.streams:
            self.streams[name].drop(partition)
            self.memory.count(name, self.streams[name].nbytes)
            if not self.streams[name].parts:
                del self.streams[name]
                self.metrics.forget(name)

    def reject(self, rejection: Rejection) -> None:
        self.journal.add(rejection.partition, rejection.stream, lambda: Rejected(rejection))
        self.rejections.add(rejection)

    def acknowledge(self, partition: int, applied: Applied) -> None:
        if (receipt := self.receipts.get(applied.token)) is not None:
            receipt[partition, applied.offset] = applied
        else:
            self.journal.add(partition, None, lambda: applied)

    def obey(self, partition: int, control: Control) -> None:
        name = control.stream
        if control.op == "defaults":
            settings = StreamSettings.model_validate(control.settings)
            self.logged_defaults[partition] = Defaults(settings, control.max_streams)
        elif control.op == "delete":
            self.delete(name, partition)
        else:
            part = self.part(name, partition)
            exists = name in self.streams and partition in self.streams[name].parts
            if not exists and self.is_bound_elsewhere(name):
                raise Conflict(str(BOUND_STREAM))
            if not exists or (control.op == "configure" and control.revision >= part.revision):
                part.settings, part.revision = part.reconfigured(control.settings), control.revision
                part.fixed |= control.fixed
                self.edit(name, partition, part, None)

    def follow(self, partition: int, entry: Entry) -> None:
        """Repeat what the partition's owner did."""
        match entry:
            case Edited(name, None):
                self.delete(name, partition)
            case Edited(name, part) if part is not None:
                self.edit(name, partition, Part.from_image(part), entry.changes(partition))
                self.stream(name)
            case Rejected(rejection):
                self.reject(rejection)
            case Applied():
                self.acknowledge(partition, entry)

    # Partitions as a whole.

    def place(self, partition: int) -> tuple[int, Mark | None]:
        return self.offsets[partition], self.last_records.get(partition)

    def begin(self, partition: int) -> None:
        self.drop(partition)
        self.offsets[partition], self.settled[partition] = 0, -math.inf

    def drop(self, partition: int) -> None:
        self.journal.end(partition)
        self.rejections.drop(partition)
        for name in [name for name, stream in self.streams.items() if partition in stream.parts]:
            self.delete(name, partition)
        for by_partition in (
            self.offsets,
            self.settled,
            self.logged_defaults,
            self.last_records,
            self.latest_records,
        ):
            by_partition.pop(partition, None)

    def keep_only(self, partitions: set[int]) -> None:
        for partition in self.offsets.keys() - partitions:
            self.drop(partition)
