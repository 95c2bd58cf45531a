"""The one reader: any format, as the values of each role or as batches of events."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

from kcenter.arrays import Ints
from kcenter_service.config.columns import ROLES, ColumnChoice
from kcenter_service.config.limits import DEFAULT_STREAM
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.table import EventTable
from kcenter_service.files.cells import Block, Cells, Form, Table, as_list
from kcenter_service.files.delimited import Delimited
from kcenter_service.files.errors import FileError
from kcenter_service.files.json_lines import JsonLines
from kcenter_service.files.labels import Labels, joined_groups, op, payloads
from kcenter_service.files.numbers import Numbers
from kcenter_service.files.parquet import Parquet
from kcenter_service.files.positions import Positions, holds_lists, read_positions
from kcenter_service.files.roles import assign_roles, fold
from kcenter_service.files.source import Format, Source
from kcenter_service.files.times import Times

ByRole = dict[str, list[Cells]]

_TIMES = ("timestamp", "expires_at")
_NUMBERS = ("coords", "lon", "lat", "ttl", *_TIMES)
_WORDS = ("group", "op", "payload", "stream")
_DEFAULTS = Event()
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


def _open_table(source: Source, choice: ColumnChoice, format: Format) -> Table:
    if format == "parquet":
        return Parquet(source)
    return JsonLines(source) if format == "jsonl" else Delimited(source, choice)


class Reader:
    """Reads a file of any format by role, in one pass and in bounded memory.

    A bad header fails here, a bad row when it is reached.
    `Path("-")` is standard input. Without a `format`, the name or else the content tells it.
    """

    roles = frozenset(ROLES.values())  # those that are read; the columns of others are ignored

    def __init__(
        self, source: Path | bytes, choice: ColumnChoice | None = None, format: Format | None = None
    ) -> None:
        self._choice = choice = choice or ColumnChoice()
        with ExitStack() as resources:
            opened = Source(source, resources)
            self._table = _open_table(opened, choice, format or opened.format)
            self._assign_roles()
            self._resources = resources.pop_all()
        self._numbers = Numbers(self._table.delimiter)
        self._times = Times(self._numbers, choice.times)
        self._labels: defaultdict[str, Labels] = defaultdict(Labels)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._resources.close()

    @property
    def columns(self) -> dict[str, list[str]]:
        """The header names taken for each role, and those "ignored"."""
        names = self._names
        taken = self._taken()
        columns = {role: [names[c] for c in columns] for role, columns in self._roles.items()}
        return columns | {"ignored": [name for c, name in names.items() if c not in taken]}

    @property
    def fraction_read(self) -> float:
        return self._table.fraction_read

    def _assign_roles(self) -> None:
        self._names = self._table.names
        assigned = assign_roles(self._names, self._choice)
        self._roles = {role: columns for role, columns in assigned.items() if role in self.roles}

    def _taken(self) -> set[int]:
        return {column for columns in self._roles.values() for column in columns}

    def blocks(self) -> Iterator[tuple[Block, ByRole]]:
        for block in self._table.blocks(self._taken()):
            if self._table.names != self._names:
                self._assign_roles()
            self._refuse_totals(block)
            by_role = {
                role: [self._cells(block, column) for column in columns]
                for role, columns in self._roles.items()
            }
            self._learn(by_role)
            yield block, by_role

    def _cells(self, block: Block, column: int) -> Cells:
        return Cells(block.column(column), [self._names.get(column, "")], block.rows, block.form)

    def _refuse_totals(self, block: Block) -> None:
        if block.form is Form.TEXT and not any(0 in self._roles.get(role, ()) for role in _WORDS):
            first = self._cells(block, 0)
            if _TOTAL.fullmatch(first.text[-1].as_py() or ""):
                raise first.error(len(block.rows) - 1, "starts a row of totals; remove the row")

    def _learn(self, by_role: ByRole) -> None:
        """How one column writes numbers and dates settles how the others do."""
        for role in () if self._numbers.marks else _NUMBERS:
            if texts := [c.as_text() for c in by_role.get(role, ()) if c.text.type == pa.string()]:
                self._numbers.learn(Cells.joined(texts), degrees=role in ("lon", "lat"))
        if times := [cells.as_text() for role in _TIMES for cells in by_role.get(role, ())]:
            self._times.learn(Cells.joined(times))

    def positions(self, parts: list[Cells], allow_missing: bool = False) -> Positions:
        first = parts[0]
        by_name = not self._choice.coords and ROLES.get(fold(first.names[0])) == "coords"
        if by_name and not holds_lists(first) and (filled := first.as_text().matching("")).size:
            advice = "name the position's columns with {coords}"
            raise first.error(filled[0], "is not a list", advice)
        return read_positions(parts, self._numbers, allow_missing)

    def values(self, role: str, parts: list[Cells]) -> list[Any]:
        """As an event holds them."""
        cells = parts[0]
        match role:
            case "coords":
                return self.positions(parts).as_lists()
            case "id":
                return self._labels[cells.names[0]].read(cells)
            case "group":
                return joined_groups(parts, [self._labels[p.names[0]].read(p) for p in parts])
            case "payload":
                return payloads(cells)
            case "op":
                return cells.as_text().convert(op, "insert")
            case "stream":
                return as_list(cells.as_text().text)
            case "timestamp" | "expires_at":
                return self._times.read(cells.as_text())
        unit = "seconds" if role == "ttl" else "degrees"
        return as_list(self._numbers.read(cells.as_text(), f"write a number of {unit}"))


class Batch(NamedTuple):
    """Some consecutive events of a file, with the row numbers that errors need."""

    events: list[Event]
    rows: Ints  # where each is in the file, as a spreadsheet or an editor counts

    def table(self, stream: str = DEFAULT_STREAM) -> EventTable:
        """`stream` is that of the rows that name none."""
        return EventTable.from_events(self.events, stream)

    def error(self, index: int, fault: Fault) -> FileError:
        return FileError(f"row {self.rows[index]}: {fault}")

    def raise_first(self, faults: Faults) -> None:
        if faults:
            raise self.error(*min(faults.items()))


class EventFile(Reader):
    """Reads a file's rows as the events of a stream."""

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
