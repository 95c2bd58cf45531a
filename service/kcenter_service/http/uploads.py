"""Files as request bodies."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import HTTPException, Query, Request
from pydantic import BaseModel, Field

if TYPE_CHECKING:
    from kcenter_service.files import ColumnChoice

FILE_TYPES = ("text/csv", "text/tab-separated-values", "application/vnd.apache.parquet")
_SIGNATURES = (b"PAR1", b"\x1f\x8b")  # Parquet and gzip, whatever the content type


class FileColumns(BaseModel):
    """Names a file's columns, where they are not the usual ones."""

    coords: str | None = Field(None, description="Files: the position's columns, as a,b,c.")
    group: str | None = Field(None, description="Files: columns to join into the group, as a,b.")
    ignore: str | None = Field(None, description="Files: columns to leave out, as a,b.")
    id: str | None = None
    lon: str | None = None
    lat: str | None = None
    timestamp: str | None = None
    expires_at: str | None = None
    ttl_column: str | None = None
    payload: str | None = None
    times: Literal["epoch", "spreadsheet", "day-first", "month-first"] | None = None

    def is_file(self, request: Request, body: bytes) -> bool:
        typed = request.headers.get("content-type", "").lower().startswith(FILE_TYPES)
        return typed or body.startswith(_SIGNATURES) or any(vars(self).values())

    @contextlib.contextmanager
    def reading(self, body: bytes) -> Iterator["ColumnChoice"]:
        from kcenter_service.files import ColumnChoice, FileError  # slow to import

        try:
            yield ColumnChoice.from_options(vars(self))
        except FileError as error:
            one_line = b"\n" not in body and b"\r" not in body and not body.startswith(_SIGNATURES)
            hint = "; the body is one line, as curl -d leaves it, so try --data-binary" * one_line
            raise HTTPException(422, f"{error.for_query()}{hint}. Nothing was written") from None


Columns = Annotated[FileColumns, Query()]
