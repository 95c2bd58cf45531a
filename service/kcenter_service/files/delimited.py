"""CSV and its kin: the rows below the header, as trimmed text."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kcenter_service.config.columns import ColumnChoice
from kcenter_service.files.cells import Cells, Form
from kcenter_service.files.errors import FileError
from kcenter_service.files.layout import Layout, find_layout
from kcenter_service.files.source import BLOCK_BYTES, Source, utf8
from kcenter_service.files.table import Block

_HEAD_LINES = 50
# A quote opens a cell only at its start. A final CR may be half of a CRLF.
_WHOLE_ROWS = rb'(?:(?:[^"\r\n]++|(?<=[^%s\r\n])"|"(?:[^"]++|"")*+")*+(?:\r?\n|\r(?!\Z)))*+'


class Delimited:
    def __init__(self, source: Source, choice: ColumnChoice) -> None:
        lines = source.head.splitlines(keepends=True)
        if len(source.head) == BLOCK_BYTES:
            lines.pop()  # it may be cut short
        text = [utf8(line, number) for number, line in enumerate(lines[:_HEAD_LINES], 1)]
        self._source, self._layout = source, find_layout(text, choice)
        self._header_bytes = sum(map(len, lines[: self._layout.header_line]))
        self.names, self.delimiter = self._layout.names, self._layout.delimiter

    @property
    def fraction_read(self) -> float:
        return self._source.fraction_read

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        next_row = self._layout.header_line + 1
        for text in _whole_rows(self._source.text_blocks(self._header_bytes), self.delimiter):
            utf8(text, next_row)
            cells, next_row = _parse(text, self._layout, next_row)
            if cells.rows.size and (cells := _tidy(cells)).rows.size:
                yield Block(cells.rows, partial(_column, cells), Form.TEXT)


def _column(cells: Cells, column: int) -> "pa.Array[Any]":
    return cells.text.slice(column * len(cells.rows), len(cells.rows))


def _whole_rows(blocks: Iterable[bytes], delimiter: str) -> Iterator[bytes]:
    """Arrow's own streaming reads far ahead on a thread, which a pipe would keep from ending."""
    pattern, rest = re.compile(_WHOLE_ROWS % delimiter.encode()), b""
    for block in blocks:
        if len(rest) > BLOCK_BYTES:
            raise FileError(
                f"the row that starts {rest[:60]!r} has over 1 MB; look for a quote left open"
            )
        text = rest + block
        whole = pattern.match(text, 0 if b'"' in text else text.rfind(b"\n") + 1)
        assert whole is not None
        if whole.end():
            yield text[: whole.end()]
        rest = text[whole.end() :]
    if rest:
        yield rest


def _parse(text: bytes, layout: Layout, first_row: int) -> tuple[Cells, int]:
    """The cells and the next row's number. Empty rows count, as they do in a spreadsheet."""
    skipped: list[int] = []
    ragged: list[csv.InvalidRow] = []

    def on_wrong_width(row: csv.InvalidRow) -> Literal["skip", "error"]:
        if row.text.replace(layout.delimiter, "").strip():
            ragged.append(row)
            return "error"
        skipped.append((row.number or 1) - 1)
        return "skip"

    keys = [str(column + 1) for column in range(layout.width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(text),  # type: ignore[arg-type]
            # Threads lose the row numbers.
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=keys),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_wrong_width,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise FileError(f"cannot split row {first_row} or a later one ({error})") from None
        row = ragged[0]
        raise FileError(
            f"row {first_row + (row.number or 1) - 1} ({row.text[:60]!r}) has "
            f"{row.actual_columns} cells, but the header has {layout.width}; complete or remove "
            f"the row, and put quotes around any cell that contains {layout.delimiter!r}"
        ) from None
    next_row = first_row + table.num_rows + len(skipped)
    rows = np.delete(np.arange(first_row, next_row), skipped)
    names = [layout.names.get(column, "") for column in range(layout.width)]
    columns = [column.combine_chunks() for column in table.columns]
    _check_quotes(Cells(columns[-1], names[-1:], rows), layout)
    return Cells(pa.concat_arrays(columns), names, rows), next_row


def _check_quotes(last: Cells, layout: Layout) -> None:
    """A quote left open in the last column swallows rows without making any of them ragged."""
    mark = re.escape(layout.delimiter)
    row_inside = rf"(?s)^[^[{{].*[\r\n]([^\r\n{mark}]*{mark}){{{min(layout.width - 1, 100)}}}"
    if (found := last.matching(row_inside)).size:
        raise last.error(found[0], "runs on into the rows below; close its quote")


def _tidy(cells: Cells) -> Cells:
    text = pc.utf8_trim_whitespace(cells.text)
    if not text.equals(cells.text):  # Arrow takes a quote after a space for part of the value
        text = pc.replace_substring_regex(cells.text, r'^ +"([^"]*)" *$', r"\1")
        text = pc.utf8_trim_whitespace(text)
    filled = pc.not_equal(text, pa.scalar("")).to_numpy(zero_copy_only=False)
    if filled.all():
        return cells._replace(text=text)
    keep = filled.reshape(len(cells.names), -1).any(axis=0)
    kept = np.flatnonzero(np.tile(keep, len(cells.names)))
    text = text.take(pa.array(kept, pa.int64(), mask=~filled[kept]))
    return Cells(text, cells.names, cells.rows[keep])
