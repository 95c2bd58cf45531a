"""Writes an Arrow IPC stream, and reads one with a limit on its decompressed size."""

import struct

import numpy as np
import pyarrow as pa

from kcenter_service.config.limits import MAX_BODY_BYTES, MAX_EVENTS

# Field numbers in Arrow's Message.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise ValueError(f"it has over {MAX_BODY_BYTES} bytes, decompressed")


def _follow(data: bytes, table: int, field: int) -> int | None:
    """Where a field of a FlatBuffers table points."""
    slots = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * field >= struct.unpack_from("<H", data, slots)[0]:
        return None
    (at,) = struct.unpack_from("<H", data, slots + 4 + 2 * field)
    return table + at + struct.unpack_from("<I", data, table + at)[0] if at else None


def _decompressed_size(message: pa.Message) -> int:
    """The bytes that Arrow would allocate for a message, found without decompressing it.

    A compressed buffer states its size in its first 8 bytes, and Arrow trusts that number.
    """
    if message.type == "schema" or message.body is None:
        return 0
    data = message.metadata.to_pybytes()
    batch = _follow(data, struct.unpack_from("<I", data)[0], _MESSAGE_HEADER)
    if batch is not None and message.type == "dictionary":
        batch = _follow(data, batch, _DICTIONARY_DATA)
    if batch is None or (buffers := _follow(data, batch, _BATCH_BUFFERS)) is None:
        raise ValueError("a message is not a record batch")
    (count,) = struct.unpack_from("<I", data, buffers)
    spans = np.frombuffer(data, "<i8", 2 * count, buffers + 4).reshape(-1, 2).tolist()
    if _follow(data, batch, _BATCH_COMPRESSION) is None:
        return sum(length for _, length in spans)
    body = memoryview(message.body)
    return sum(max(size, struct.unpack_from("<q", body, at)[0]) for at, size in spans if size > 0)


def read_table(value: bytes) -> pa.Table:
    """Reads and validates an untrusted stream. Raises ValueError if it is damaged or too big."""
    if value.startswith(b"ARROW1"):
        raise ValueError("it is in the file format; write the stream format")
    try:
        size = 0
        for message in pa.MessageReader.open_stream(pa.py_buffer(value)):
            check_size(size := size + max(0, _decompressed_size(message)))
        reader = pa.BufferReader(value)
        table = pa.ipc.open_stream(
            reader, options=pa.ipc.IpcReadOptions(use_threads=False)
        ).read_all()
        if reader.tell() < len(value):
            raise ValueError("something follows its end; send one stream at a time")
        if table.num_rows > MAX_EVENTS:
            raise ValueError(f"it has over {MAX_EVENTS} rows")
        table.validate(full=True)
    except (pa.ArrowException, OSError, struct.error, OverflowError) as error:
        raise ValueError(str(error)[:200]) from None
    return table


def as_arrow_stream(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()
