"""Files as request bodies."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from fastapi import HTTPException, Query, Request
from pydantic import ConfigDict

from kcenter_service.config.columns import ColumnChoice

FILE_TYPES = ("text/csv", "text/tab-separated-values", "application/vnd.apache.parquet")
_SIGNATURES = (b"PAR1", b"\x1f\x8b")  # Parquet and gzip, whatever the content type


def _as_parameter(name: str, value: str) -> str:
    return f"?{name}={value}"


class FileColumns(ColumnChoice):
    """The query parameters that name the columns of an uploaded file."""

    model_config = ConfigDict(extra="ignore")  # a job's options share the query

    def is_file(self, request: Request, body: bytes) -> bool:
        typed = request.headers.get("content-type", "").lower().startswith(FILE_TYPES)
        return typed or body.startswith(_SIGNATURES) or any(vars(self.split_at_commas()).values())

    @contextlib.contextmanager
    def reading(self, body: bytes) -> Iterator[ColumnChoice]:
        from kcenter_service.files import FileError  # slow to import

        try:
            yield self.split_at_commas()
        except FileError as error:
            one_line = b"\n" not in body and b"\r" not in body and not body.startswith(_SIGNATURES)
            hint = "; the body is one line, as curl -d leaves it, so try --data-binary" * one_line
            message = error.message(_as_parameter)
            raise HTTPException(422, f"{message}{hint}. Nothing was written") from None


Columns = Annotated[FileColumns, Query()]
