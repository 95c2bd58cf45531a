"""Applies the paths and rules of one binding to parsed records, which gives events."""

import contextlib
from typing import Any

import numpy as np

from kcenter.arrays import Id, Ints
from kcenter_service.config.bindings import Binding, NameTemplate, Path, lookup
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.table import WHOLE_RECORD, EventTable
from kcenter_service.events.validate import validate
from kcenter_service.formats.debezium import RowChange, is_envelope, row_change
from kcenter_service.formats.framing import (
    Schemas,
    Unreadable,
)
from kcenter_service.formats.keys import SHARED_KEY, Keys
from kcenter_service.formats.values import event_of
from kcenter_service.log.base import Record

Reading = tuple[str, Event | Fault]  # the name of a stream, and an event or a fault for it


class DeleteIfRejected(Event, gc=False):
    """Deletes the old point of an updated row, in case the insert that follows is invalid.

    A valid insert replaces the point by itself, so the decoder then drops this delete.
    """


class BindingReader:
    """Turns parsed records into the events of one binding.

    A binding with `stream = "orders-{city}"` feeds a family of streams. If a record does not tell
    its city, it goes to `fallback_stream`, the prefix "orders-". A delete sent there applies to
    all the family's streams, and a fault is listed under that name.
    """

    def __init__(self, binding: Binding, schemas: Schemas | None) -> None:
        self.binding = binding
        self.fallback_stream = binding.prefix or binding.stream
        self._settings = StreamSettings(**binding.settings)
        self._template = NameTemplate.parse(binding.stream)
        self._paths = binding.fields.paths
        self._id_path = binding.fields.id
        self._id_name = self._id_path[-1] if self._id_path else None
        self._keys = Keys(binding.key_format, binding.key, self._id_name, schemas)
        self._is_debezium = binding.format == "debezium"
        self._takes_keys = binding.takes_id_from_key
        # Paths may also lead into Debezium's envelope by themselves, as `payload.after.id` does.
        envelopes = (
            path[: path.index("after")] for path in self._paths.values() if "after" in path
        )
        self._envelope_path = next(envelopes, None)

    def read(self, document: Any, record: Record, row: int) -> list[Reading]:
        """The events of one document. `row` is its index in the record, or `WHOLE_RECORD`."""
        try:
            if self._is_debezium:
                change = row_change(document)
                return [] if change is None else self._read_change(change, record, row)
            if self._envelope_path is not None:
                envelope = lookup(document, self._envelope_path)
                if is_envelope(envelope) and envelope["op"] == "d":
                    return self._read_plain_delete(envelope, record, row)
        except Unreadable as error:
            return [(self.fallback_stream, Fault(None, str(error)))]
        if any(rule.holds(document) for rule in self.binding.delete_when):
            return [self._delete(document, record, row, self._stream_of(document))]
        if all(rule.holds(document) for rule in self.binding.only_when):
            return [self._insert(document, record, row)]
        return []

    def read_tombstone(self, record: Record) -> list[Reading]:
        if self.binding.mode == "compact":
            return []
        try:
            ids = self.ids_in_key(record)
        except Unreadable as error:
            fault = Fault("id", f"a tombstone needs the id as its key, but {error}")
            return [(self.fallback_stream, fault)]
        stream = self._stream_in_key(record)
        return [(stream, Event("delete", id=id)) for id in ids]

    def ids_in_key(self, record: Record) -> list[Id]:
        """The ids that a tombstone with this key deletes. Raises `Unreadable` if there are none."""
        if not self._takes_keys:
            return [self._id_field_in_key(record)]
        ids = [self._key_as_id(record)]
        if self._id_path is not None:  # the point has the key as its id only if it had none
            with contextlib.suppress(Unreadable):
                ids.append(self._id_field_in_key(record))
        return list(dict.fromkeys(ids))

    def subject(self, document: Any) -> Any:
        """The part of a document where the paths start: for Debezium the row, else all of it."""
        if not self._is_debezium:
            return document
        with contextlib.suppress(Unreadable):
            if change := row_change(document):
                return change.after or change.before
        return None

    @property
    def paths(self) -> list[Path]:
        """Every path that the binding uses, in its fields, its stream's name and its rules."""
        rules = (*self.binding.delete_when, *self.binding.only_when)
        paths = [*self._paths.values(), *self._template.paths, *(rule.path for rule in rules)]
        return list(dict.fromkeys(paths))

    # Debezium's changes.

    def _read_change(self, change: RowChange, record: Record, row: int) -> list[Reading]:
        """Keeps the stream equal to the rows that meet its rules.

        An update is a delete of the old point, and then an insert if the row still meets them.
        """
        before, after, is_new = change
        if after is None:
            return [self._delete(before, record, row, self._stream_in_key(record), timed=False)]
        wanted = all(rule.holds(after) for rule in self.binding.only_when)
        wanted &= not any(rule.holds(after) for rule in self.binding.delete_when)
        if is_new:
            return [self._insert(after, record, row)] if wanted else []
        if not wanted:
            return [self._delete_old_point(change, record, row)]
        insert = self._insert(after, record, row)
        old_stream, delete = self._delete_old_point(change, record, row)
        if isinstance(delete, Fault):
            return [insert]
        if self._replaces_if_valid(insert, (old_stream, delete)):
            delete = DeleteIfRejected("delete", id=delete.id)
        return [(old_stream, delete), insert]

    def _delete_old_point(self, update: RowChange, record: Record, row: int) -> Reading:
        """The old id comes from `before` if the database has sent it, and else from `after`."""
        stream = self._stream_in_key(record)
        if stream == self.fallback_stream:
            stream = self._stream_of(update.before)
        old_id = None if self._id_path is None else lookup(update.before, self._id_path)
        document = update.after if old_id is None else update.before
        return self._delete(document, record, row, stream, timed=False)

    def _replaces_if_valid(self, insert: Reading, delete: Reading) -> bool:
        """Whether a valid insert makes the delete needless. A delete could move a centre.

        The delete stays if the insert has its own timestamp, since an older one would be ignored.
        It also stays if only the stream's owner can validate the insert, as that depends on the
        dimension of the stream's first points or on its event clock.
        """
        stream, new = insert
        old_stream, old = delete
        return (
            isinstance(new, Event)
            and isinstance(old, Event)
            and (stream, new.id, new.timestamp) == (old_stream, old.id, None)
            and not ("coords" in self._paths and self._settings.shape is None)
            and not ("timestamp" in self._paths and self._settings.clock == "event")
        )

    def valid_rows(self, events: EventTable, rows: Ints) -> Ints:
        """Which of the rows are valid events under this binding's stream settings."""
        parts = validate(events.take(rows), self._settings, {}, Faults())
        return np.concatenate([rows[:0], *(rows[valid.indices] for valid in parts)])

    def _read_plain_delete(self, envelope: Any, record: Record, row: int) -> list[Reading]:
        """Reads Debezium's delete for a `plain` binding whose paths lead into `after`.

        A delete has its row in `before`, so the row is moved to where the paths expect it.
        """
        if self.binding.mode == "compact":
            return []
        document = envelope | {"after": envelope.get("before")}
        for step in reversed(self._envelope_path or ()):
            document = {step: document}
        return [self._delete(document, record, row, self._stream_in_key(record), timed=False)]

    # Inserts and deletes.

    def _insert(self, document: Any, record: Record, row: int) -> Reading:
        stream = self.fallback_stream
        if self._template.paths:
            try:
                stream = self._template.fill([lookup(document, p) for p in self._template.paths])
            except ValueError as error:
                return stream, Fault("stream", str(error))
        found = {name: lookup(document, path) for name, path in self._paths.items()}
        if found.get("id") is None:
            if self._takes_keys and (record.key or self._is_debezium):
                return stream, self._with_id_of_key(found, record, row)
            if self._id_path is not None and not self._takes_keys:
                return stream, Fault("id", f"the record has nothing at {'.'.join(self._id_path)}")
        return stream, event_of(found, self.binding)

    def _delete(
        self, document: Any, record: Record, row: int, stream: str, timed: bool = True
    ) -> Reading:
        """`timed` takes the delete's timestamp from the document.

        Pass False for a table's row, whose timestamp does not say when it was deleted.
        """
        found: dict[str, Any] = {"op": "delete"}
        for name in self._paths.keys() & ({"id", "timestamp"} if timed else {"id"}):
            found[name] = lookup(document, self._paths[name])
        if found.get("id") in (None, ""):
            return stream, self._with_id_of_key(found, record, row)
        return stream, event_of(found, self.binding)

    def _with_id_of_key(self, found: dict[str, Any], record: Record, row: int) -> Event | Fault:
        try:
            if row != WHOLE_RECORD:
                raise Unreadable(SHARED_KEY)
            id = (
                self._key_as_id(record)
                if self._takes_keys
                else self._id_field_in_key(record, by_name=True)
            )
        except Unreadable as error:
            return Fault("id", f"is missing, and {error}")
        return event_of(found | {"id": id}, self.binding)

    # Ids in keys.

    def _key_as_id(self, record: Record) -> Id:
        """The id under `id_from_key`: the value at the path `key`, or else the whole key."""
        if self.binding.key is not None:
            return self._keys.id(record)
        return self._keys.whole(record, parsed=self._is_debezium)

    def _id_field_in_key(self, record: Record, by_name: bool = False) -> Id:
        """The key's copy of the id at `fields.id`, for a record whose value lacks it.

        Unless `key` gives its path, a key may hold some other value than the id. So a field named
        like the id is required of a Debezium key that has fields, and with `by_name` of any key
        of a plain binding.
        """
        if self.binding.key is None and (by_name or self._is_debezium):
            content = self._keys.content(record)
            named = isinstance(content, dict) and self._id_name in content
            if not named and (isinstance(content, dict) or not self._is_debezium):
                raise Unreadable(
                    f"the key has no field {self._id_name}; set key to the path of the id in it"
                    + ", or leave fields.id out" * self._is_debezium
                )
        return self._keys.id(record)

    # Names of streams.

    def _stream_of(self, document: Any) -> str:
        with contextlib.suppress(ValueError):
            return self._template.fill([lookup(document, path) for path in self._template.paths])
        return self.fallback_stream

    def _stream_in_key(self, record: Record) -> str:
        """The stream's name from the fields of the key, or `fallback_stream` if it lacks them."""
        if paths := self._template.paths:
            with contextlib.suppress(Unreadable, ValueError):
                content = self._keys.content(record)
                return self._template.fill([lookup(content, path[-1:]) for path in paths])
        return self.fallback_stream
