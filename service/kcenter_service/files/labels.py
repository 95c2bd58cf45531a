"""Ids, groups and the other values that are not numbers or times."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from kcenter_service.events.schema import as_payload
from kcenter_service.files.cells import Cells, Form, as_list
from kcenter_service.files.errors import FileError

Label = int | str

GROUP_JOINT = "/"
_INTEGER = re.compile(r"^(0|-?[1-9][0-9]{0,99})$")
_WHOLE = re.compile(r"^(0|-?[1-9][0-9]{0,99})[.,]0+$")
_FRACTION = r"^-?\d+[.,]\d*[1-9]\d*$"
_ROUNDED = r"^-?\d([.,]\d+)?[eE]\+\d\d$"
_TEXT_TYPES = (pa.string(), pa.large_string())


class Labels:
    """Reads one column as typed, but for 7.0, which is how a column with gaps saves 7.

    Beside labels such as 7.5, a 7.0 is meant as it is. The first block with either decides.
    """

    def __init__(self) -> None:
        self._has_fractions: bool | None = None

    def read(self, cells: Cells) -> list[Any]:
        if cells.form is Form.TYPED and cells.text.type in _TEXT_TYPES:
            return [label or None for label in as_list(cells.text)]
        if cells.form is not Form.JSON:
            cells = cells.as_text()
        with suppress(pa.ArrowInvalid):
            integers = cells.text.cast(pa.int64())
            if integers.cast(pa.string()).equals(cells.text):
                return as_list(integers)
        if (rounded := cells.matching(_ROUNDED)).size:
            raise cells.error(rounded[0], "has lost digits as a number; save the column as text")
        if self._has_fractions is None and cells.matching(r"^-?\d+[.,]\d+$").size:
            self._has_fractions = bool(cells.matching(_FRACTION).size)
        if cells.form is Form.JSON:
            return cells.convert(self._from_json)
        return cells.convert(self._label) if cells.matching(r"^-?\d").size else as_list(cells.text)

    def _label(self, text: str) -> Label:
        number = _INTEGER.match(text) or (not self._has_fractions and _WHOLE.match(text))
        return int(number[1]) if number else text

    def _from_json(self, text: str) -> Label | None:
        if not text.startswith(('"', "[", "{")):
            return self._label(text)
        try:
            return msgspec.json.decode(text, type=str) or None
        except msgspec.DecodeError:
            raise ValueError("is not a string or an integer") from None


def joined_groups(parts: Sequence[Cells], columns: Sequence[list[Any]]) -> list[Any]:
    """One label from the labels of each column. Composed accents make look-alikes one group."""

    @cache
    def join(*labels: Label | None) -> Label | None:
        if None in labels or (len(labels) == 1 and isinstance(labels[0], int)):
            return labels[0]
        return unicodedata.normalize("NFC", GROUP_JOINT.join(map(str, labels)))

    if len(parts) > 1:
        empty = np.array([[label is None for label in labels] for labels in columns])
        for cells, gaps in zip(parts, empty & ~empty.all(axis=0), strict=True):
            cells.refuse(gaps, "is empty, but the row has other parts of a group")
    return list(map(join, *columns, strict=True))


def op(text: str) -> str:
    for name in ("insert", "delete", "renew"):
        if text.lower() == name:
            return name
    raise ValueError("is not an operation: insert, delete or renew")


def payloads(cells: Cells) -> list[Any]:
    if cells.form is not Form.TYPED or cells.text.type in _TEXT_TYPES:
        return cells.convert(as_payload, msgspec.UNSET)
    encode = msgspec.json.Encoder(enc_hook=str).encode
    try:
        values = cells.text.to_pylist()
        return [msgspec.UNSET if value is None else msgspec.Raw(encode(value)) for value in values]
    except (OverflowError, ValueError) as error:
        raise FileError(f"column {cells.names[0]!r} cannot be written as JSON ({error})") from None
