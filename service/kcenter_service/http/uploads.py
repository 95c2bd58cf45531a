"""Files as request bodies."""

import contextlib
import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import urlencode

from fastapi import HTTPException, Query, Request
from pydantic import ConfigDict

from kcenter_service.config.columns import ColumnChoice
from kcenter_service.formats.decoder import is_arrow
lazy from kcenter_service.files import FileError

FILE_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/geo+json",
    "application/vnd.apache.parquet",
)
_SIGNATURES = (b"PAR1", b"\x93NUMPY")  # these are files whatever the content type
_FILE_OPTIONS = set(ColumnChoice.model_fields)
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")


def _as_parameter(name: str, value: str) -> str:
    return "?" + urlencode({name: "true" if name == "skip_bad_rows" else value})


class FileColumns(ColumnChoice):
    """The query parameters that name the columns of an uploaded file."""

    model_config = ConfigDict(extra="ignore")  # a job's options share the query

    def is_file(self, request: Request, body: bytes) -> bool:
        typed = request.headers.get("content-type", "").lower().startswith(FILE_TYPES)
        packed_table = request.state.gz_file and not _JSON.match(body) and not is_arrow(body)
        given = self.model_fields_set & _FILE_OPTIONS
        has_options = bool(given) and any(self.split_at_commas().model_dump(include=given).values())
        return typed or packed_table or has_options or body.startswith(_SIGNATURES)

    @contextlib.contextmanager
    def reading(self, body: bytes) -> Iterator[ColumnChoice]:
        try:
            yield self.split_at_commas()
        except FileError as error:
            one_line = b"\n" not in body and b"\r" not in body and not body.startswith(_SIGNATURES)
            hint = "; the body is one line, as curl -d leaves it, so try --data-binary" * one_line
            message = error.message(_as_parameter)
            if error.guess:
                message += f"; try adding {urlencode(error.guess, safe=',')} to the query"
            if error.choices:
                message += f"; on a map, add {' or '.join(map(urlencode, error.choices))}"
            raise HTTPException(422, f"{message}{hint}. Nothing was written") from None


Columns = Annotated[FileColumns, Query()]
