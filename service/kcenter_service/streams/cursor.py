"""Reads a partition of the stream log into steps, so that each event counts exactly once.

Routers deliver at least once. Each routed record says which range of an input partition it covers,
and the cursor keeps a mark for how far it has that partition. What lies before the mark is a
repeat, and is dropped. A record that starts beyond the mark has overtaken one that failed, so it is
dropped too, and will come again. That needs no transaction, and a frozen router that wakes does no
harm.

Three counters tell old records from current ones. The setup's *revision* rises when a replica
starts with other settings. An input's *generation* changes with its bindings. A position's *epoch*
rises when an operator accepts lost records; it has nothing to do with an answer's epoch.
"""

import logging
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from kcenter.partitioned import DIRECT
from kcenter_service.events.records import (
    Configure,
    Delete,
    Halted,
    LogRecord,
    Position,
    Progress,
    Routed,
    Setup,
    Written,
    decode,
    partition_of,
)
from kcenter_service.events.table import EventTable
from kcenter_service.log.base import Batch, Digest, Record

_LASTING_GAP_S = 60

logger = logging.getLogger(__name__)


def source_of(input_partition: int) -> int:
    """A stream's sources are its input's partitions, and `DIRECT` for writes over HTTP."""
    return input_partition + 1


class Mark(msgspec.Struct, frozen=True):
    """How far the log has one input partition."""

    position: Position = Position()
    last_record: Digest | None = None
    progress: float = 0.0  # no record beyond the position was written before this time
    log_offset: int = -1  # of the record that last moved it
    halted: str | None = None  # why the router cannot go on
    gap_since: float | None = None  # when records began to start beyond it


class Arrivals(NamedTuple):
    """The events of consecutive records, which are all from one input topic or all from HTTP."""

    events: EventTable
    topic: str | None
    requests: dict[int, str]  # by the offset of their records


class Step(NamedTuple):
    """One thing to do to the streams, with the cursor before and after it."""

    before: Cursor
    action: Arrivals | Setup | Configure | Delete | None
    after: Cursor


