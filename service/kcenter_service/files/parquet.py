"""Parquet, as typed columns."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kcenter_service.config.limits import MAX_BODY_BYTES
from kcenter_service.files.cells import Block, Form
from kcenter_service.files.errors import FileError
from kcenter_service.files.parquet_size import decoded_bytes
from kcenter_service.files.source import BLOCK_BYTES, Source

_MOST_ROWS = 1 << 15  # in a block
_PANDAS_INDEX = "__index_level_"


def _damaged(cause: object) -> FileError:
    return FileError(f"the file is not whole Parquet ({cause}); write it again")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise _damaged(error) from None


class Parquet:
    """Reads Parquet as a `Table`."""

    delimiter = ","

    def __init__(self, source: Source) -> None:
        content = source.seekable()
        if source.is_body:
            content.seek(0)
            if (size := decoded_bytes(content.read(), MAX_BODY_BYTES)) is None:
                raise _damaged("it is damaged, or larger than it says")
            source.check_size(size)
        with _explained():
            self._file = pq.ParquetFile(content, pre_buffer=False, buffer_size=BLOCK_BYTES)
            schema = self._file.schema_arrow
            schema.to_string()  # fails here, not later, on a name or zone that is not UTF-8
            names = enumerate(schema.names)
        self.names = {column: name for column, name in names if not name.startswith(_PANDAS_INDEX)}
        self.fraction_read = 0.0

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        names = [self.names[column] for column in wanted]
        uses = Counter(self.names.values())
        if repeated := [name for name in names if uses[name] > 1]:
            raise FileError(f"several columns are named {repeated[0]!r}; rename them")
        done = 0
        with _explained():
            for batch in self._batches(names):
                columns = {column: _plain(batch.column(self.names[column])) for column in wanted}
                rows = np.arange(done, done := done + batch.num_rows) + 1
                if rows.size:
                    self.fraction_read = done / max(self._file.metadata.num_rows, done)
                    yield Block(rows, columns.__getitem__, Form.TYPED)

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        for number in range(self._file.num_row_groups):
            group = self._file.metadata.row_group(number)
            rows = min(group.num_rows * BLOCK_BYTES // max(1, group.total_byte_size), _MOST_ROWS)
            yield from self._file.iter_batches(max(1, rows), [number], names, use_threads=False)


def _plain(array: Any) -> pa.Array[Any]:
    array.validate(full=True)
    if array.type == pa.uuid():
        return pa.array([id and str(id) for id in array.to_pylist()], pa.string())
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    plain: pa.Array[Any] = (
        array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    )
    return plain.cast(pa.string()) if plain.type == pa.string_view() else plain
