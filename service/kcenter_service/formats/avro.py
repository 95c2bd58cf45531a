"""Decodes Avro into dicts, lists, text and numbers."""

import io
import json
from typing import Any

import fastavro
import msgspec

from kcenter_service.formats.connect import convert_logical_types


class AvroReader:
    """Reads the data of one schema."""

    def __init__(self, schema: str, references: list[str]) -> None:
        """`references` are the schemas that it refers to, each after those that it depends on."""
        named: dict[str, Any] = {}
        for reference in references:
            fastavro.parse_schema(json.loads(reference), named)
        parsed = fastavro.parse_schema(json.loads(schema), named)
        whole = _inlined(parsed, named, set())
        _check_arrays(whole, {"null"})
        self._schema = fastavro.parse_schema(whole)
        self._connect = _as_connect(parsed, named, ()) if "io.debezium" in schema else None

    def __call__(self, data: bytes) -> Any:
        source = io.BytesIO(data)
        value = msgspec.to_builtins(fastavro.schemaless_reader(source, self._schema, None))
        if source.tell() < len(data):
            raise ValueError("bytes are left over")
        return value if self._connect is None else convert_logical_types(self._connect, value)


def _inlined(schema: Any, named: dict[str, Any], seen: set[str]) -> Any:
    """The schema with each named type defined where it is first used, as fastavro needs."""
    if isinstance(schema, str):
        is_first = schema in named and schema not in seen
        return _inlined(named[schema], named, seen) if is_first else schema
    if isinstance(schema, list):
        return [_inlined(choice, named, seen) for choice in schema]
    whole = {key: value for key, value in schema.items() if not key.startswith("__")}
    seen.add(schema.get("name", ""))
    for key in whole.keys() & {"items", "values"}:
        whole[key] = _inlined(whole[key], named, seen)
    if "fields" in whole:
        whole["fields"] = [
            field | {"type": _inlined(field["type"], named, seen)} for field in whole["fields"]
        ]
    return whole


def _check_arrays(schema: Any, empty: set[str]) -> bool:
    """Refuses an array whose items take no bytes, as a few bytes could hold billions of them.

    Returns whether this type takes no bytes, and adds the names of such types to `empty`.
    A map needs no check of its own, because each key takes a byte.
    """
    if isinstance(schema, str):
        return schema in empty
    if isinstance(schema, list):
        for choice in schema:
            _check_arrays(choice, empty)
        return False
    match schema["type"]:
        case "array":
            if _check_arrays(schema["items"], empty):
                raise ValueError("it has an array whose items take no bytes")
            return False
        case "map":
            _check_arrays(schema["values"], empty)
            return False
        case "record" | "error":
            fields = [_check_arrays(field["type"], empty) for field in schema["fields"]]
            is_empty = all(fields)
        case "fixed":
            is_empty = schema["size"] <= 0
        case kind:
            return _check_arrays(kind, empty)
    if is_empty:
        empty.add(schema["name"])
    return is_empty


def _as_connect(schema: Any, named: dict[str, Any], within: tuple[str, ...]) -> dict[str, Any]:
    """The schema in Connect's JSON form, with only what `convert_logical_types` needs.

    Avro's own logical types are left out, since fastavro has converted them already.
    `within` has the names of the enclosing records, which ends the descent into a recursive type.
    """
    if isinstance(schema, list):
        choices = [choice for choice in schema if choice != "null"]
        return _as_connect(choices[0], named, within) if len(choices) == 1 else {}
    if isinstance(schema, str):
        is_new = schema in named and schema not in within
        return _as_connect(named[schema], named, within) if is_new else {}
    if "logicalType" in schema:
        return {}
    connect = {"name": schema.get("connect.name") or schema.get("name")}
    if "items" in schema:
        connect["items"] = _as_connect(schema["items"], named, within)
    if "fields" in schema:
        inside = (*within, schema["name"])
        connect["fields"] = [
            {"field": field["name"]} | _as_connect(field["type"], named, inside)
            for field in schema["fields"]
        ]
    return connect
