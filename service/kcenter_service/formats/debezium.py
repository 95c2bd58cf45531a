"""Debezium's records, each of which tells what became of one row of a table."""

from typing import Any, NamedTuple

from kcenter_service.formats.connect import unwrap
from kcenter_service.formats.framing import Unreadable

_MESSAGE = "m"  # written to the database's log by an application, and about no row


class RowChange(NamedTuple):
    """A row before and after a change. The database may give little or nothing of `before`."""

    before: Any
    after: Any  # None if the row was deleted
    is_new: bool = False  # the row was just inserted, so no stream has an older version of it


def is_envelope(document: Any) -> bool:
    return isinstance(document, dict) and "op" in document and "source" in document


def row_change(document: Any) -> RowChange | None:
    """The change that a record describes, or None if it is about no row.

    The record is an envelope, or the bare row that the ExtractNewRecordState transform leaves.
    """
    document = unwrap(document)
    if not isinstance(document, dict):
        raise Unreadable("it is not a row of a table, nor Debezium's envelope of one")
    if not is_envelope(document) or not isinstance(document["source"], dict):
        deleted = document.get("__deleted") in ("true", True) or document.get("__op") == "d"
        return RowChange(document, None) if deleted else RowChange(None, document)
    op = document["op"]
    if op == _MESSAGE:
        return None
    if op == "t":
        raise Unreadable("the table was truncated, but its points stay until they expire")
    if op == "d":
        return RowChange(document.get("before"), None)
    if op not in ("c", "r", "u") or not isinstance(document.get("after"), dict):
        raise Unreadable(f"Debezium's envelope has the op {op!r:.20}, and no row in after")
    # A snapshot (r) may be a second one, with rows that have changed since the first.
    return RowChange(document.get("before"), document["after"], is_new=op == "c")
