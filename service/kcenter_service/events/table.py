"""The event table: what every decoder gives, the stream log carries, and a stream applies."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple

import msgspec
import numpy as np

from kcenter.arrays import AnyArray, Coords, Floats, Ints, Mask
from kcenter.partitioned import Op
from kcenter_service.config.limits import DEFAULT_STREAM, is_stream_name
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.times import TimeField, epoch_seconds, parse_time, spell_time
from kcenter_service.packing import Arrays, object_array

OPS = {op.name.lower(): op.value for op in Op}
WHOLE_RECORD = -1  # the row of an event that has its record to itself
SHOWN_BYTES = 1_000  # of an event that is rejected
_SAMPLED_IDS = 500

_decode_vector = msgspec.json.Decoder(list[float] | None).decode


class _Column(NamedTuple):
    """A column's type, and what it holds for an event that lacks the field."""

    dtype: type
    absent: object


_NUMBERS = _Column(np.float64, np.nan)
_OBJECTS = _Column(object, None)
_CODES = _Column(np.uint8, 0)
_COLUMNS = {
    # The event's fields. Ids and groups that are all integers are int64.
    "op": _CODES,
    "stream": _Column(np.int32, 0),  # an index into the table's `streams`
    "id": _OBJECTS,
    "lon": _NUMBERS,
    "lat": _NUMBERS,
    "coords_start": _Column(np.int64, 0),  # an index into the table's `coords`
    "coords_length": _Column(np.int32, -1),
    "timestamp": _NUMBERS,
    "timestamp_spelling": _CODES,
    "expires_at": _NUMBERS,
    "expires_at_spelling": _CODES,
    "ttl": _NUMBERS,
    "group": _OBJECTS,
    "payload": _OBJECTS,
    # A delete for every stream whose name begins with the name of the event's own.
    "for_family": _Column(np.bool_, False),
    # For an event without an id: its record's key, or why that cannot stand in.
    "key": _OBJECTS,
    "key_fault": _OBJECTS,
    # For an event that could not be decoded: why not, and how it began.
    "fault_field": _OBJECTS,
    "fault_reason": _OBJECTS,
    "text": _OBJECTS,
    # Where it came from.
    "offset": _Column(np.int64, 0),
    "row": _Column(np.int32, WHOLE_RECORD),
    "record_time": _NUMBERS,
    "producer_timed": _Column(np.bool_, False),  # a producer's clock gave the record's time
    # Added when the stream log is read; see `Cursor`.
    "source": _Column(np.int32, 0),
    "written_at": _NUMBERS,
    "log_offset": _Column(np.int64, 0),
}

Rows = slice | Ints | Mask


