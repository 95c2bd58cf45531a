"""Ids as arrays, so that kernels can index them and no Python object is kept per point.

An integer is its own key, and so is its decimal text: 7 and "7" are one id. Any other id has a
hash as its key, from a range that those do not use, and equal hashes are told apart by the text.
"""

from itertools import repeat
from typing import NamedTuple, cast

import numpy as np

from kcenter._core.saved import Saved, check_within, checked_array
from kcenter.arrays import AnyArray, Codes, Id, Indices, Ints, Mask
from kcenter.compiled import for_kernels, inlined, kernel

_PLAIN_DIGITS = 18
_PLAIN_LIMIT = 10**_PLAIN_DIGITS
HASHED = 1 << 62  # the least key of an id that is no plain integer
_UTF8_CONTINUATION = 0b10  # the top bits of every byte of a character but its first
_ZERO = ord("0")
_MINUS = ord("-")
_NO_TEXT = np.empty(0, np.uint8)


class PackedIds(NamedTuple):
    """A list of ids, as arrays that kernels can compare."""

    keys: Ints
    sent_as_text: Mask
    text_ends: Ints  # each id's text follows that of the one before
    text: Codes  # UTF-8


@inlined
def _span(ids: PackedIds, i: int) -> slice:
    return slice(ids.text_ends[i - 1] if i else 0, ids.text_ends[i])


@inlined
def _key(text: Codes, seed: int) -> int:
    negative = len(text) > 1 and text[0] == _MINUS
    digits = text[1:] if negative else text
    if 0 < len(digits) <= _PLAIN_DIGITS and (digits[0] != _ZERO or len(text) == 1):
        number = 0
        for digit in digits:
            if not _ZERO <= digit <= _ZERO + 9:
                break
            number = 10 * number + int(np.int64(digit)) - _ZERO
        else:
            return -number if negative else number
    mixed = np.uint64(seed)
    for byte in text:
        mixed = (mixed ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return HASHED | int(np.int64(mixed >> np.uint64(2)))


@kernel
def _compute_keys(ids: PackedIds, seed: int) -> None:
    """Those that are not plain integers already."""
    for i in range(len(ids.keys)):
        if ids.keys[i] >= HASHED:
            ids.keys[i] = _key(ids.text[_span(ids, i)], seed)


@inlined
def same_id(a: PackedIds, i: int, b: PackedIds, j: int) -> bool:
    if a.keys[i] != b.keys[j]:
        return False
    if a.keys[i] < HASHED:
        return True
    first = a.text[_span(a, i)]
    second = b.text[_span(b, j)]
    if len(first) != len(second):
        return False
    differences = 0
    for at in range(len(first)):
        differences += first[at] != second[at]
    return differences == 0


@kernel
def close_up_text(ids: PackedIds, kept: Ints, new_ends: Ints, text: Codes) -> None:
    """Copy the text of the kept ids to the front of `text`, which may be their own."""
    end = 0
    for new, old in enumerate(kept):
        for byte in ids.text[_span(ids, old)]:
            text[end] = byte
            end += 1
        new_ends[new] = end


@kernel
def _are_plain(ids: Ints) -> bool:
    are_plain = True
    for id in ids:
        are_plain &= (id > -_PLAIN_LIMIT) & (id < _PLAIN_LIMIT)
    return are_plain


def pack(ids: Ints | list[Id], seed: int) -> PackedIds:
    count = len(ids)
    if not isinstance(ids, list):
        keys = for_kernels(ids, np.int64)
        if _are_plain(keys):
            ends = np.zeros(count, np.int64)
            return PackedIds(keys, np.zeros(count, bool), ends, _NO_TEXT)
        ids = list(map(int, ids))
    texts = cast(list[str], ids)
    try:
        joined = "".join(texts)
        sent_as_text = np.ones(count, bool)
    except TypeError:  # there are integers among them
        texts = list(map(str, ids))
        joined = "".join(texts)
        sent_as_text = np.fromiter(map(isinstance, ids, repeat(str)), bool, count)
    lengths = map(len, texts) if joined.isascii() else map(len, map(str.encode, texts))
    ends = np.fromiter(lengths, np.int64, count).cumsum()
    text = np.frombuffer(bytearray(joined, "utf-8"), np.uint8)
    return _rekeyed(PackedIds(np.full(count, HASHED), sent_as_text, ends, text), seed)


def _rekeyed(ids: PackedIds, seed: int) -> PackedIds:
    ids = ids._replace(keys=ids.keys.copy())
    _compute_keys(ids, seed)
    return ids


def saved_ids(ids: PackedIds, rows: Ints) -> Saved:
    """A copy of some ids. Hashes depend on the seed, so one mark takes the place of them all."""
    ends = np.empty(len(rows), np.int64)
    text = np.empty(len(ids.text), np.uint8)
    close_up_text(ids, rows, ends, text)
    return {
        "id_keys": np.minimum(ids.keys.take(rows), HASHED),
        "id_sent_as_text": ids.sent_as_text.take(rows),
        "id_text_ends": ends,
        "id_text": text[: ends.max(initial=0)],
    }


def restored_ids(saved: Saved, count: int, seed: int) -> PackedIds:
    """The inverse of `saved_ids`. Refuses ids that `unpack` could not read."""
    keys = checked_array(saved, "id_keys", np.int64, count)
    sent_as_text = checked_array(saved, "id_sent_as_text", bool, count)
    ends = checked_array(saved, "id_text_ends", np.int64, count)
    text = checked_array(saved, "id_text", np.uint8, None)
    check_within("ids", ends, len(text))
    check_within("ids", np.diff(ends), len(text))
    text = text[: ends.max(initial=0)]
    ids = _rekeyed(PackedIds(keys, sent_as_text, ends, text), seed)
    try:
        str(text.data, "utf-8")
        # Only these can still be unreadable: long integers, and ids that end inside a character.
        suspect = (ids.keys >= HASHED) & np.logical_not(sent_as_text)
        if len(text):
            suspect |= text.take(ends, mode="clip") >> 6 == _UTF8_CONTINUATION
        unpack(ids, np.flatnonzero(suspect))
    except ValueError:
        raise ValueError("the saved ids are neither text nor integers") from None
    return ids


def unpack(ids: PackedIds, rows: Indices | Ints) -> AnyArray:
    """The ids as they were sent: an array of integers if they all are, else of objects."""
    keys = ids.keys[rows]
    sent_as_text = ids.sent_as_text[rows]
    if not sent_as_text.any() and keys.max(initial=0) < HASHED:
        return keys
    ends = ids.text_ends[rows].tolist()
    text = ids.text.data
    starts = np.where(rows > 0, ids.text_ends[rows - 1], 0).tolist()
    values = [
        (str if as_text else int)(key if key < HASHED else str(text[start:end], "utf-8"))
        for key, as_text, start, end in zip(keys.tolist(), sent_as_text, starts, ends, strict=True)
    ]
    return np.array(values, object)
