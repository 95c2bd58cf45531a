"""Parquet, as typed columns."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kcenter_service.files.cells import Form, is_list
from kcenter_service.files.errors import FileError
from kcenter_service.files.source import BLOCK_BYTES, Source
from kcenter_service.files.table import Block

_VALUE_BYTES = 8
_PANDAS_INDEX = "__index_level_"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise FileError(f"the file is not whole Parquet ({error}); write it again") from None


class Parquet:
    delimiter = ","

    def __init__(self, source: Source) -> None:
        self._source = source
        self.fraction_read = 0.0
        with _explained():
            content = source.seekable()
            metadata = pq.read_metadata(content)
            self._bytes = _stated_bytes(metadata)
            source.check_size(self._bytes + _prefix_bytes(metadata))
            # As dictionaries, repeated texts can be measured before they are spelled out.
            texts = {leaf.path_in_schema for leaf in _leaves(metadata) if _is_text(leaf)}
            texts -= {leaf.path_in_schema for leaf in _leaves(metadata) if _is_delta(leaf)}
            self._file = pq.ParquetFile(
                content, metadata=metadata, read_dictionary=sorted(texts), pre_buffer=False
            )
            names = enumerate(self._file.schema_arrow.names)
        self.names = {column: name for column, name in names if not name.startswith(_PANDAS_INDEX)}

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        count, done, decoded_bytes = self._file.metadata.num_rows, 0, 0
        size = min(max(1, count * 2 * BLOCK_BYTES // max(1, self._bytes)), 1 << 16)
        names = [self.names[column] for column in wanted]
        with _explained():
            for batch in self._batches(size, names):
                decoded_bytes += sum(map(_spelled_bytes, batch.columns))
                self._source.check_size(decoded_bytes)
                columns = {column: _plain(batch.column(self.names[column])) for column in wanted}
                rows = np.arange(done, done := done + batch.num_rows) + 1
                self.fraction_read = done / max(count, done, 1)
                if rows.size:
                    yield Block(rows, columns.__getitem__, Form.TYPED)

    def _batches(self, size: int, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Each row group has dictionaries of its own, which one nested column cannot mix."""
        for group in range(self._file.num_row_groups):
            yield from self._file.iter_batches(size, [group], names, use_threads=False)


def _leaves(metadata: pq.FileMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        yield from map(group.column, range(group.num_columns))


def _is_text(leaf: pq.ColumnChunkMetaData) -> bool:
    return leaf.physical_type == "BYTE_ARRAY"


def _is_delta(leaf: pq.ColumnChunkMetaData) -> bool:
    """Arrow cannot read these encodings as dictionaries."""
    return bool({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & set(leaf.encodings))


def _stated_bytes(metadata: pq.FileMetaData) -> int:
    """The decoded size by the metadata, which leaves out the repeats of a dictionary's texts."""
    schema = map(metadata.schema.column, range(metadata.num_columns))
    widths = {column.path: max(_VALUE_BYTES, column.length or 0) for column in schema}
    return sum(
        max(leaf.total_uncompressed_size, leaf.num_values * widths[leaf.path_in_schema])
        for leaf in _leaves(metadata)
    )


def _prefix_bytes(metadata: pq.FileMetaData) -> int:
    """The most that texts can grow to, where each may repeat the start of the one before."""
    prefixed = (leaf for leaf in _leaves(metadata) if "DELTA_BYTE_ARRAY" in leaf.encodings)
    return sum(leaf.num_values * leaf.total_uncompressed_size for leaf in prefixed)


def _spelled_bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(lengths, min_count=0).as_py())
    if pa.types.is_struct(array.type):
        return sum(map(_spelled_bytes, array.flatten()))
    if pa.types.is_map(array.type):
        return _spelled_bytes(array.values)
    return _spelled_bytes(array.flatten()) if is_list(array) else int(array.nbytes)


def _plain(array: Any) -> "pa.Array[Any]":
    plain: pa.Array[Any] = (
        array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    )
    plain.validate(full=True)
    return plain
