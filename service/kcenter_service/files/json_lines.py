"""JSON Lines, or one JSON array of objects, as columns of JSON text.

Arrow's own JSON reader wants one type to a column, but an id may be 7 or "a7", an expiry a number
or "never", and a payload anything.
"""

import codecs
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter_service.config.limits import MAX_BODY_BYTES
from kcenter_service.files.cells import Block, Form, without
from kcenter_service.files.errors import FileError
from kcenter_service.files.source import BLOCK_BYTES, Source, utf8
from kcenter_service.formats.json import BAD_JSON

_MOST_CELLS = 8 * BLOCK_BYTES  # rows × keys in a block; only keys that keep changing come near it
_NULL = msgspec.Raw(b"null")
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Rows(NamedTuple):
    """The objects of one block, with their line numbers."""

    numbers: list[int]
    objects: list[dict[str, msgspec.Raw]]


class JsonLines:
    """Reads JSON Lines, or one array of objects, as a `Table`."""

    delimiter = ","
    fraction_read = 0.0

    def __init__(self, source: Source) -> None:
        self._source = source
        self.names: dict[int, str] = {}
        blocks = source.text_blocks(len(codecs.BOM_UTF8) * source.head.startswith(codecs.BOM_UTF8))
        is_array = source.head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        rows = self._rows(_elements(blocks) if is_array else _lines(blocks))
        self._all_rows = chain(list(islice(rows, 1)), rows)  # the first ones give the names
        if not self.names:
            raise FileError('the file has no rows; write one to a line, as {"lon": 2, "lat": 48}')

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        for rows in self._all_rows:
            self.fraction_read = self._source.fraction_read
            yield Block(np.array(rows.numbers), partial(self._column, rows), Form.JSON)

    def _rows(self, blocks: Iterable[list[bytes]]) -> Iterator[_Rows]:
        first = 1
        for lines in blocks:
            utf8(b"\n".join(lines), first)
            numbers = [number for number, line in enumerate(lines, first) if line.strip()]
            objects = [_object(lines[number - first], number) for number in numbers]
            self.names = dict(enumerate(dict.fromkeys(chain(self.names.values(), *objects))))
            if len(objects) * len(self.names) > _MOST_CELLS:
                raise FileError(f"the rows have {len(self.names)} different keys; use the same")
            first += len(lines)
            if objects:
                yield _Rows(numbers, objects)

    def _column(self, rows: _Rows, column: int) -> "pa.Array[Any]":
        name = self.names[column]
        text = pa.array([bytes(row.get(name, _NULL)) for row in rows.objects], pa.string())
        return without(text, pc.equal(text, pa.scalar("null")))


def _object(line: bytes, number: int) -> dict[str, msgspec.Raw]:
    try:
        return _decode(line)
    except BAD_JSON as error:
        raise FileError(
            f"row {number} ({line[:60].decode(errors='replace')!r}) is not one JSON object "
            f"({error}); write each object whole, on a line of its own"
        ) from None


def _lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    rest = b""
    for block in blocks:
        if len(rest) > MAX_BODY_BYTES:
            raise FileError(f"a line has over {MAX_BODY_BYTES} bytes; write one object to a line")
        lines = (rest + block).splitlines(keepends=True)
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        yield [line.rstrip() for line in lines]
    yield [rest]


def _elements(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """An array has to be read whole."""
    text = b"".join(blocks)
    try:
        elements = msgspec.json.decode(text, type=list[msgspec.Raw])
    except BAD_JSON as error:
        raise FileError(f"the file is not one JSON array of objects ({error})") from None
    step = max(1, len(elements) * BLOCK_BYTES // len(text))
    for start in range(0, len(elements), step):
        yield list(map(bytes, elements[start : start + step]))
