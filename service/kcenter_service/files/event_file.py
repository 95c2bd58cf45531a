"""A file as batches of events."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

from kcenter.arrays import Ints
from kcenter_service.events.faults import Fault, Faults
from kcenter_service.events.schema import Event
from kcenter_service.files.errors import FileError
from kcenter_service.files.reader import Reader

_DEFAULTS = Event()


class Batch(NamedTuple):
    events: list[Event]
    rows: Ints  # where each is in the file, as a spreadsheet or an editor counts

    def error(self, index: int, fault: Fault) -> FileError:
        return FileError(f"row {self.rows[index]}: {fault}")

    def raise_first(self, faults: Faults) -> None:
        if faults:
            raise self.error(*min(faults.items()))


class EventFile(Reader):
    def batches(self) -> Iterator[Batch]:
        """The events in file order, about a megabyte of the file at a time."""
        for block, by_role in self.blocks():
            fields: list[Iterable[Any]] = [
                self.values(role, by_role[role])
                if role in by_role
                else repeat(getattr(_DEFAULTS, role))
                for role in Event.__struct_fields__
            ]
            yield Batch(list(map(Event, *fields)), block.rows)
