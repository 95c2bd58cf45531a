"""Makes an event of the values that a binding's paths found, however their producer spelt them."""

import contextlib
import re
from typing import Any

import msgspec

from kcenter_service.config.bindings import Binding, lookup
from kcenter_service.events.schema import Event, Fault
from kcenter_service.formats.connect import decimal_text
from kcenter_service.formats.json import explain

_NOT_A_POINT = Fault("geojson", "is not a GeoJSON Point, or a Feature of one")
_NUMBERS = "lon", "lat", "ttl"
_EPOCH_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
# Such as 20270131 or 20270131093000, which as epoch numbers would be decades off.
_DATE_IN_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6}|\d{9})?")
_PROTOBUF_DURATION = re.compile(r"[0-9.]+s")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")
_DATE_IN_UTC = re.compile(r"\d{4}-\d\d-\d\dZ")
_MOST_DAYS = 1e6
_LONGEST_LIKELY_TTL_S = 100 * 366 * 86_400


def event_of(found: dict[str, Any], binding: Binding) -> Event | Fault:
    """`found` has the values by the names of the event's fields. This function changes it."""
    payload = found.pop("payload", None)
    if "geojson" in found:
        if (position := _geojson_position(found.pop("geojson"))) is None:
            return _NOT_A_POINT
        found["lon"], found["lat"] = position
    for field in ("timestamp", "expires_at"):
        if type(time := found.get(field)) is str:
            found[field] = _event_time(time)
    if (
        binding.format == "debezium"
        and binding.time_unit is None
        and (doubt := _doubtful_unit(found))
    ):
        return doubt
    event = _converted(found)
    if isinstance(event, Fault):  # the rarer forms of numbers are tried only now, to save time
        event = _converted(found | {name: _plain_number(found.get(name)) for name in _NUMBERS})
    if isinstance(event, Fault):
        return _with_decimal_advice(event, found) if binding.format == "debezium" else event
    if payload is not None:
        event.payload = msgspec.Raw(msgspec.json.encode(payload))
    return event


def _geojson_position(place: Any) -> tuple[Any, Any] | None:
    """The longitude and latitude of a Point, or of a Feature that holds one."""
    if lookup(place, ("type",)) == "Feature":
        place = place.get("geometry")
    if lookup(place, ("type",)) != "Point":
        return None
    return lookup(place, ("coordinates", "0")), lookup(place, ("coordinates", "1"))


def _converted(found: dict[str, Any]) -> Event | Fault:
    try:
        return msgspec.convert(found, Event, strict=False)  # numbers often come in quotes
    except msgspec.ValidationError as error:
        return explain(error)


def _doubtful_unit(found: dict[str, Any]) -> Fault | None:
    """A fault if an integer may count days or microseconds, which only a schema could tell."""
    advice = "if so turn on schemas.enable, and if not set time_unit"
    for field in ("timestamp", "expires_at"):
        if type(time := found.get(field)) is int and 0 < time < _MOST_DAYS:
            return Fault(field, f"may count days, as a date does; {advice}")
    ttl = found.get("ttl")
    if type(ttl) is int and ttl > 0 and (ttl % 1_000_000 == 0 or ttl > _LONGEST_LIKELY_TTL_S):
        return Fault("ttl", f"may count microseconds, as an interval does; {advice}")
    return None


def _event_time(text: str) -> float | str:
    """Rewrites a quoted epoch number, 2027-01-31Z or "infinity" in the form that events take."""
    if _EPOCH_NUMBER.fullmatch(text) and not _DATE_IN_DIGITS.fullmatch(text):
        return float(text)
    if _DATE_IN_UTC.fullmatch(text):
        return f"{text[:-1]}T00:00:00Z"
    return "never" if text == "infinity" else text


def _plain_number(value: Any) -> Any:
    """Spells out a decimal that carries its scale, or a Protobuf Duration."""
    if isinstance(value, dict) and value.keys() >= {"scale", "value"}:
        with contextlib.suppress(TypeError, ValueError, ArithmeticError):
            return decimal_text(value["value"], value["scale"])
    return value[:-1] if isinstance(value, str) and _PROTOBUF_DURATION.fullmatch(value) else value


def _with_decimal_advice(fault: Fault, found: dict[str, Any]) -> Fault:
    """Explains the fault of a number that Debezium has written as base64."""
    value = found.get(fault.field or "")
    if fault.field in _NUMBERS and isinstance(value, str) and _BASE64.fullmatch(value):
        advice = "turn on schemas.enable, or set decimal.handling.mode to string"
        return Fault(fault.field, f"looks like a decimal without its scale; {advice}")
    return fault
