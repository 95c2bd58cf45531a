"""Documents that hold arrays, as bytes and without pickle: for log records and for checkpoints.

The bytes are the length of a MessagePack manifest (eight bytes), the manifest, and the arrays end
to end. In the manifest each array is its type, its shape, and where its bytes are. The type is
NumPy's, `payloads` (a MessagePack array of bytes) or `labels` (a JSON array).
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import AnyArray, Codes

Arrays = dict[str, np.ndarray]

_LENGTH_BYTES = 8
_NUMBER_TYPES = {"|b1", "|u1", "<i4", "<i8", "<f4", "<f8"}
_SMALL_BYTES = 4096
_CHUNK = 20_000  # an encoder holds the GIL, so it gets this many objects at a time

_decode_payloads = msgspec.msgpack.Decoder(list[bytes | None]).decode
_decode_labels = msgspec.json.Decoder(list[int | str | None]).decode


def object_array(values: Sequence[object]) -> AnyArray:
    return np.fromiter(values, object, len(values))


def _without_header(chunk: list[object]) -> bytes:
    """A MessagePack array's header has one byte, or three from 16 items on."""
    return msgspec.msgpack.encode(chunk)[1 if len(chunk) < 16 else 3 :]


def encode_objects(kind: str, values: AnyArray) -> Codes:
    """`payloads` go as a MessagePack array. Labels go as JSON, whose integers have any size."""
    chunks = (values[start : start + _CHUNK].tolist() for start in range(0, len(values), _CHUNK))
    if kind == "payloads":
        parts = [b"\xdd" + len(values).to_bytes(4), *map(_without_header, chunks)]
    else:
        parts = [b"[", b",".join(msgspec.json.encode(chunk)[1:-1] for chunk in chunks), b"]"]
    return np.frombuffer(b"".join(parts), np.uint8)


def decode_objects(kind: str, data: AnyArray) -> AnyArray:
    decode = _decode_payloads if kind == "payloads" else _decode_labels
    return object_array(decode(data.data))


def pack(document: object) -> bytes:
    return b"".join(piece.data for piece in pack_in_pieces(document))


def pack_in_pieces(document: object) -> list[Codes]:
    """The same bytes, before they are joined. A function in the document stands for its result."""
    pieces: list[Codes | bytearray] = [bytearray()]
    size = 0

    def describe(value: AnyArray | Callable[[], object]) -> object:
        nonlocal size
        if callable(value):
            return value()
        kind, data = _bytes_of(value)
        if len(data) <= _SMALL_BYTES and isinstance(last := pieces[-1], bytearray):
            last.extend(data.data)  # so that thousands of them need not stay in memory
        else:
            pieces.extend([data, bytearray()])
        size += len(data)
        return kind, value.shape, size - len(data), size

    manifest = msgspec.msgpack.encode(document, enc_hook=describe)
    head = len(manifest).to_bytes(_LENGTH_BYTES) + manifest
    return [np.frombuffer(piece, np.uint8) for piece in (head, *pieces)]


def _bytes_of(array: AnyArray) -> tuple[str, Codes]:
    """With the type that the manifest gives it."""
    if array.dtype != object:
        return array.dtype.str, array.ravel().view(np.uint8)
    sample = next((value for value in array if value is not None), None)
    kind = "payloads" if isinstance(sample, bytes) else "labels"
    return kind, encode_objects(kind, array)


def unpack(data: bytes | memoryview, kind: Any) -> Any:
    """A document of the given type. Raises ValueError if the bytes are not one."""
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
    arrays = np.frombuffer(data, np.uint8)[end:]

    def read(_: type, description: tuple[str, list[int], int, int]) -> AnyArray:
        dtype, shape, start, stop = description
        if dtype in _NUMBER_TYPES:
            return arrays[start:stop].copy().view(dtype).reshape(shape)
        return decode_objects(dtype, arrays[start:stop]).reshape(shape)

    try:
        return msgspec.msgpack.decode(data[_LENGTH_BYTES:end], type=kind, dec_hook=read)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)[:200]) from None
