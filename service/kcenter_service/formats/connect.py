"""Kafka Connect's envelope, and the logical types of Connect and Debezium.

A decimal is bytes and a time is an integer, and only the schema tells the scale or the unit. They
become what a person would write: a number, ISO 8601 text, or seconds for a span of time.
"""

import base64
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from kcenter_service.formats.framing import Unreadable
from kcenter_service.formats.geometry import DEGREE_SRIDS, read_point

_EPOCH = datetime(1970, 1, 1)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_NON_PRIMITIVE_KEYS = {"name", "fields", "items"}  # a primitive type's schema has none of these
_MOST_DECIMAL_BYTES = 1_000


def decimal_text(encoded: str, scale: int) -> str:
    """A decimal as text, from its unscaled value: two's complement bytes in base64."""
    data = base64.b64decode(encoded, validate=True)
    if len(data) > _MOST_DECIMAL_BYTES:
        raise ValueError(f"a decimal has over {_MOST_DECIMAL_BYTES} bytes")
    return str(Decimal(f"{int.from_bytes(data, signed=True)}E{-scale}"))


def _local_time(microseconds_each: float, count: int) -> str:
    """A count of units since 1970 as ISO 8601 text. Like the database's column, it has no zone."""
    try:
        return (_EPOCH + timedelta(microseconds=count * microseconds_each)).isoformat()
    except OverflowError:
        return "infinity" if count > 0 else "-infinity"


def _seconds(per_second: int, count: float) -> float:
    return count / per_second


def _geometry(value: dict[str, Any]) -> dict[str, Any]:
    """A PostGIS point in degrees also gets the fields of a GeoJSON Point."""
    point = read_point(base64.b64decode(value["wkb"]))
    if point is None or (value.get("srid") or point.srid) not in DEGREE_SRIDS:
        return value
    return value | {"type": "Point", "coordinates": [point.x, point.y]}


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # a placeholder for a large value that did not change
        return text


_TIME_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "org.apache.kafka.connect.data.Date": partial(_local_time, 86_400_000_000),
    "org.apache.kafka.connect.data.Timestamp": partial(_local_time, 1_000),
    "org.apache.kafka.connect.data.Time": partial(_seconds, 10**3),
    "io.debezium.time.Date": partial(_local_time, 86_400_000_000),
    "io.debezium.time.Timestamp": partial(_local_time, 1_000),
    "io.debezium.time.MicroTimestamp": partial(_local_time, 1),
    "io.debezium.time.NanoTimestamp": partial(_local_time, 1e-3),
    "io.debezium.time.Time": partial(_seconds, 10**3),
    "io.debezium.time.MicroTime": partial(_seconds, 10**6),
    "io.debezium.time.NanoTime": partial(_seconds, 10**9),
    "io.debezium.time.MicroDuration": partial(_seconds, 10**6),
    "io.debezium.time.NanoDuration": partial(_seconds, 10**9),
}
_OTHER_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "io.debezium.data.VariableScaleDecimal": lambda v: decimal_text(v["value"], v["scale"]),
    "io.debezium.data.Json": _json,
    "io.debezium.data.geometry.Point": _geometry,
    "io.debezium.data.geometry.Geometry": _geometry,
    "io.debezium.data.geometry.Geography": _geometry,
}


def _convert(schema: dict[str, Any], value: Any) -> Any:
    if value is None:
        return None
    name = schema.get("name")
    if name in _TIME_CONVERTERS and not isinstance(value, str):
        return _TIME_CONVERTERS[name](value)
    if name in _OTHER_CONVERTERS:
        return _OTHER_CONVERTERS[name](value)
    if name == _DECIMAL and isinstance(value, str):
        return decimal_text(value, int(schema["parameters"]["scale"]))
    if "fields" in schema and isinstance(value, dict):
        fields = (field for field in schema["fields"] if not _NON_PRIMITIVE_KEYS.isdisjoint(field))
        return value | {f["field"]: _convert(f, value.get(f["field"])) for f in fields}
    if "items" in schema and isinstance(value, list):
        return [_convert(schema["items"], item) for item in value]
    return value


def convert_logical_types(schema: dict[str, Any], value: Any) -> Any:
    """Makes the value's decimals and times readable. The schema is in Connect's JSON form."""
    try:
        return _convert(schema, value)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as e:
        raise Unreadable(f"a value does not fit its Connect schema ({e!r:.100})") from None


def unwrap(document: Any) -> Any:
    """The converted payload of a {"schema", "payload"} envelope. Other documents are unchanged."""
    if not isinstance(document, dict) or document.keys() != {"schema", "payload"}:
        return document
    return convert_logical_types(document["schema"] or {}, document["payload"])
