"""Events as the columns of an Arrow table, which go to the engine as whole arrays."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter.arrays import Codes, Floats
from kcenter.changes import Op
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.columns import OPS, ByStream, Labels, Lists, group_by_stream
from kcenter_service.events.faults import Faults
from kcenter_service.events.schema import as_payload
from kcenter_service.events.times import PER_SECOND, TimeField, epoch_seconds, read_times
from kcenter_service.formats.arrow_ipc import check_size, read_table

Column = Any  # pyarrow's types are too many to be of use here
_types = pa.types


def _is_text(kind: Any) -> bool:
    return _types.is_string(kind) or _types.is_large_string(kind) or _types.is_string_view(kind)


def _is_number(kind: Any) -> bool:
    return _types.is_integer(kind) or _types.is_floating(kind)


def _is_vector(kind: Any) -> bool:
    listed = _types.is_list(kind) or _types.is_large_list(kind) or _types.is_fixed_size_list(kind)
    return listed and _is_number(kind.value_type)


_TEXT = "text", _is_text
_NUMBER = "a number", _is_number
_LABEL = "text or an integer", lambda kind: _is_text(kind) or _types.is_integer(kind)
_TIME = (
    "a timestamp, a number or text",
    lambda k: _types.is_timestamp(k) or _is_number(k) or _is_text(k),
)
_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("op", "stream", "payload"), _TEXT),
    **dict.fromkeys(("lon", "lat", "ttl"), _NUMBER),
    **dict.fromkeys(("id", "group"), _LABEL),
    **dict.fromkeys(("timestamp", "expires_at"), _TIME),
    "coords": ("a list of numbers", _is_vector),
}


def _plain(array: Column) -> Column:
    """Views and dictionaries can repeat one long text many times, so their size comes first."""
    if _types.is_string_view(array.type):
        views = np.frombuffer(array.buffers()[1] or b"", "<u4")
        check_size(int(views[4 * array.offset : 4 * (array.offset + len(array)) : 4].sum()))
        return array.cast(pa.large_string())
    if _types.is_dictionary(array.type):
        values = _plain(array.dictionary)
        if _is_text(values.type):
            lengths: Column = pc.binary_length(values)
            check_size(pc.sum(lengths.take(array.indices), min_count=0).as_py())
        return _plain(values.take(array.indices))
    if _types.is_timestamp(array.type) and array.type.tz:  # which need not be a zone that exists
        return array.view(pa.timestamp(array.type.unit, "UTC"))
    return array


def _event_columns(table: pa.Table) -> pa.Table:
    columns, size = {}, 0
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in _KINDS and column.null_count < len(column):
            (wanted, fits), kind = _KINDS[name], column.type
            if name in columns:
                raise ValueError(f"it has two columns named {name}")
            if _types.is_dictionary(kind) and name != "coords":
                kind = kind.value_type
            if not fits(kind):
                raise ValueError(f"the column {name} is {str(kind)[:60]}, but must be {wanted}")
            chunks = []
            for chunk in column.chunks:
                chunks.append(_plain(chunk))
                check_size(size := size + chunks[-1].nbytes)
            columns[name] = pa.chunked_array(chunks)
    if table.num_rows and not columns:
        raise ValueError("it has none of an event's columns, such as lon and lat, or coords")
    return pa.table(columns)


def _floats(column: Column) -> Floats:
    numbers: Floats = column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    return numbers


def _objects(column: Column) -> list[Any]:
    whole = _is_text(column.type) or not column.null_count  # or integers would become floats
    values: list[Any] = (
        column.to_numpy(zero_copy_only=False).tolist() if whole else column.to_pylist()
    )
    return values


class ArrowEvents:
    """A null, or a NaN, is a field that the event does not have."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._default: str | None = None

    @classmethod
    def read(cls, value: bytes) -> "ArrowEvents":
        try:
            return cls(_event_columns(read_table(value)))
        except ValueError as error:
            raise ValueError(f"not an Arrow stream of events: {error}") from None

    @classmethod
    def joined(cls, parts: Sequence["ArrowEvents"]) -> "ArrowEvents":
        """Of one schema."""
        return cls(pa.concat_tables([part.table for part in parts]))

    def __len__(self) -> int:
        return self.table.num_rows

    def _column(self, field: str) -> Column:
        return self.table[field] if field in self.table.column_names else None

    def take(self, indices: Sequence[int]) -> "ArrowEvents":
        if isinstance(indices, range):
            return ArrowEvents(self.table.slice(indices.start, len(indices)))
        return ArrowEvents(self.table.take(np.asarray(indices)))

    def address(self, rows: slice, stream: str) -> None:
        """Only records that name the same stream are joined."""
        self._default = stream

    def by_stream(self, default: str) -> ByStream:
        default = self._default or default
        if (names := self._column("stream")) is None or len(pc.unique(names)) == 1:
            name = None if names is None else names[0].as_py()
            return {default if name is None else name: range(len(self))} if len(self) else {}
        return group_by_stream(_objects(names), default)

    def ops(self, faults: Faults) -> Codes:
        if (names := self._column("op")) is None:
            return np.full(len(self), Op.INSERT.value, np.uint8)
        codes = _floats(pc.index_in(names.fill_null("insert"), pa.array(list(OPS), names.type)))
        faults.add_where(np.isnan(codes), "op", "must be insert, delete or renew")
        return np.nan_to_num(codes).astype(np.uint8)

    def labels(self, field: Literal["id", "group"]) -> Labels | None:
        if (column := self._column(field)) is None:
            return None
        if _types.is_signed_integer(column.type) and not column.null_count:
            return np.array(column.to_numpy(), np.int64)
        return _objects(column)

    def payloads(self) -> list[bytes | None] | None:
        if (column := self._column("payload")) is None:
            return None
        return [None if text is None else bytes(as_payload(text)) for text in _objects(column)]

    def times(self, field: TimeField, settings: StreamSettings, faults: Faults) -> Floats:
        if (column := self._column(field)) is None:
            return np.full(len(self), np.nan)
        if _is_number(column.type):
            seconds = epoch_seconds(_floats(column), settings.time_unit)
            faults.add_where(seconds == -np.inf, field, "must not be minus infinity")
            return seconds
        if _types.is_timestamp(column.type):
            if column.type.tz or (settings.clock == "event" and settings.timezone is None):
                return _floats(column.cast(pa.int64())) / PER_SECOND[column.type.unit]
            column = column.cast(pa.string())  # a local time has the rules of its text
        return read_times(_objects(column), field, settings, faults)

    def numbers(self, field: Literal["lon", "lat", "ttl"]) -> Floats | None:
        return None if (column := self._column(field)) is None else _floats(column)

    def coords(self) -> Lists | None:
        if (column := self._column("coords")) is None:
            return None
        lengths = pc.list_value_length(column).fill_null(-1).to_numpy().astype(np.int64)
        return Lists(lengths, _floats(pc.list_flatten(column)))

    def text(self, index: int) -> bytes:
        row = {name: self.table[name][index] for name in self.table.column_names}
        fields = {
            name: cell.cast(pa.string()).as_py() if _types.is_timestamp(cell.type) else cell.as_py()
            for name, cell in row.items()
            if cell.is_valid
        }
        return msgspec.json.encode(fields)

    def encode(self) -> bytes:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.table.schema) as writer:
            writer.write_table(self.table.combine_chunks())
        return sink.getvalue().to_pybytes()
