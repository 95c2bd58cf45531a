"""Columns of Python objects as bytes, without pickle.

Payloads are bytes or None, and go as one MessagePack array. Ids and groups go as one JSON array,
since their integers may be of any size.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from kcenter.arrays import AnyArray, Codes

OBJECT_COLUMNS = {"payloads", "ids", "groups"}
_CHUNK = 20_000  # an encoder holds the GIL, so it gets this many at a time

_decode_payloads = msgspec.msgpack.Decoder(list[bytes | None]).decode
_decode_labels = msgspec.json.Decoder(list[int | str | None]).decode


def _packed_items(chunk: list[object]) -> bytes:
    """Without the array's header, which has one byte, or three from 16 items on."""
    return msgspec.msgpack.encode(chunk)[1 if len(chunk) < 16 else 3 :]


def encode_objects(name: str, values: Sequence[object] | AnyArray) -> Codes:
    chunks = (list(values[start : start + _CHUNK]) for start in range(0, len(values), _CHUNK))
    if name == "payloads":
        parts = [b"\xdd" + len(values).to_bytes(4), *map(_packed_items, chunks)]
    else:
        parts = [b"[", b",".join(msgspec.json.encode(chunk)[1:-1] for chunk in chunks), b"]"]
    return np.frombuffer(b"".join(parts), np.uint8)


def decode_objects(name: str, data: AnyArray) -> list[object]:
    return list(_decode_payloads(data.data) if name == "payloads" else _decode_labels(data.data))
