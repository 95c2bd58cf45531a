"""Measures what a stranger's Parquet bytes decode to, in a process of its own.

Metadata can understate a size, and Arrow aborts the whole process on some damaged metadata. This
file is run as a script, and imports nothing of ours, so that it starts quickly.
"""

import os
import subprocess
import sys
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_VALUE_BYTES = 8
_MEMORY_BYTES = 1 << 30
_PATIENCE_S = 60
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}  # cannot be read as dictionaries


def decoded_bytes(content: bytes, limit: int) -> int | None:
    """None if the content is damaged. Counting stops once it is over the limit."""
    command = [sys.executable, "-P", __file__, str(limit)]
    frugal = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    try:
        child = subprocess.run(
            command, input=content, env=frugal, capture_output=True, timeout=_PATIENCE_S
        )
        return int(child.stdout)
    except subprocess.TimeoutExpired, ValueError:
        return None


def _measure(content: pa.Buffer, limit: int) -> int:
    metadata = pq.read_metadata(pa.BufferReader(content))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    leaves = [group.column(column) for group in groups for column in range(group.num_columns)]
    schema = map(metadata.schema.column, range(metadata.num_columns))
    widths = {column.path: max(_VALUE_BYTES, column.length or 0) for column in schema}
    if (stated := sum(_stated_bytes(leaf, widths[leaf.path_in_schema]) for leaf in leaves)) > limit:
        return stated
    # Metadata leaves out the repeats of a text. As a dictionary, they are counted but not made.
    texts = {leaf.path_in_schema for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"}
    texts -= {leaf.path_in_schema for leaf in leaves if _DELTAS & set(leaf.encodings)}
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=sorted(texts), pre_buffer=False)
    total = 0
    for group in range(file.num_row_groups):
        for batch in file.iter_batches(row_groups=[group], use_threads=False):
            if (total := total + sum(map(_spelled_bytes, batch.columns))) > limit:
                return total
    return total


def _stated_bytes(leaf: pq.ColumnChunkMetaData, width: int) -> int:
    return max(leaf.total_uncompressed_size, leaf.num_values * width)


def _spelled_bytes(array: Any) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _spelled_bytes(array.storage)
    if pa.types.is_dictionary(array.type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(lengths, min_count=0).as_py()) + len(array) * _VALUE_BYTES
    if pa.types.is_struct(array.type):
        return sum(map(_spelled_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _spelled_bytes(array.values) + len(array)
    return max(int(array.nbytes), len(array))


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    print(_measure(pa.py_buffer(sys.stdin.buffer.read()), int(sys.argv[1])))
