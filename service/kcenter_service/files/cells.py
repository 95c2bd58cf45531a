"""What every format is read as: tables, blocks of rows, and cells that know their place."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kcenter.arrays import Ints, Mask
from kcenter_service.events.times import PER_SECOND
from kcenter_service.files.errors import NAME_THE_POSITION, BadRows, FileError, Skipped

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


class Form(Enum):
    """How a format holds its cells."""

    TEXT = auto()
    JSON = auto()  # each cell is the text of one JSON value
    TYPED = auto()  # of any Arrow type


class Cells(NamedTuple):
    """One or more columns of a batch, end to end. Empty cells are null."""

    text: pa.Array[Any]
    names: list[str]
    rows: NDArray[np.int64]
    form: Form = Form.TEXT
    are_items: bool = False  # of one column of lists; `rows` then has each row once for each item

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        names = [name for part in parts for name in part.names]
        return parts[0]._replace(text=pa.concat_arrays([p.text for p in parts]), names=names)

    def as_text(self) -> Cells:
        """One column, as a CSV file would hold it."""
        if self.form is Form.TEXT:
            return self
        if self.form is Form.JSON:
            escaped = self.matching(r"\\").size
            text: Any = (
                pa.array(self.convert(_unquoted), pa.string())
                if escaped
                else pc.utf8_trim(self.text, '"')
            )
        else:
            try:
                text = _spelled(self.text)
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                problem = f"column {self.names[0]!r} holds {self.text.type}, not numbers or text"
                raise FileError(problem, NAME_THE_POSITION) from None
        text = pc.utf8_trim_whitespace(text)
        return self._replace(text=without(text, pc.equal(text, pa.scalar(""))), form=Form.TEXT)

    def spelled(self) -> list[str | None]:
        """Typed cells of any kind as text: bytes in hexadecimal, and the rest as JSON."""
        encode = msgspec.json.Encoder(enc_hook=str).encode
        try:
            values = [v.hex() if isinstance(v, bytes) else v for v in self.text.to_pylist()]
            return [v if v is None or isinstance(v, str) else encode(v).decode() for v in values]
        except (OverflowError, ValueError) as error:
            raise FileError(f"column {self.names[0]!r} cannot be read ({error})") from None

    def first_value(self) -> str:
        """How the first cell that is not empty begins."""
        with suppress(FileError, pa.ArrowException):
            for value in self._replace(text=self.text.drop_null()[:1]).spelled():
                return (value or "").strip('"')[:200]
        return ""

    def refuse(self, bad: Mask | NDArray[np.intp], problem: str, advice: str = "") -> None:
        """Raises if there are bad cells, whose rows the user may choose to skip."""
        if (found := np.flatnonzero(bad) if bad.dtype == bool else bad).size:
            rows = np.unique(self.rows[found % len(self.rows)])
            raise BadRows(rows, self.error(self._topmost(found), problem).problem, advice)

    def refuse_totals(self) -> None:
        """Raises if this column ends in the label of a spreadsheet's row of totals."""
        if self.form is Form.TEXT and _TOTAL.fullmatch(self.text[-1].as_py() or ""):
            self.refuse(self.rows == self.rows[-1], "starts a row of totals", "remove it")

    def _topmost(self, indices: NDArray[Any]) -> int:
        """The one in the earliest row. With several columns, that need not be the lowest index."""
        return int(indices[np.argmin(indices % len(self.rows))])

    def error(self, index: int, problem: str, advice: str = "") -> FileError:
        """For a cell that puts the reading of the whole file in doubt."""
        column, row = divmod(index, len(self.rows))
        cell = self.text.slice(index, 1)
        try:
            value = "" if cell.null_count else str(cell[0])
        except OverflowError, ValueError:  # a time that Python has no date for
            value = str(cell.type)
        place = f"row {self.rows[row]}, column {self.names[column]!r}"
        if self.are_items:
            place += f", item {row - self.rows.searchsorted(self.rows[row]) + 1}"
            value = "null" if cell.null_count else value
        return FileError(f"{place}: {value[:60]!r} {problem}", advice)

    def matching(self, pattern: str) -> NDArray[np.intp]:
        found = pc.match_substring_regex(self.text, pattern).fill_null(False)
        return np.flatnonzero(found.to_numpy(zero_copy_only=False))

    def only(self, where: Mask) -> Cells:
        """Some rows of one column."""
        return self._replace(text=self.text.filter(where), rows=self.rows[where])

    def read_apart(self, pattern: str, read: Read, read_others: Read) -> list[Any]:
        """Reads the cells of one column that match in one way, and the others in another."""
        matches = np.zeros(len(self.rows), bool)
        matches[self.matching(pattern)] = True
        values = np.full(len(self.rows), None)
        for where, reader in (matches, read), (~matches, read_others):
            values[where] = np.array(reader(self.only(where)), dtype=object)
        return list(values.tolist())

    def convert(
        self, parse: Callable[[str], object], empty: object = None, advice: str = ""
    ) -> list[Any]:
        """Parse each distinct value once. A ValueError words a bad cell, a FileError a doubt."""
        encoded = self.text.dictionary_encode()
        values = np.full(len(encoded.dictionary) + 1, None)
        values[-1] = empty
        codes = encoded.indices.fill_null(-1).to_numpy()
        problems = {}
        for code, text in enumerate(as_list(encoded.dictionary)):
            try:
                values[code] = parse(text)
            except FileError as doubt:
                index = int(np.argmax(codes == code))
                raise self.error(index, doubt.problem, doubt.advice) from None
            except ValueError as error:
                problems[code] = str(error)
        if problems:
            bad = np.flatnonzero(np.isin(codes, list(problems)))
            self.refuse(bad, problems[codes[self._topmost(bad)]], advice)
        return list(values[codes].tolist())


