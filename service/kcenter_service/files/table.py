"""The rows below the header, as trimmed text, a block at a time."""

import re
from collections import deque
from collections.abc import Iterator
from typing import IO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kcenter_service.files.cells import Cells
from kcenter_service.files.errors import FileError
from kcenter_service.files.layout import Layout

BLOCK_BYTES = 1 << 20


def read_blocks(stream: IO[bytes], layout: Layout) -> Iterator[Cells]:
    """Empty rows are dropped but counted, so that numbers match those a spreadsheet shows."""
    skipped: deque[int] = deque()
    ragged: list[csv.InvalidRow] = []

    def on_wrong_width(row: csv.InvalidRow) -> Literal["skip", "error"]:
        if row.text.replace(layout.delimiter, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number or 0)
        return "skip"

    keys = [str(column + 1) for column in range(layout.width)]
    names = [layout.names.get(column, "") for column in range(layout.width)]
    next_row = layout.header_line + 1
    try:
        for batch in csv.open_csv(
            stream,
            csv.ReadOptions(
                use_threads=False,  # threads lose the row numbers
                block_size=BLOCK_BYTES,
                skip_rows=layout.header_line,
                column_names=keys,
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_wrong_width,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ):
            if not batch.num_rows:
                continue
            rows = np.arange(next_row, next_row + batch.num_rows)
            while skipped and skipped[0] <= rows[-1]:
                rows[rows >= skipped.popleft()] += 1
            next_row = rows[-1] + 1
            _check_quotes(Cells(batch.columns[-1], names[-1:], rows), layout)
            yield _tidy(Cells(pa.concat_arrays(batch.columns), names, rows))
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise FileError(
            f"row {row.number} ({row.text[:60]!r}) has {row.actual_columns} cells, but the header "
            f"has {layout.width}; complete or remove the row, and put quotes around any cell "
            f"that contains {layout.delimiter!r}"
        ) from None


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
