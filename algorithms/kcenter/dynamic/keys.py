"""Turns ids into the integer keys that kernels index.

An integer is its own key, and so is its decimal text: 7 and "7" are one id. Any other id takes
a key from a range that such integers do not use.
"""

import itertools
import numbers
import re

import numpy as np

from kcenter.arrays import AnyArray, Ints
from kcenter.changes import Id, Ids

_PLAIN_LIMIT = 10**18
_UNUSED_KEY = -_PLAIN_LIMIT
_PLAIN_TEXT = re.compile(r"0|-?[1-9][0-9]{0,17}")
_ANY_PLAIN_LINE = re.compile(r"\n-?[0-9]+\n")


def checked_ids(ids: Ids) -> Ints | list[Id]:
    """The ids as an array if all are their own keys, else as a list."""
    if isinstance(ids, str | bytes) or not hasattr(ids, "__len__"):
        raise ValueError(f"ids must be a sequence, such as [{ids!r}] for one id")
    array: AnyArray | None = np.asarray(ids) if hasattr(ids, "__array__") else None
    if array is None or array.dtype.kind != "i" or array.ndim != 1:
        values: list[Id] = list(ids) if array is None else array.tolist()
        kinds = set(map(type, values))
        if not kinds <= {int, str}:
            values = [_checked_id(value) for value in values]
            kinds = set(map(type, values))
        if str in kinds:
            return values
        try:
            array = np.fromiter(values, np.int64, len(values))
        except OverflowError:
            return values
    if len(array) and not -_PLAIN_LIMIT < array.min() <= array.max() < _PLAIN_LIMIT:
        return list(map(int, array))
    return array.astype(np.int64, copy=False)


def _checked_id(value: object) -> Id:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    raise ValueError(f"an id must be a string or an integer; got {value!r}")


class KeyBook:
    """The keys handed out to ids that are not their own."""

    def __init__(self) -> None:
        self._keys: dict[str, int] = {}
        self._next_key = _PLAIN_LIMIT

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, ids: list[Id]) -> Ints:
        keys = [
            int(text) if _PLAIN_TEXT.fullmatch(text) else self._keys.get(text, _UNUSED_KEY)
            for text in map(str, ids)
        ]
        return np.array(keys, np.int64)

    def enter(self, ids: list[Id]) -> Ints:
        texts = list(map(str, ids))
        fresh = itertools.count(self._next_key)
        self._next_key += len(texts)
        if _ANY_PLAIN_LINE.search("\n" + "\n".join(texts) + "\n"):
            keys = [
                int(text) if _PLAIN_TEXT.fullmatch(text) else self._keys.setdefault(text, key)
                for text, key in zip(texts, fresh, strict=False)
            ]
            return np.array(keys, np.int64)
        return np.fromiter(map(self._keys.setdefault, texts, fresh), np.int64, len(texts))

    def keep_only(self, keys: Ints, ids: AnyArray) -> None:
        entered = keys >= _PLAIN_LIMIT
        self._keys = dict(zip(map(str, ids[entered]), keys[entered].tolist(), strict=True))
