"""Numbers with a decimal point or a decimal comma."""

import math
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kcenter_service.files.cells import Cells

_FORM = r"^[+-]?(\d*|[1-9]\d{0,2}([G ']\d{3})+)([M]\d*)?([eE][+-]?\d+)?$"
_FORMS = {
    ".": re.compile(_FORM.replace("M", ".").replace("G", ",")),
    ",": re.compile(_FORM.replace("M", ",").replace("G", ".")),
}
_DECIMALS_OR_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[%s]\d{3}$"


class Numbers:
    """Reads 1,234 and 1.234 only when the rest of the file shows which mark is decimal."""

    def __init__(self, delimiter: str) -> None:
        self.marks: set[str] = set()
        # Spreadsheets write semicolons where the comma is decimal, so there a point needs proof.
        self._assumed = set() if delimiter == ";" else {"."}

    def learn(self, cells: Cells, degrees: bool) -> None:
        """Note the marks that can only be decimal, as any must be in a longitude or latitude."""
        for mark, form in _FORMS.items():
            marked = cells._replace(text=cells.text.filter(pc.match_substring(cells.text, mark)))
            doubtful = 0 if degrees else marked.matching(_DECIMALS_OR_THOUSANDS % mark).size
            if marked.matching(form.pattern).size > doubtful:
                self.marks.add(mark)

    def read(self, cells: Cells, fix: str) -> pa.Array[Any]:
        marks = self.marks or self._assumed
        if marks == {"."} and (values := _finite(cells.text)) is not None:
            return values
        cells = cells._replace(text=pc.replace_substring(cells.text, "−", "-"))
        doubtful = {".": ",", ",": "."}.get("".join(marks), ".,")
        if (found := cells.matching(_DECIMALS_OR_THOUSANDS % doubtful)).size:
            raise cells.error(
                found[0],
                "is ambiguous, as its mark may set off decimals or thousands; save the file "
                "comma-separated, with decimal points and no thousands separators",
            )
        if (values := _finite(pc.replace_substring(cells.text, ",", "."))) is not None:
            return values
        return pa.array(cells.convert(_parse, advice=fix), pa.float64())


def _finite(text: pa.Array[Any]) -> pa.Array[Any] | None:
    with suppress(pa.ArrowInvalid):
        values = text.cast(pa.float64())
        if pc.all(pc.is_finite(values), min_count=0).as_py():
            return values
    return None


def _parse(text: str) -> float:
    text = re.sub(r"\s", " ", text)
    # A lone comma or point is decimal here: `read` has refused those that might not be.
    lone = re.fullmatch(r"[^.,]*([.,])[^.,]*", text)
    for mark, form in _FORMS.items():
        if form.match(text) and (not lone or lone[1] == mark):
            with suppress(ValueError):
                value = float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
                if math.isfinite(value):
                    return value
    raise ValueError("is not a finite number")
