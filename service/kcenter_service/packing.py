"""Documents that hold arrays, as bytes and without pickle: for log records and for checkpoints.

The bytes are the length of a MessagePack manifest, the manifest, and the arrays end to end. In the
manifest each array is its type, its shape, and where its bytes are.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import AnyArray, Codes

Arrays = dict[str, np.ndarray]

_LENGTH_BYTES = 8
_NUMBER_TYPES = {"|b1", "|u1", "<i4", "<i8", "<f4", "<f8"}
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
    """The same bytes, before they are joined. Arrays of numbers are not copied."""
    parts: list[Codes] = []
    size = 0

    def describe(array: AnyArray) -> tuple[str, tuple[int, ...], int, int]:
        nonlocal size
        if array.dtype == object:
            sample = next((value for value in array if value is not None), None)
            kind = "payloads" if isinstance(sample, bytes) else "labels"
            parts.append(encode_objects(kind, array))
        else:
            kind = array.dtype.str
            parts.append(array.ravel().view(np.uint8))
        start = size
        size += len(parts[-1])
        return kind, array.shape, start, size

    manifest = msgspec.msgpack.encode(document, enc_hook=describe)
    return [np.frombuffer(len(manifest).to_bytes(_LENGTH_BYTES) + manifest, np.uint8), *parts]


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
