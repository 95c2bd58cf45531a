"""CSV and its kin: where the header is, and the rows below it as trimmed text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from kcenter_service.config.columns import ROLES, ColumnChoice
from kcenter_service.files.cells import Block, Cells, Form
from kcenter_service.files.errors import BadRows, FileError, Skipped
from kcenter_service.files.roles import fold
from kcenter_service.files.source import BLOCK_BYTES, Source, utf8

_HEAD_LINES = 50
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
# A quote opens a cell only at its start. A final CR may be half of a CRLF.
_WHOLE_ROWS = rb'(?:(?:[^"\r\n]++|(?<=[^%s\r\n])"|"(?:[^"]++|"")*+")*+(?:\r?\n|\r(?!\Z)))*+'


class Layout(NamedTuple):
    """Where the table starts, and what separates its cells."""

    delimiter: str
    header_line: int
    width: int
    names: dict[int, str]  # by column number, without columns that have neither name nor values


def find_layout(lines: Sequence[str], choice: ColumnChoice) -> Layout:
    """Take as header the first row with the most known names, and then the most words.

    Row widths would not do: spreadsheets pad a title to the width of the table.
    """
    known = ROLES.keys() | {fold(name) for names in choice.named().values() for name in names}
    candidates = []
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong delimiter, a wide row is one oversized cell
            for row in reader:
                if filled := [cell.strip() for cell in row if cell.strip().strip(",;|")]:
                    roles = len(known.intersection(map(fold, filled)))
                    words = sum(cell[0].isalpha() for cell in filled)
                    rank = (roles, words, -reader.line_num, len(filled))
                    candidates.append((rank, delimiter, reader.line_num, row))
    if not candidates:
        raise FileError("no table found: the file needs a header row, then one row per event")
    (roles, *_), delimiter, line, header = max(candidates, key=lambda candidate: candidate[0])
    if not roles and any(_NUMBER.fullmatch(cell.strip()) for cell in header):
        raise FileError(f"line {line} holds values, not column names; add a header row above it")
    below = [row for _, mark, number, row in candidates if mark == delimiter and number > line]
    used = {column for row in (header, *below) for column, cell in enumerate(row) if cell.strip()}
    names = {column: name.strip() for column, name in enumerate(header) if column in used}
    # The rows may end in more empty cells than the header, or in fewer, but all in as many. One row
    # alone that is too long has more likely been shifted by a separator within a cell.
    ((width, _),) = Counter(map(len, below or [header])).most_common(1)
    fits = max(used) < min(width, len(header))
    return Layout(delimiter, line, width if fits else len(header), names)


class Delimited:
    """Reads CSV, TSV and their kin as a `Table`."""

    def __init__(
        self, source: Source, layout_of: Callable[[Sequence[str]], Layout], skipped: Skipped
    ) -> None:
        """`layout_of` finds the header among the first lines of the file."""
        lines = source.head.splitlines(keepends=True)
        if len(source.head) == BLOCK_BYTES:
            lines.pop()  # it may be cut short
        text = [utf8(line, number) for number, line in enumerate(lines[:_HEAD_LINES], 1)]
        self._source = source
        self._skipped = skipped
        self._layout = layout_of(text)
        self._header_bytes = sum(map(len, lines[: self._layout.header_line]))
        self.fraction_read = 0.0
        self.names = self._layout.names
        self.delimiter = self._layout.delimiter

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        next_row = self._layout.header_line + 1
        for text in _whole_rows(self._source.text_blocks(self._header_bytes), self.delimiter):
            self.fraction_read = self._source.fraction_read
            utf8(text, next_row)
            cells, next_row = _parse(text, self._layout, next_row, self._skipped)
            if cells.rows.size and (cells := _tidy(cells)).rows.size:
                yield Block(cells.rows, partial(_column, cells), Form.TEXT)
            self._skipped.raise_first()  # in case there was no row to yield


def _column(cells: Cells, column: int) -> pa.Array[Any]:
    return cells.text.slice(column * len(cells.rows), len(cells.rows))


def _whole_rows(blocks: Iterable[bytes], delimiter: str) -> Iterator[bytes]:
    """Arrow's own streaming reads far ahead on a thread, which a pipe would keep from ending."""
    pattern = re.compile(_WHOLE_ROWS % delimiter.encode())
    rest = b""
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


def _parse(text: bytes, layout: Layout, first_row: int, bad: Skipped) -> tuple[Cells, int]:
    """The cells and the next row's number. Empty rows count, as they do in a spreadsheet."""
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_wrong_width(row: arrow_csv.InvalidRow) -> Literal["skip"]:
        if row.text.replace(layout.delimiter, "").strip():
            ragged.append(row)
        skipped.append((row.number or 1) - 1)
        return "skip"

    keys = [str(column + 1) for column in range(layout.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            # Threads lose the row numbers.
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=keys),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_wrong_width,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        raise FileError(f"cannot split row {first_row} or a later one ({error})") from None
    for row in ragged:
        number = first_row + (row.number or 1) - 1
        problem = (
            f"row {number} ({row.text[:60]!r}) has {row.actual_columns} cells, not {layout.width}"
        )
        if "\n" in row.text:  # it may have swallowed good rows
            raise FileError(problem, "look for a quote left open")
        advice = f"complete it, and put quotes around any cell that contains {layout.delimiter!r}"
        bad.note(BadRows([number], problem, advice))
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
