"""The one reader: any format, as the values of each role or as batches of events."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from kcenter.arrays import Ints
from kcenter.metrics import position_faults
from kcenter_service.config.columns import ROLES, ColumnChoice
from kcenter_service.config.limits import DEFAULT_STREAM
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.table import EventTable
from kcenter_service.files.cells import Block, Cells, Form, Table, as_list, convert_blocks
from kcenter_service.files.delimited import Delimited, find_layout
from kcenter_service.files.errors import FileError, Skipped
from kcenter_service.files.geometry import POINT, point_columns
from kcenter_service.files.json_lines import JsonLines
from kcenter_service.files.labels import Labels, joined_groups, op, payloads
from kcenter_service.files.npy import Npy
from kcenter_service.files.numbers import Numbers
from kcenter_service.files.parquet import Parquet
from kcenter_service.files.positions import Positions, holds_lists, read_positions
from kcenter_service.files.roles import assign_roles, fold, guess_timestamp
from kcenter_service.files.source import Format, Source
from kcenter_service.files.times import Times, joined_times, read_lifetimes

ByRole = dict[str, list[Cells]]

_TIMES = ("timestamp", "expires_at")
_POSITIONS = ("coords", "lon", "lat", "geometry")
_NUMBERS = ("coords", "lon", "lat", "ttl", *_TIMES)
_WORDS = ("group", "op", "payload", "stream")
_DEFAULTS = Event()


def _open_table(source: Source, choice: ColumnChoice, format: Format, skipped: Skipped) -> Table:
    match format:
        case "parquet":
            return Parquet(source)
        case "npy":
            return Npy(source, choice)
        case "jsonl":
            return JsonLines(source, choice, skipped)
        case "csv":
            return Delimited(source, partial(find_layout, choice=choice), skipped)


class Reader:
    """Reads a file of any format by role, in one pass and in bounded memory.

    A bad header fails here, a bad row when it is reached.
    `Path("-")` is standard input. Without a `format`, the name or else the content tells it.
    """

    roles = frozenset({*ROLES.values(), "geometry"})  # the columns of other roles are ignored
    axes_first = False
    mixed = False

    def __init__(
        self, source: Path | bytes, choice: ColumnChoice | None = None, format: Format | None = None
    ) -> None:
        self._choice = choice = choice or ColumnChoice()
        self.skipped = Skipped(choice.skip_bad_rows)
        self._begun: Iterator[Block] | None = None
        with ExitStack() as resources:
            opened = Source(source, resources)
            format = format or opened.format
            if self.mixed and format == "npy":
                problem = "Gower's distance needs a table with named columns, not an .npy file"
                raise FileError(problem, "save the data as Parquet or CSV")
            self._table = _open_table(opened, choice, format, self.skipped)
            self._assign_roles()
            self._resources = resources.pop_all()
        self._numbers = Numbers(self._table.delimiter)
        self._times = Times(self._numbers, choice)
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
        assigned = assign_roles(
            self._names, self._choice, self._sample, "op" in self.roles, self.axes_first, self.mixed
        )
        self._roles = {role: columns for role, columns in assigned.items() if role in self.roles}

    def _taken(self) -> set[int]:
        return {column for columns in self._roles.values() for column in columns}

    def _wanted(self) -> set[int]:
        """The columns to read."""
        return self._taken()

    @cached_property
    def _first_block(self) -> Block | None:
        """With all its columns. It is read early only if the names do not tell their roles."""
        blocks = self._table.blocks(self._table.names)
        first = next(blocks, None)
        self._begun = chain([first] if first else [], blocks)
        return first

    def _sample(self, column: int) -> str:
        block = self._first_block
        return "" if block is None else self._cells(block, column).first_value()

    def guess_timestamp(self) -> dict[str, str]:
        """For the error of a caller that needs times, before any row is read."""
        return guess_timestamp(self._names, self._sample)

    def read[Result](self, convert: Callable[[Ints, ByRole], Result]) -> Iterator[Result]:
        """Converts the good rows of each block. `convert` gets their numbers and their cells."""
        results = convert_blocks(
            self._blocks(), lambda block: convert(block.rows, self._by_role(block)), self.skipped
        )
        empty = True
        for result in results:
            empty = False
            yield result
        if empty and self.skipped.count:
            raise FileError(f"every row is bad, such as {self.skipped.example}")

    def _blocks(self) -> Iterator[Block]:
        for block in self._begun or self._table.blocks(self._wanted()):
            if self._table.names != self._names:  # JSON Lines has brought new keys
                self._first_block = block
                self._assign_roles()
            yield block

    def _by_role(self, block: Block) -> ByRole:
        self._refuse_totals(block)
        by_role = {
            role: [self._cells(block, column) for column in columns]
            for role, columns in self._roles.items()
        }
        for role in by_role.keys() & _TIMES:
            by_role[role] = [joined_times(by_role[role])]
        self._learn(by_role)
        return by_role

    def _cells(self, block: Block, column: int) -> Cells:
        return Cells(block.column(column), [self._names.get(column, "")], block.rows, block.form)

    def _refuse_totals(self, block: Block) -> None:
        if block.form is Form.TEXT and not any(0 in self._roles.get(role, ()) for role in _WORDS):
            self._cells(block, 0).refuse_totals()

    def _learn(self, by_role: ByRole) -> None:
        """How one column writes numbers and dates settles how the others do."""
        for role in () if self._numbers.marks else _NUMBERS:
            if texts := [c.as_text() for c in by_role.get(role, ()) if c.text.type == pa.string()]:
                self._numbers.learn(Cells.joined(texts), degrees=role in ("lon", "lat"))
        if times := [cells for role in _TIMES for cells in by_role.get(role, ())]:
            self._times.learn(Cells.joined(times))

    def coords(self, parts: list[Cells], allow_missing: bool = False) -> Positions:
        first = parts[0]
        by_name = not self._choice.coords and ROLES.get(fold(first.names[0])) == "coords"
        if len(parts) == 1 and POINT.match(first.first_value()):
            if by_name:
                problem = f"column {first.names[0]!r} holds points"
                advice = "name it with {geometry} if they are in degrees, or else with {coords}"
                raise FileError(problem, advice, {"geometry": first.names[0]})
            parts = point_columns(first, degrees=False)
        elif by_name and not holds_lists(first) and (filled := first.as_text().matching("")).size:
            raise first.error(
                filled[0], "is not a list", "name the position's columns with {coords}"
            )
        return read_positions(parts, self._numbers, allow_missing)

    def degrees(self, by_role: ByRole) -> Positions:
        """Longitudes and latitudes. Under another metric, plain columns may hold any numbers."""
        shapes = by_role.get("geometry")
        if shapes:
            parts = point_columns(shapes[0], degrees=True)
        else:
            parts = by_role["lon"] + by_role["lat"]
        positions = read_positions(parts, self._numbers, allow_missing=False)
        if shapes or self.skipped.allowed:
            points = positions.values.reshape(-1, 2)
            for bad, rule in position_faults("haversine", points):
                rows = np.flatnonzero(positions.lengths)[bad]
                advice = "if these are not degrees, name the column with {coords}"
                (shapes or parts)[0].refuse(rows, f"is no place on Earth: {rule}", advice)
        return positions

    def values(self, role: str, parts: list[Cells]) -> list[Any]:
        """As an event holds them."""
        cells = parts[0]
        match role:
            case "id":
                return self._labels[cells.names[0]].read(cells)
            case "group":
                return joined_groups(parts, [self._labels[p.names[0]].read(p) for p in parts])
            case "payload":
                return payloads(cells)
            case "op":
                return cells.as_text().convert(op, "insert", "leave the column out with {ignore}")
            case "stream":
                return as_list(cells.as_text().text)
            case "ttl":
                return read_lifetimes(cells, self._numbers, self._choice.ttl_unit)
        return self._times.read(cells)


@dataclass
class Batch:
    """Some consecutive events of a file, with the row numbers that errors need."""

    bare_events: list[Event]  # without the `coords` below, which are slow to make into lists
    rows: Ints  # where each is in the file, as a spreadsheet or an editor counts
    coords: Positions | None = None
    coords_name: str = "coords"  # what the file calls them, such as "embedding"

    @cached_property
    def events(self) -> list[Event]:
        if self.coords is None:
            return self.bare_events
        pairs = zip(self.bare_events, self.coords.as_lists(), strict=True)
        return [replace(event, coords=coords) for event, coords in pairs]

    def table(self, stream: str = DEFAULT_STREAM) -> EventTable:
        """`stream` is that of the rows that name none."""
        table = EventTable.from_events(self.bare_events, stream)
        if self.coords is not None and len(self.coords.values):
            numbers, lengths = self.coords
            table.set_coords(np.where(lengths > 0, lengths, -1), numbers)
        return table

    def error(self, index: int, fault: Fault) -> FileError:
        if fault.field == "coords":
            fault = fault._replace(field=self.coords_name)
        return FileError(f"row {self.rows[index]}: {fault}")

    def raise_first(self, faults: Faults) -> None:
        if faults:
            raise self.error(*min(faults.items()))


class EventFile(Reader):
    """Reads a file's rows as the events of a stream."""

    def batches(self) -> Iterator[Batch]:
        """The events in file order, about a megabyte of the file at a time."""
        return self.read(self._batch)

    def _batch(self, rows: Ints, by_role: ByRole) -> Batch:
        places = [by_role[role][0] for role in _POSITIONS if role in by_role]
        apart = (*_POSITIONS, "expires_at")
        fields = {r: self.values(r, parts) for r, parts in by_role.items() if r not in apart}
        if expiries := by_role.get("expires_at"):
            fields["expires_at"] = self._times.read_expiries(expiries[0], fields.get("timestamp"))
        placed = np.zeros(len(rows), bool)
        coords = None
        if "coords" in by_role:
            coords = self.coords(by_role["coords"])
            placed |= coords.lengths > 0
        if by_role.keys() & {"lon", "geometry"}:
            positions = self.degrees(by_role)
            degrees = np.full((len(rows), 2), None)
            degrees[positions.lengths > 0] = positions.values.reshape(-1, 2)
            fields["lon"], fields["lat"] = degrees.T.tolist()
            placed |= positions.lengths > 0
        if places:
            inserts = np.array(fields.get("op", "insert")) == "insert"
            places[0].refuse(inserts & ~placed, "is empty, so the row has no position")
        columns: list[Iterable[Any]] = [
            fields.get(name) or repeat(getattr(_DEFAULTS, name)) for name in Event.__struct_fields__
        ]
        batch = Batch(list(islice(map(Event, *columns, strict=False), len(rows))), rows, coords)
        if len(parts := by_role.get("coords", [])) == 1:
            batch.coords_name = parts[0].names[0]
        return batch