Read = Callable[[Cells], list[Any]]


class Block(NamedTuple):
    """Some consecutive rows of a table, to be taken a column at a time."""

    rows: Ints  # as the user would count them, from 1
    column: Callable[[int], pa.Array[Any]]
    form: Form

    def without(self, rows: Ints | list[int]) -> Block:
        kept = np.flatnonzero(~np.isin(self.rows, rows))
        return Block(self.rows[kept], lambda column: self.column(column).take(kept), self.form)


class Table(Protocol):
    """What each format offers the reader: named columns, a block of rows at a time."""

    names: dict[int, str]  # by column number. JSON Lines may add to them with each block
    delimiter: str
    fraction_read: float

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        """None is empty. A format may leave out the columns that are not wanted."""


def convert_blocks[Result](
    blocks: Iterable[Block], convert: Callable[[Block], Result], skipped: Skipped
) -> Iterator[Result]:
    """Converts the good rows of each block, and gives the bad ones to `skipped`.

    `convert` stops at the first check that fails, so it is run again without those rows until it
    succeeds. Only then is it known which bad row comes first in the file.
    """
    for block in blocks:
        results: list[Result] = []
        while block.rows.size and not results:
            try:
                results.append(convert(block))
            except BadRows as error:
                skipped.note(error)
                block = block.without(error.rows)
            except FileError:
                skipped.raise_first()  # the rest may be in doubt only for want of the bad rows
                raise
        skipped.raise_first()
        yield from results


def as_list(array: pa.Array[Any]) -> list[Any]:
    """Through NumPy where it keeps the values, as that is several times faster."""
    return array.to_pylist() if array.null_count else array.to_numpy(False).tolist()


def without(text: pa.Array[Any], blanks: pa.BooleanArray) -> pa.Array[Any]:
    """The text, with null where `blanks` is true."""
    kept: pa.Array[Any] = pc.if_else(blanks, pa.scalar(None, pa.string()), text)
    return kept


def is_list(array: pa.Array[Any]) -> bool:
    return type(array) in (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def _unquoted(text: str) -> str:
    try:
        return msgspec.json.decode(text, type=str) if text.startswith('"') else text
    except msgspec.DecodeError as error:
        raise ValueError(f"is not text ({error})") from None


def _spelled(values: Any) -> pa.Array[Any]:
    """Times become ISO 8601, since the unit of an epoch number would be told by its size."""
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us", values.type.tz and "UTC"), safe=False)
    elif pa.types.is_duration(values.type):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        values = pc.divide(ticks, pa.scalar(PER_SECOND[values.type.unit]))
    elif pa.types.is_floating(values.type):
        values = pa.array(values.to_numpy(zero_copy_only=False), pa.float64(), from_pandas=True)
    text: pa.Array[Any] = values.cast(pa.string())
    return text
