"""Cells that know their place in the file, and the values that are text."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kcenter_service.events.schema import Event
from kcenter_service.files.errors import FileError

_INTEGER = re.compile(r"^(0|-?[1-9][0-9]{0,99})$")
DEFAULTS = Event()


class Cells(NamedTuple):
    """One or more columns of a batch, end to end. Empty cells are null."""

    text: "pa.Array[Any]"
    names: list[str]
    rows: NDArray[np.int64]

    def error(self, index: int, problem: str) -> FileError:
        column, row = divmod(index, len(self.rows))
        value = self.text[index].as_py() or ""
        return FileError(
            f"row {self.rows[row]}, column {self.names[column]!r}: {value[:60]!r} {problem}"
        )

    def matching(self, pattern: str) -> NDArray[np.intp]:
        found = pc.match_substring_regex(self.text, pattern).fill_null(False)
        return np.flatnonzero(found.to_numpy(zero_copy_only=False))

    def only(self, where: NDArray[np.intp]) -> "Cells":
        """Some rows of a single column."""
        return Cells(self.text.take(where), self.names, self.rows[where])

    def convert(self, parse: Callable[[str], object], empty: object = None) -> list[Any]:
        """Parse each distinct value once. The ValueError of `parse` words the problem."""
        encoded = self.text.dictionary_encode()
        values = np.full(len(encoded.dictionary) + 1, None)
        values[-1] = empty
        codes = encoded.indices.fill_null(-1).to_numpy()
        for code, text in enumerate(as_list(encoded.dictionary)):
            try:
                values[code] = parse(text)
            except ValueError as error:
                raise self.error(int(np.argmax(codes == code)), str(error)) from None
        return list(values[codes].tolist())


def as_list(array: "pa.Array[Any]") -> list[Any]:
    """Through NumPy where it keeps the values, as that is several times faster."""
    return array.to_pylist() if array.null_count else array.to_numpy(False).tolist()


def ids(cells: Cells) -> list[Any]:
    with suppress(pa.ArrowInvalid):
        integers = cells.text.cast(pa.int64())
        if integers.cast(pa.string()).equals(cells.text):
            return as_list(integers)
    return cells.convert(_label) if cells.matching(_INTEGER.pattern).size else as_list(cells.text)


def _label(text: str) -> int | str:
    return int(text) if _INTEGER.match(text) else text


def group(text: str) -> int | str:
    """Accents are composed, so that names which look alike are one group."""
    return _label(unicodedata.normalize("NFC", text))


def op(text: str) -> str:
    for name in (DEFAULTS.op, "delete", "renew"):
        if text.lower() == name:
            return name
    raise ValueError("is not an operation; write insert, delete or renew")


def payload(text: str) -> msgspec.Raw:
    """Compact JSON, since a line break would split an event sent as JSON Lines."""
    try:
        return msgspec.Raw(msgspec.json.format(text.encode(), indent=-1))
    except (msgspec.DecodeError, RecursionError):
        return msgspec.Raw(msgspec.json.encode(text))
