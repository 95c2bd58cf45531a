"""Where the table starts and what separates its cells."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from kcenter_service.config.columns import ROLES, ColumnChoice
from kcenter_service.files.errors import FileError
from kcenter_service.files.roles import fold

_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


class Layout(NamedTuple):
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
    used = {
        column
        for _, other, number, row in candidates
        if other == delimiter and number >= line
        for column, cell in enumerate(row)
        if cell.strip()
    }
    names = {column: name.strip() for column, name in enumerate(header) if column in used}
    return Layout(delimiter, line, len(header), names)
