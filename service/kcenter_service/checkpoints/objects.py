"""Columns of Python objects as bytes, without pickle.

Payloads are bytes or None, and go as one MessagePack array. Ids and groups go as one JSON array,
since their integers may be of any size.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import AnyArray, Codes

_CODECS: dict[str, tuple[Callable[[Any], bytes], Callable[[Any], list[Any]]]] = {
    "payloads": (msgspec.msgpack.encode, msgspec.msgpack.Decoder(list[bytes | None]).decode),
    "groups": (msgspec.json.encode, msgspec.json.Decoder(list[int | str | None]).decode),
}
_CODECS["ids"] = _CODECS["groups"]
OBJECT_COLUMNS = _CODECS.keys()


def encode_objects(name: str, values: list[object]) -> Codes:
    return np.frombuffer(_CODECS[name][0](values), np.uint8)


def decode_objects(name: str, data: AnyArray) -> list[object]:
    return _CODECS[name][1](data.data)