class Cursor(msgspec.Struct):
    """A place in a partition of the stream log, with all that the records so far have settled."""

    partition: int
    offset: int  # of the next record
    setup: Setup
    time: float = 0.0  # of the latest record
    marks: dict[str, dict[int, Mark]] = {}  # by input topic and partition
    # For streams that were emptied, the offsets in the events topic that their events count from.
    count_from: dict[str, dict[int, int]] = {}
    waived_before: int = -1  # the log lost its records before this, so each mark may skip one gap

    @classmethod
    def first(cls, partition: int, offset: int, setup: Setup) -> Cursor:
        """`setup` serves only until the log gives one."""
        cursor = cls(partition, offset, replace(setup, revision=0, inputs={}))
        cursor._take_setup(replace(setup, revision=0))
        return cursor

    def watermark(self, topic: str | None) -> float:
        """No event that is yet to come for the streams of this input was written before this."""
        if topic is None:
            return self.time
        marks = self.marks.get(topic, {}).values()
        return min(self.time, min((mark.progress for mark in marks), default=0.0))

    def offsets(self, topic: str | None) -> dict[int, int]:
        """The next offset in each partition of an input, or with none, in the log itself."""
        if topic is None:
            return {self.partition: self.offset}
        return {p: mark.position.offset for p, mark in sorted(self.marks.get(topic, {}).items())}

    def halted(self, topic: str | None, now: float) -> str | None:
        """Why the streams of this input would lack events, if they would."""
        for number, mark in self.marks.get(topic or "", {}).items():
            if mark.halted is not None:
                return f"partition {number} of {topic} is halted: {mark.halted}"
            if mark.gap_since is not None and now - mark.gap_since > _LASTING_GAP_S:
                return (
                    f"partition {number} of {topic} is halted: the stream log lacks its records "
                    f"from offset {mark.position.offset}. To have them routed again, stop every "
                    "replica and delete the offsets of the topic's consumer group"
                )
        return None

    def read(self, batch: Batch) -> Iterator[Step]:
        """The steps from here to the end of the batch. This cursor stays as it is."""
        cursor = self
        decoded = (_decoded(record) for record in batch.records if record.offset >= self.offset)
        for _, run in groupby(filter(None, decoded), _run_of):
            after = cursor._copy()
            yield Step(cursor, after._take_run(list(run)), after)
            cursor = after
        if cursor.offset < batch.stop:
            yield Step(cursor, None, replace(cursor, offset=batch.stop))

    def _copy(self) -> Cursor:
        marks = {topic: dict(marks) for topic, marks in self.marks.items()}
        return replace(self, marks=marks, count_from=dict(self.count_from))

    def _take_run(
        self, run: list[tuple[Record, LogRecord]]
    ) -> Arrivals | Setup | Configure | Delete | None:
        tables = []
        requests = {}
        topic = None
        for record, content in run:
            self.offset = record.offset + 1
            self.time = record.timestamp / 1000
            events = None
            match content:
                case Routed():
                    topic = content.topic
                    events = self._take_routed(content)
                case Written():
                    requests[record.offset] = content.request
                    events = self._take_written(content)
                case Halted():
                    self._take_halted(content)
                case Progress():
                    self._take_progress(content)
                case Setup():
                    return content if self._take_setup(content) else None
                case _:
                    return content if self._take_change(content) else None
            if events:
                events["log_offset"] = record.offset
                tables.append(events)
        return Arrivals(EventTable.concat(tables), topic, requests) if tables else None

    def marks_of(self, topic: str, generation: str) -> dict[int, Mark] | None:
        known = self.setup.inputs.get(topic)
        return self.marks[topic] if known and known.generation == generation else None

    def _take_routed(self, routed: Routed) -> EventTable | None:
        if (marks := self.marks_of(routed.topic, routed.generation)) is None:
            return None
        for number in range(len(marks), max(routed.partition_count, routed.partition + 1)):
            marks.setdefault(number, Mark())
        mark = marks[routed.partition]
        if self._leaves_gap(routed, mark):
            marks[routed.partition] = replace(mark, gap_since=mark.gap_since or self.time)
            return None
        if routed.stop < mark.position:  # all of it is a repeat
            return None
        watermark = self.watermark(routed.topic)
        progress = min(max(mark.progress, routed.progress), self.time)
        marks[routed.partition] = Mark(routed.stop, routed.last_record, progress, self.offset - 1)
        if (events := routed.events) is not None:
            events = _without_repeats(events, routed.start, mark.position)
            events = self._since_emptied(events, routed)
            events["source"] = source_of(routed.partition)
            # No record was written after it was routed, whatever its producer's clock said.
            written_at = np.minimum(events["record_time"], routed.routed_at)
            events["written_at"] = written_at.clip(min=watermark)
        if self.count_from and routed.topic == self.setup.topic:
            self._prune_count_from()
        return events

    def _leaves_gap(self, routed: Routed, mark: Mark) -> bool:
        """Whether it starts beyond the mark, and no operator has accepted that loss."""
        input_loss_accepted = routed.start.epoch > mark.position.epoch
        log_loss_accepted = mark.log_offset < self.waived_before
        return routed.start > mark.position and not (input_loss_accepted or log_loss_accepted)

    def _since_emptied(self, events: EventTable, routed: Routed) -> EventTable:
        """Without those that were written before their stream was reset or deleted."""
        if not self.count_from or routed.topic != self.setup.topic:
            return events
        starts = [self.count_from.get(name, {}).get(routed.partition, 0) for name in events.streams]
        return events.take(events["offset"] >= np.array(starts)[events["stream"]])

    def _prune_count_from(self) -> None:
        """An entry is no longer needed once the marks have passed it."""
        reached = self.offsets(self.setup.topic)
        self.count_from = {
            name: starts
            for name, starts in self.count_from.items()
            if any(reached.get(number, 0) < start for number, start in starts.items())
        }

    def _take_written(self, written: Written) -> EventTable | None:
        if (events := written.events) is not None:
            events["source"] = DIRECT
            events["offset"] = self.offset - 1
            events["record_time"] = events["written_at"] = self.time
        return events

    def _take_halted(self, halted: Halted) -> None:
        if (marks := self.marks_of(halted.topic, halted.generation)) is not None:
            for number in range(halted.partition + 1):
                marks.setdefault(number, Mark())
            if halted.epoch >= marks[halted.partition].position.epoch:
                marks[halted.partition] = replace(marks[halted.partition], halted=halted.cause)

    def _take_progress(self, progress: Progress) -> None:
        for topic in progress.inputs.keys() & self.marks.keys():
            ends = progress.inputs[topic]
            for number, end in ends.offsets.items():
                mark = self.marks[topic].setdefault(number, Mark())
                if mark.position.offset >= end:
                    time = min(max(mark.progress, ends.time), self.time)
                    self.marks[topic][number] = replace(mark, progress=time)

    def _take_setup(self, setup: Setup) -> bool:
        """False if it is not news."""
        if setup.revision and setup.revision <= self.setup.revision:
            return False
        self.marks = {
            topic: self.marks_of(topic, new.generation)
            or {p: Mark(Position(0, offset)) for p, offset in sorted(new.cut.items())}
            for topic, new in setup.inputs.items()
        }
        self.setup = setup
        return True

    def _take_change(self, change: Configure | Delete) -> bool:
        """False for another partition's stream: a producer that cannot know writes to them all."""
        if partition_of(change.stream, self.setup.partitions) != self.partition:
            return False
        starts = change.before if isinstance(change, Delete) else change.reset_before
        if starts:
            self.count_from[change.stream] = starts
            self._prune_count_from()
        return True


def _decoded(record: Record) -> tuple[Record, LogRecord] | None:
    try:
        return record, decode(record)
    except ValueError as error:
        place = {"offset": record.offset}
        logger.error("passing over a foreign record in the stream log: %s", error, extra=place)
        return None


def _run_of(item: tuple[Record, LogRecord]) -> object:
    """Consecutive records with the same result make one step, since each step has a fixed cost."""
    record, content = item
    if isinstance(content, Routed):
        return content.topic
    if isinstance(content, Written):
        return Written
    return record.offset  # which no other record has, so this is a step of its own


def _without_repeats(events: EventTable, start: Position, mark: Position) -> EventTable:
    """Of a routed record's events, which begin at `start`, those from the mark on.

    If it covers offsets 80 to 99 and the mark is at row 3 of offset 90, that leaves out the events
    of offsets 80 to 89, and the first three of offset 90.
    """
    if start >= mark:
        return events
    earlier_records = int(events["offset"].searchsorted(mark.offset))
    earlier_rows = mark.rows - start.rows if start.offset == mark.offset else mark.rows
    return events.take(slice(earlier_records + earlier_rows, None))
