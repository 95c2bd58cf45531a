"""JSON Lines, or a list of objects in one JSON document, as columns of JSON text.

Arrow's own JSON reader wants one type to a column, but an id may be 7 or "a7", an expiry a number
or "never", and a payload anything.
"""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter_service.config.columns import ROLES, ColumnChoice
from kcenter_service.config.limits import MAX_BODY_BYTES
from kcenter_service.files.cells import Block, Form, without
from kcenter_service.files.errors import BadRows, FileError, Skipped
from kcenter_service.files.roles import fold
from kcenter_service.files.source import BLOCK_BYTES, Source, utf8
from kcenter_service.formats.json import BAD_JSON

_MOST_CELLS = 8 * BLOCK_BYTES  # rows × keys in a block; only keys that keep changing come near it
_NULL = msgspec.Raw(b"null")
_DEEPEST_LIST = 4
_OBJECTS = re.compile(rb"\[\s*\{")
_DOCUMENT = re.compile(rb"\s*(\[|\{ *\r?\n)")  # no line of JSON Lines starts so
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Rows(NamedTuple):
    """The objects of one block, with their line numbers."""

    numbers: list[int]
    objects: list[dict[str, msgspec.Raw]]


class JsonLines:
    """Reads JSON Lines, a list of objects or GeoJSON as a `Table`."""

    delimiter = ","
    fraction_read = 0.0

    def __init__(self, source: Source, choice: ColumnChoice, skipped: Skipped) -> None:
        self._source = source
        self._skipped = skipped
        self.names: dict[int, str] = {}
        blocks = source.text_blocks(len(codecs.BOM_UTF8) * source.head.startswith(codecs.BOM_UTF8))
        first_line, _, rest = source.head.removeprefix(codecs.BOM_UTF8).strip().partition(b"\n")
        if rest and _is_json(first_line) and not choice.rows:
            rows = self._rows(_lines(blocks))
        else:
            rows = self._rows(_document(b"".join(blocks), choice))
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
            numbers = []
            objects = []
            for number, line in enumerate(lines, first):
                try:
                    if line.strip():
                        objects.append(_flattened(line))
                        numbers.append(number)
                except BAD_JSON as error:
                    shown = line[:60].decode(errors="replace")
                    problem = f"row {number} ({shown!r}) is not one JSON object ({error})"
                    self._skipped.note(BadRows([number], problem, "write one whole on each line"))
            self.names = dict(enumerate(dict.fromkeys(chain(self.names.values(), *objects))))
            if len(objects) * len(self.names) > _MOST_CELLS:
                raise FileError(f"the rows have {len(self.names)} different keys; use the same")
            first += len(lines)
            if objects:
                yield _Rows(numbers, objects)
            self._skipped.raise_first()  # in case there was no row to yield

    def _column(self, rows: _Rows, column: int) -> pa.Array[Any]:
        name = self.names[column]
        text = pa.array([bytes(row.get(name, _NULL)) for row in rows.objects], pa.string())
        return without(text, pc.equal(text, pa.scalar("null")))


def _is_json(text: bytes) -> bool:
    with suppress(*BAD_JSON):
        return bool(msgspec.json.decode(text, type=msgspec.Raw))
    return False


def _flattened(line: bytes) -> dict[str, msgspec.Raw]:
    """The properties of a GeoJSON feature are columns, beside its id and its geometry."""
    row = _decode(line)
    kind = bytes(row.get("type", b""))
    if kind == b'"Feature"' and "geometry" in row:
        properties = row.pop("properties", _NULL)
        del row["type"]
        row.pop("bbox", None)
        return row | ({} if properties == _NULL else _decode(properties))
    if kind == b'"Point"' and "coordinates" in row:
        row["geometry"] = msgspec.Raw(b'{"type":"Point","coordinates":%b}' % row.pop("coordinates"))
    return row


def _lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    rest = b""
    for block in blocks:
        if len(rest) > MAX_BODY_BYTES:
            raise FileError(f"a line has over {MAX_BODY_BYTES} bytes; write one object to a line")
        lines = (rest + block).splitlines(keepends=True)
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        yield [line.rstrip() for line in lines]
    yield [rest]


def _document(text: bytes, choice: ColumnChoice) -> Iterator[list[bytes]]:
    """The rows of a file that may be one JSON value, which has to be read whole."""
    text = text.rstrip()
    if not _DOCUMENT.match(text) and not _is_json(text):
        yield from _lines(text[at : at + BLOCK_BYTES] for at in range(0, len(text), BLOCK_BYTES))
        return
    try:
        lists = dict(_lists(text.lstrip(), []))
        path = choice.rows or _plain_list(text, lists, choice)
        if path is not None and path not in lists:
            problem = f"the lists of objects are {', '.join(map(repr, lists))[:1000] or 'missing'}"
            raise FileError(problem, "give {rows} one of them")
        rows = [text] if path is None else msgspec.json.decode(lists[path], type=list[msgspec.Raw])
    except BAD_JSON as error:
        raise FileError(f"the file is not one JSON array or object ({error})") from None
    step = max(1, len(rows) * BLOCK_BYTES // len(text))
    for start in range(0, len(rows), step):
        yield list(map(bytes, rows[start : start + step]))


def _lists(text: bytes, path: list[str]) -> Iterator[tuple[str, bytes]]:
    """The lists of objects within a JSON value, by their dotted paths."""
    if _OBJECTS.match(text):
        yield ".".join(path), text
    elif not path or (text.startswith(b"{") and len(path) < _DEEPEST_LIST):
        for key, value in _decode(text).items():
            yield from _lists(bytes(value), [*path, key])


def _plain_list(text: bytes, lists: dict[str, bytes], choice: ColumnChoice) -> str | None:
    """The path of the rows, or None if the whole document is one row."""
    if "" in lists:
        return ""
    top = _decode(text)
    if bytes(top.get("type", b"")) == b'"FeatureCollection"':
        return "features"
    named = {fold(name) for name in choice.coords or [choice.lon or "x", "geometry"]}
    if not lists or any(k in named or ROLES.get(k) in ("lon", "coords") for k in map(fold, top)):
        return None
    longest = max(lists, key=lambda path: len(lists[path]))
    problem = f"the file is one JSON object, with a list of objects at {longest!r}"
    raise FileError(problem, "choose the list with {rows}", {"rows": longest})
