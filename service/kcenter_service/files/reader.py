"""A delimited file as batches of events."""

import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from kcenter_service.events.schema import Event
from kcenter_service.files.cells import DEFAULTS, Cells, as_list, group, ids, op, payload
from kcenter_service.files.errors import FileError
from kcenter_service.files.layout import find_layout
from kcenter_service.files.numbers import Numbers
from kcenter_service.files.roles import assign_roles
from kcenter_service.files.table import BLOCK_BYTES, read_blocks
from kcenter_service.files.times import Times

_HEAD_LINES = 50
_TIMES = ("timestamp", "expires_at")
_NUMBERS = ("coords", "lon", "lat", "ttl")
_PARSERS: dict[str, Callable[[str], object]] = {
    "group": group,
    "op": op,
    "payload": payload,
    "stream": str,
}
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


class EventFile:
    """UTF-8 delimited text, gzipped if its name ends in `.gz`, read in bounded memory.

    `coords` names the position's columns. `columns` gives the header names taken for each role,
    and those "ignored". A bad header fails here; a bad row fails when its batch is reached.
    """

    def __init__(self, source: Path | bytes, coords: Sequence[str] | None = None) -> None:
        self._source = source
        self._fraction_read = 0.0
        with self._explained(), io.TextIOWrapper(self._open()[1], "utf-8-sig", newline="") as text:
            lines = [line for _ in range(_HEAD_LINES) if (line := text.readline(BLOCK_BYTES))]
        self._layout = find_layout(lines, coords)
        self._has_rows = len(lines) > self._layout.header_line or len(lines) == _HEAD_LINES
        names = self._layout.names
        self._roles = assign_roles(names, coords)
        taken = {column for columns in self._roles.values() for column in columns}
        self.columns = {role: [names[c] for c in columns] for role, columns in self._roles.items()}
        self.columns["ignored"] = [name for column, name in names.items() if column not in taken]
        self._numbers = Numbers(self._layout.delimiter)
        self._times = Times(self._numbers)
        self._passes: list[Generator[list[Event], None, None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        while self._passes:
            self._passes.pop().close()

    @property
    def fraction_read(self) -> float:
        """How much of the source, as stored, the batches so far cover."""
        return self._fraction_read

    def batches(self) -> Iterator[list[Event]]:
        """The events in file order, about a megabyte of text at a time."""
        self._passes.append(batches := self._read())
        return batches

    def _read(self) -> Generator[list[Event], None, None]:
        with self._explained():
            # Arrow reads tens of blocks ahead, so a second stream keeps step to measure progress.
            stored, gauge = self._open()
            with gauge:
                for block in read_blocks(self._open()[1], self._layout) if self._has_rows else ():
                    gauge.read_buffer(BLOCK_BYTES)
                    self._fraction_read = stored.tell() / stored.size()
                    if block.rows.size:
                        yield self._events(block)
        self._fraction_read = 1.0

    def _open(self) -> tuple[pa.NativeFile, Any]:
        """The source as stored, and the text within it."""
        if isinstance(self._source, bytes):
            reader = pa.BufferReader(self._source)
            return reader, reader
        stored = pa.OSFile(str(self._source), "r")
        gzipped = self._source.suffix.lower() == ".gz"
        return stored, pa.CompressedInputStream(stored, "gzip") if gzipped else stored

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(
                f"cannot read the file ({error}); check the path, and that a .gz is complete gzip"
            ) from None
        except (UnicodeDecodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
                raise FileError(f"the file is not UTF-8 ({error}); save it as CSV UTF-8") from None
            raise FileError(
                f"cannot split the file into rows ({error}); "
                "look for a quote left open, or a row of over 1 MB"
            ) from None

    def _events(self, block: Cells) -> list[Event]:
        count = len(block.rows)
        first = block.text[count - 1].as_py()
        if _TOTAL.fullmatch(first or "") and [0] not in map(self._roles.get, _PARSERS):
            raise block.error(count - 1, "starts a row of totals, not an event; remove the row")
        by_role = {
            role: Cells(
                pa.concat_arrays([block.text.slice(column * count, count) for column in columns]),
                self.columns[role],
                block.rows,
            )
            for role, columns in self._roles.items()
        }
        learning = not self._numbers.marks
        for role, cells in by_role.items():
            if learning and role in _NUMBERS + _TIMES:
                self._numbers.learn(cells, degrees=role in ("lon", "lat"))
            if role in _TIMES:
                self._times.learn(cells)
        fields: list[Iterable[Any]] = [
            self._values(role, by_role[role])
            if role in by_role
            else repeat(getattr(DEFAULTS, role))
            for role in Event.__struct_fields__
        ]
        return list(map(Event, *fields))

    def _values(self, role: str, cells: Cells) -> list[Any]:
        if role in _PARSERS:
            return cells.convert(_PARSERS[role], getattr(DEFAULTS, role))
        if role in _TIMES:
            return self._times.read(cells)
        if role == "coords":
            return self._positions(cells)
        return ids(cells) if role == "id" else as_list(self._numbers.read(cells))

    def _positions(self, cells: Cells) -> list[Any]:
        fix = "give a number, or name the position's columns with --coords"
        values = self._numbers.read(cells, fix).to_numpy(zero_copy_only=False)
        values = values.reshape(len(cells.names), -1)
        empty = np.isnan(values)
        absent = empty.all(axis=0)
        if (gaps := np.flatnonzero(empty & ~absent)).size:
            raise cells.error(gaps[0], f"is empty, but the row has other coordinates; {fix}")
        positions: list[Any] = values.T.tolist()
        for row in np.flatnonzero(absent):
            positions[row] = None
        return positions
