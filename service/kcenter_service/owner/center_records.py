"""The records of `<topic>.centers`, and which of them bring it up to date. No I/O.

The topic is brought to the present from what it really holds, not from a checkpoint. So it does not
matter how far an earlier owner got, or what became of a stream while nobody could publish.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from kcenter_service.log.base import Outgoing, Record
from kcenter_service.streams.answers import Center, FixedCenter
from kcenter_service.streams.feed import Publishable, one_line

FORMAT_HEADER = "kcenter-centers-format"
FORMAT_VERSION = b"1"
_NULL = msgspec.Raw(b"null")

logger = logging.getLogger(__name__)


class SlotRecord(msgspec.Struct, kw_only=True):
    """A record's value: a change as the feed has it, and where it belongs."""

    stream: str = ""
    slot: int
    sequence: int = 0
    epoch: str | None = None
    fixed: bool = False
    reason: str
    previous_id: int | str | None
    center: msgspec.Raw
    radius: float
    travel: float | None
    as_of: float | None


class _CenterText(msgspec.Struct):
    """The fields of a centre that the topic keeps current. Sizes change with every event."""

    id: int | str | None
    coords: msgspec.Raw
    payload: msgspec.Raw
    expires_at: msgspec.Raw = _NULL  # a fixed centre has none


class Occupant(NamedTuple):
    """Tells the centre in a slot from any other, without holding its coordinates or payload."""

    id: int | str | None
    position: int
    details: int

    @classmethod
    def of(cls, center: msgspec.Raw) -> Occupant:
        text = msgspec.json.decode(center, type=_CenterText)
        details = bytes(text.payload), bytes(text.expires_at)
        return cls(text.id, hash(bytes(text.coords)), hash(details))


_UNKNOWN = Occupant(None, 0, 0)  # equal to no centre, so its slot is written again
Occupants = dict[tuple[str, int], Occupant]  # by stream and slot


def note_record(occupants: Occupants, record: Record) -> None:
    """Records that the service did not write are left alone."""
    name, _, slot = (record.key or b"").decode(errors="replace").rpartition("/")
    if FORMAT_HEADER not in dict(record.headers) or not slot.isdecimal():
        return
    if record.value is None:
        occupants.pop((name, int(slot)), None)
        return
    try:
        occupant = Occupant.of(msgspec.json.decode(record.value, type=SlotRecord).center)
    except msgspec.MsgspecError, ValueError, RecursionError:
        occupant = _UNKNOWN
    occupants[name, int(slot)] = occupant


class _Progress(NamedTuple):
    """How far a stream has been published."""

    epoch: str | None
    sequence: int  # of its feed
    details: int  # changes with what is no change to the feed, such as a renewal

    @classmethod
    def of(cls, latest: Publishable) -> _Progress:
        solution = latest.answer.solution
        ids = *solution.ids.tolist(), *solution.fixed.ids.tolist()
        payloads = *solution.payloads, *solution.fixed.payloads
        details = hash((ids, payloads, solution.expires_at.tobytes()))
        return cls(latest.answer.epoch, latest.sequence, details)


class PublishedCenters:
    """What one partition of the topic holds, given that every record made here gets written."""

    def __init__(
        self, partition: int, committed: Occupants, including_aborted: Occupants, end: int
    ) -> None:
        """`including_aborted` is what a consumer has that reads uncommitted, as Java's does.

        Sequence numbers start from the partition's `end`. Each record took an offset, so that is
        beyond all earlier ones, even those that compaction has removed.
        """
        self.sequence = end  # of the next record
        self.streams: dict[str, dict[int, Occupant]] = {}
        self.failures: dict[str, str] = {}  # why streams are not up to date
        self._partition = partition
        self._progress: dict[str, _Progress] = {}
        for key in committed.keys() | including_aborted.keys():
            name, slot = key
            agreed = committed.get(key) == including_aborted.get(key)
            self.streams.setdefault(name, {})[slot] = committed[key] if agreed else _UNKNOWN

    def withdraw(self, name: str, reason: str) -> Iterator[Outgoing]:
        """The records that vacate all of a stream's slots."""
        for slot in sorted(self.streams[name]):
            yield self._vacate(name, slot, reason)
        del self.streams[name]
        self.failures.pop(name, None)
        self._progress.pop(name, None)

    def update(self, name: str, latest: Publishable) -> Iterator[Outgoing]:
        """A stream that fails holds up no other, and is tried again with its next answer."""
        self.streams.setdefault(name, {})
        try:
            yield from self._changes(name, latest)
        except Exception as error:
            if name not in self.failures:
                logger.exception("cannot publish the centres of %s", name, extra={"stream": name})
            self.failures[name] = f"stream {name}: {error!r:.200}"
            self._progress.pop(name, None)
        else:
            self.failures.pop(name, None)

    def _changes(self, name: str, latest: Publishable) -> Iterator[Outgoing]:
        """The feed's changes, if it still has them all, and then whatever else differs."""
        before = self._progress.get(name)
        now = self._progress[name] = _Progress.of(latest)
        if now == before:
            return
        if before is not None and before.epoch == now.epoch:
            count = now.sequence - before.sequence
            for text in latest.changes[-count:] if 0 < count <= len(latest.changes) else ():
                change = msgspec.json.decode(text, type=SlotRecord)
                if change.center == _NULL:
                    yield self._vacate(name, change.slot, change.reason)
                else:
                    yield self._occupy(name, now.epoch, change)
        yield from self._differences(name, latest)

    def _differences(self, name: str, latest: Publishable) -> Iterator[Outgoing]:
        slots = self.streams[name]
        answer = latest.answer.describe()
        centers: list[Center | FixedCenter] = [*answer.centers, *answer.fixed]
        for slot in sorted(slots.keys() - {center.slot for center in centers}):
            yield self._vacate(name, slot, "resynced")
        for center in centers:
            text = msgspec.Raw(one_line(center))
            old = slots.get(center.slot)
            if old != (new := Occupant.of(text)):
                change = SlotRecord(
                    slot=center.slot,
                    fixed=isinstance(center, FixedCenter),
                    reason=_why_written(old, new),
                    previous_id=None if old is None else old.id,
                    center=text,
                    radius=answer.radius,
                    travel=answer.travel,
                    as_of=answer.as_of,
                )
                yield self._occupy(name, answer.epoch, change)

    def _occupy(self, name: str, epoch: str | None, change: SlotRecord) -> Outgoing:
        value = msgspec.structs.replace(change, stream=name, sequence=self.sequence, epoch=epoch)
        text = msgspec.json.encode(value)  # first, so that a failure leaves the slot as it was
        self.streams[name][change.slot] = Occupant.of(change.center)
        return self._record(name, change.slot, change.reason, text)

    def _vacate(self, name: str, slot: int, reason: str) -> Outgoing:
        self.streams[name].pop(slot, None)
        return self._record(name, slot, reason, None)

    def _record(self, name: str, slot: int, reason: str, value: bytes | None) -> Outgoing:
        headers = [
            (FORMAT_HEADER, FORMAT_VERSION),
            ("kcenter-sequence", b"%d" % self.sequence),
            ("kcenter-reason", reason.encode()),
        ]
        self.sequence += 1
        return Outgoing(self._partition, value, headers, f"{name}/{slot}".encode())


def _why_written(old: Occupant | None, new: Occupant) -> str:
    if old is None:
        return "opened"
    return "updated" if (old.id, old.position) == (new.id, new.position) else "resynced"
