"""Arrow IPC streams of events, whose columns go into the event table as whole arrays."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter.arrays import Floats
from kcenter_service.events.schema import Faults, as_payload
from kcenter_service.events.table import OPS, EventTable
from kcenter_service.events.times import PER_SECOND, Spelling, TimeField
from kcenter_service.formats.arrow_ipc import check_size, read_table
from kcenter_service.packing import object_array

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
# For each field: the types that it may have, in words for an error and as a test.
_COLUMN_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("op", "stream", "payload"), _TEXT),
    **dict.fromkeys(("lon", "lat", "ttl"), _NUMBER),
    **dict.fromkeys(("id", "group"), _LABEL),
    **dict.fromkeys(("timestamp", "expires_at"), _TIME),
    "coords": ("a list of numbers", _is_vector),
}


def _plain(array: Column) -> Column:
    """Expands string views and dictionaries to plain arrays, and relabels zoned times as UTC.

    Views and dictionaries can repeat one long text many times, so the size is checked first.
    """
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
    if _types.is_timestamp(array.type) and array.type.tz:  # the named zone may not exist
        return array.view(pa.timestamp(array.type.unit, "UTC"))
    return array


def _check_type(name: str, kind: Any) -> None:
    wanted, fits = _COLUMN_TYPES[name]
    if _types.is_dictionary(kind) and name != "coords":
        kind = kind.value_type
    if not fits(kind):
        raise ValueError(f"the column {name} is {str(kind)[:60]}, but must be {wanted}")


def _event_columns(table: pa.Table) -> pa.Table:
    """The columns that are fields of an event and have values, checked and as plain arrays."""
    if not {"coords", "lon", "lat"} & set(table.column_names):
        names = ["coords" if name == "embedding" else name for name in table.column_names]
        table = table.rename_columns(names)
    columns = {}
    size = 0
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in _COLUMN_TYPES and column.null_count < len(column):
            if name in columns:
                raise ValueError(f"it has two columns named {name}")
            _check_type(name, column.type)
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
    via_numpy = _is_text(column.type) or not column.null_count  # else ints become floats
    values: list[Any] = (
        column.to_numpy(zero_copy_only=False).tolist() if via_numpy else column.to_pylist()
    )
    return values


def _set_times(events: EventTable, field: TimeField, column: Column, faults: Faults) -> None:
    if _is_number(column.type):
        events[field] = _floats(column)
        faults.add_where(events[field] == -np.inf, field, "must not be minus infinity")
    elif _types.is_timestamp(column.type):
        events[field] = _floats(column.cast(pa.int64())) / PER_SECOND[column.type.unit]
        spelling = Spelling.UTC_SECONDS if column.type.tz else Spelling.LOCAL_SECONDS
        events[f"{field}_spelling"] = spelling.value
    else:
        events.set_times(field, _objects(column), faults)


def _set_column(events: EventTable, name: str, column: Column, faults: Faults) -> None:
    match name:
        case "op":
            known = pa.array(list(OPS), column.type)
            codes = _floats(pc.index_in(column.fill_null("insert"), known))
            faults.add_where(np.isnan(codes), "op", "must be insert, delete or renew")
            events["op"] = np.nan_to_num(codes).astype(np.uint8)
        case "stream":
            alike = len(pc.unique(column)) == 1
            events.set_streams(_objects(column[:1] if alike else column), events.streams[0])
        case "id" | "group" if _types.is_signed_integer(column.type) and not column.null_count:
            events[name] = column.to_numpy().astype(np.int64, copy=False)
        case "id" | "group":
            events.set_labels(name, _objects(column))
        case "payload":
            texts = _objects(column)
            events[name] = object_array([t if t is None else bytes(as_payload(t)) for t in texts])
        case "timestamp" | "expires_at":
            _set_times(events, name, column, faults)
        case "coords":
            lengths = pc.list_value_length(column).fill_null(-1).to_numpy().astype(np.int64)
            numbers: Any = pc.list_flatten(column)
            is_float32 = _types.is_float32(numbers.type)
            events.set_coords(lengths, numbers.to_numpy() if is_float32 else _floats(numbers))
        case _:
            events[name] = _floats(column)


def decode_arrow(value: bytes, stream: str) -> EventTable:
    """The events of an Arrow stream. Null or NaN means that the event lacks the field.

    Raises ValueError if the stream as a whole is unusable.
    """
    table = _event_columns(read_table(value))
    events = EventTable.blank(table.num_rows, stream)
    faults = Faults()
    for name, column in zip(table.column_names, table.columns, strict=True):
        _set_column(events, name, column, faults)
    events.set_faults(faults)
    return events


def rows_as_json(value: bytes, rows: list[int]) -> list[bytes]:
    """Some events of a stream that `decode_arrow` takes, each with the fields that it has."""
    table = _event_columns(read_table(value)).take(rows)
    for index, field in enumerate(table.schema):
        if _types.is_timestamp(field.type):
            table = table.set_column(index, field.name, table[field.name].cast(pa.string()))
    return [
        msgspec.json.encode({name: cell for name, cell in row.items() if cell is not None})
        for row in table.to_pylist()
    ]