class EventTable(msgspec.Struct):
    """A batch of events as columns, which no stream's settings have been applied to yet.

    A column that no event has is left out. `table[name]` fills it in.
    """

    length: int
    columns: Arrays
    streams: list[str]
    coords: np.ndarray  # of all events, end to end; float32 if they came so

    @classmethod
    def blank(cls, length: int, stream: str = DEFAULT_STREAM) -> EventTable:
        return cls(length, {}, [stream], np.empty(0))

    def __len__(self) -> int:
        return self.length

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> AnyArray:
        if name in self.columns:
            return self.columns[name]
        return np.full(self.length, _COLUMNS[name].absent, _COLUMNS[name].dtype)

    def __setitem__(self, name: str, values: AnyArray | float) -> None:
        if not isinstance(values, np.ndarray):
            values = np.full(self.length, values, _COLUMNS[name].dtype)
        self.columns[name] = values

    @property
    def nbytes(self) -> int:
        """About what its own events take, with their payloads."""
        coords = (
            self.coords.itemsize * int(self["coords_length"].clip(0).sum())
            if len(self.coords)
            else 0
        )
        return sum(column.nbytes for column in self.columns.values()) + coords + self.object_bytes

    @property
    def object_bytes(self) -> int:
        """The length of its text. Ids are short, so a sample of them will do."""
        total = 0
        for name, column in self.columns.items():
            if column.dtype == object:
                step = 1 + self.length // _SAMPLED_IDS if name in ("id", "key") else 1
                total += step * sum(map(length_hint, column[::step].tolist()))
        return total

    def add(self, name: str) -> AnyArray:
        """The column, kept in the table so that it can be written to."""
        return self.columns.setdefault(name, self[name])

    def take(self, rows: Rows) -> EventTable:
        if isinstance(rows, slice):
            length = len(range(self.length)[rows])
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            length = len(rows)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return EventTable(length, columns, self.streams, self.coords)

    @classmethod
    def concat(cls, tables: Sequence[EventTable]) -> EventTable:
        if len(tables) == 1:
            return tables[0]
        # Empty ones are left out, since they would turn float32 into float64.
        numbers = [table.coords for table in tables if len(table.coords)]
        coords = np.concatenate(numbers) if numbers else np.empty(0)
        joined = cls(sum(map(len, tables)), {}, [], coords)
        names = {name for table in tables for name in table.columns}
        for name in names - {"stream", "coords_start"}:
            joined[name] = np.concatenate([table[name] for table in tables])
        if "coords_start" in names:
            shifts = np.cumsum([0, *(len(table.coords) for table in tables)])
            starts = [table["coords_start"] + shifts[i] for i, table in enumerate(tables)]
            joined["coords_start"] = np.concatenate(starts)
        joined.streams = list(dict.fromkeys(chain.from_iterable(t.streams for t in tables)))
        if len(joined.streams) > 1:
            code_of = {name: code for code, name in enumerate(joined.streams)}
            codes = [np.array([code_of[s] for s in t.streams])[t["stream"]] for t in tables]
            joined["stream"] = np.concatenate(codes, dtype=np.int32)
        return joined

    def by_stream(self, existing: Iterable[str] = ()) -> Iterator[tuple[str, EventTable]]:
        """Each stream's events in their order, and the streams in the order of their first.

        Events for a family go to its streams that have events here, or are among the `existing`.
        """
        if "for_family" in self and self["for_family"].any():
            yield from self._by_family_member(existing)
            return
        if "stream" not in self:
            yield from [(self.streams[0], self)] if self.length else []
            return
        order = self["stream"].argsort(kind="stable")
        ordered = self.take(order)
        codes = ordered.columns.pop("stream")
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        stops = np.append(starts[1:], self.length)
        for i in order[starts].argsort().tolist():
            events = ordered.take(slice(starts[i], stops[i]))
            events.streams = [self.streams[codes[starts[i]]]]
            yield events.streams[0], events

    def _by_family_member(self, existing: Iterable[str]) -> Iterator[tuple[str, EventTable]]:
        codes = self["stream"]
        shared = self["for_family"]
        own: dict[str, list[int]] = {}
        for row in np.flatnonzero(~shared).tolist():
            own.setdefault(self.streams[codes[row]], []).append(row)
        families = {
            self.streams[code]: np.flatnonzero(shared & (codes == code))
            for code in np.unique(codes[shared]).tolist()
        }
        for name in dict.fromkeys([*own, *existing]):
            parts = [rows for prefix, rows in families.items() if name.startswith(prefix)]
            rows = np.sort(np.concatenate([np.array(own.get(name, []), np.int64), *parts]))
            if len(rows):
                events = self.take(rows)
                events.columns.pop("stream", None)
                events.streams = [name]
                yield name, events

    def trimmed(self) -> EventTable:
        """Without the coordinates and stream names of events that it does not have."""
        table = self.take(slice(None))
        if "stream" in self:
            is_used = np.bincount(self["stream"]) > 0
            used = np.flatnonzero(is_used)
            table.streams = [self.streams[code] for code in used.tolist()] or [DEFAULT_STREAM]
            table["stream"] = (is_used.cumsum(dtype=np.int32) - 1).take(self["stream"])
        lengths = self["coords_length"].clip(0) if len(self.coords) else np.zeros(0, np.int32)
        if (total := lengths.sum()) < len(self.coords):
            starts = lengths.cumsum() - lengths
            table.coords = self.coords[
                (self["coords_start"] - starts).repeat(lengths) + np.arange(total)
            ]
            table["coords_start"] = starts
        return table

    def check(self) -> None:
        """Raises ValueError unless it is well formed, as one that was stored might not be."""
        for name, column in self.columns.items():
            integer_labels = name in ("id", "group") and column.dtype == np.int64
            known = name in _COLUMNS and (integer_labels or column.dtype == _COLUMNS[name].dtype)
            if not known or column.shape != (self.length,):
                raise ValueError(f"the column {name[:60]} is malformed")
        if not self.streams or not all(map(is_stream_name, self.streams)):
            raise ValueError("it names no stream, or one that cannot exist")
        if self.coords.dtype not in (np.float32, np.float64) or self.coords.ndim != 1:
            raise ValueError("its coordinates are malformed")
        limits = {"op": len(OPS), "stream": len(self.streams), "coords_start": len(self.coords) + 1}
        for name in limits.keys() & self.columns.keys():
            if not 0 <= self[name].min(initial=0) <= self[name].max(initial=0) < limits[name]:
                raise ValueError(f"the column {name} is out of range")
        if "coords_length" in self:
            ends = self["coords_start"] + self["coords_length"]
            if ends.max(initial=0) > len(self.coords):
                raise ValueError("the column coords_length is out of range")

    # For decoders.

    def set_streams(self, names: list[str | None], default: str) -> None:
        if not names or names.count(names[0]) == len(names):
            self.streams = [default if not names or names[0] is None else names[0]]
            return
        named = [default if name is None else name for name in names]
        self.streams = list(dict.fromkeys(named))
        code_of = {name: code for code, name in enumerate(self.streams)}
        self["stream"] = np.fromiter(map(code_of.__getitem__, named), np.int32, len(named))

    def set_labels(self, name: str, labels: list[Any]) -> None:
        if type(labels[0]) is int and set(map(type, labels)) == {int}:
            with contextlib.suppress(OverflowError):
                self[name] = np.fromiter(labels, np.int64, len(labels))
                return
        self[name] = object_array(labels)

    def set_coords(self, lengths: Ints, numbers: Coords) -> None:
        """A length is -1 where an event has none."""
        self.coords = numbers
        self["coords_start"] = lengths.clip(0).cumsum() - lengths.clip(0)
        self["coords_length"] = lengths.astype(np.int32)

    def set_times(self, field: TimeField, times: list[Any], faults: Faults) -> None:
        """From numbers, text and None."""
        if str not in set(map(type, times)):
            self[field] = np.fromiter(times, np.float64, len(times))
            return
        numbers = list(times)
        spellings = [0] * len(times)
        for index, time in enumerate(times):
            if isinstance(time, str):
                try:
                    numbers[index], spellings[index] = parse_time(time, field)
                except ValueError as error:
                    faults.add(index, field, str(error))
                    numbers[index] = None
        self[field] = np.fromiter(numbers, np.float64, len(numbers))
        self[f"{field}_spelling"] = np.array(spellings, np.uint8)

    def set_faults(self, faults: Faults) -> None:
        if faults:
            fields = self.add("fault_field")
            reasons = self.add("fault_reason")
            for index, fault in faults.items():
                fields[index], reasons[index] = fault

    @classmethod
    def from_events(
        cls, events: list[Event], stream: str = DEFAULT_STREAM, faults: Faults | None = None
    ) -> EventTable:
        """`stream` is that of the events that name none. `faults` are the decoder's own."""
        table = cls.blank(len(events))
        faults = Faults() if faults is None else faults
        table.set_streams([event.stream for event in events], stream)
        # Spelt out, since an attribute that is known in advance is read several times faster.
        ops = [event.op for event in events]
        if ops.count("insert") < len(ops):
            table["op"] = np.fromiter(map(OPS.__getitem__, ops), np.uint8, len(ops))
        if _any_given(ids := [event.id for event in events]):
            table.set_labels("id", ids)
        if _any_given(groups := [event.group for event in events]):
            table.set_labels("group", groups)
        for name, numbers in (
            ("lon", [event.lon for event in events]),
            ("lat", [event.lat for event in events]),
            ("ttl", [event.ttl for event in events]),
        ):
            if _any_given(numbers):
                table[name] = np.fromiter(numbers, np.float64, len(numbers))
        _read_embeddings(events, faults)
        if _any_given(coords := [event.coords for event in events]):
            counts = [-1 if numbers is None else len(numbers) for numbers in coords]
            lengths = np.fromiter(counts, np.int64, len(counts))
            flat = np.fromiter(chain.from_iterable(filter(None, coords)), np.float64)
            table.set_coords(lengths, flat)
        if _any_given(timestamps := [event.timestamp for event in events]):
            table.set_times("timestamp", timestamps, faults)
        if _any_given(expiries := [event.expires_at for event in events]):
            table.set_times("expires_at", expiries, faults)
        if any(payloads := [event.payload for event in events]):
            # A copy, because a `Raw` would keep its whole record alive.
            table["payload"] = object_array([bytes(text) if text else None for text in payloads])
        table.set_faults(faults)
        return table

    # For streams.

    def faults(self) -> Faults:
        """Those that the decoder found."""
        if "fault_reason" not in self:
            return Faults()
        pairs = zip(self["fault_field"].tolist(), self["fault_reason"].tolist(), strict=True)
        return Faults({index: Fault(*pair) for index, pair in enumerate(pairs) if pair[1]})

    def times(self, field: TimeField, settings: StreamSettings, faults: Faults) -> Floats:
        """Epoch seconds, with NaN for one that is absent or has a fault."""
        if field not in self:
            return self[field]
        spellings = self.columns.get(f"{field}_spelling")
        return epoch_seconds(self[field], spellings, field, settings, faults)

    def as_json(self, index: int) -> bytes:
        """One event, as near as can be to how it came."""
        row = {name: column.item(index) for name, column in self.columns.items()}
        if row.get("text") is not None:
            return str(row["text"]).encode()
        fields: dict[str, Any] = {
            name: row.get(name) for name in ("id", "lon", "lat", "ttl", "group")
        }
        fields = {name: value for name, value in fields.items() if value == value}  # not NaN
        fields["op"] = list(OPS)[row.get("op", 0)]
        event = Event(stream=self.streams[row.get("stream", 0)], **fields)
        if row.get("coords_length", -1) >= 0:
            event.coords = self.coords[row["coords_start"] :][: row["coords_length"]].tolist()
        for field in ("timestamp", "expires_at"):
            if not np.isnan(row.get(field, np.nan)):
                setattr(event, field, spell_time(row[field], row.get(f"{field}_spelling", 0)))
        if row.get("payload") is not None:
            event.payload = msgspec.Raw(row["payload"])
        return msgspec.json.encode(event)


def _read_embeddings(events: list[Event], faults: Faults) -> None:
    for index in [index for index, event in enumerate(events) if event.embedding]:
        event = events[index]
        if event.embedding and event.coords is None and event.lon is None and event.lat is None:
            try:
                event.coords = _decode_vector(event.embedding)
            except msgspec.MsgspecError:
                faults.add(index, "embedding", "must be a list of numbers")


def _any_given(values: list[Any]) -> bool:
    return any(values[:1]) or values.count(None) < len(values)


def excerpt(text: bytes | None) -> str:
    return "null" if text is None else text[:SHOWN_BYTES].decode(errors="replace")
