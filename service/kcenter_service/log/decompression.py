"""Bounds what aiokafka decompresses, which it has no setting for.

A few kilobytes from a producer can inflate to gigabytes, and one fetch holds many such batches.
Importing this module puts bounded codecs in place of those that aiokafka's record reader calls.
"""

import gzip
import io
import sys
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

import cramjam
import numpy as np
from aiokafka.codec import snappy_decode
from aiokafka.record import default_records

MAX_BATCH_BYTES = 64 << 20  # twice the largest record
_ALLOWANCE_BYTES = 16 << 20  # past this, one read begins no further batch

_unpacked_bytes = ContextVar("unpacked_bytes", default=0)
# A reader meets such a batch again as it steps over each of its records.
_found_too_large: deque[bytes] = deque(maxlen=4)


class BatchTooLarge(Exception):
    """A producer's batch inflates past the limit, so its records cannot be read."""


class EnoughUnpacked(Exception):
    """This read has inflated enough. The next one can go on from here."""


def new_allowance() -> None:
    _unpacked_bytes.set(0)


def allowance_used() -> float:
    return _unpacked_bytes.get() / _ALLOWANCE_BYTES


def _into_buffer(decompress_into: Callable[..., int]) -> Callable[[bytes], bytes]:
    def inflate(data: bytes) -> bytes:
        # Memory is taken only as it is written to.
        buffer = np.empty(MAX_BATCH_BYTES + 1, np.uint8)
        return buffer[: decompress_into(bytes(data), buffer)].tobytes()

    return inflate


def _gunzip(data: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BATCH_BYTES + 1)


def _bounded(inflate: Callable[[bytes], bytes]) -> Callable[[bytes], bytes]:
    def decode(data: bytes) -> bytes:
        if _unpacked_bytes.get() > _ALLOWANCE_BYTES:
            raise EnoughUnpacked
        try:
            inflated = None if data in _found_too_large else inflate(data)
        except cramjam.DecompressionError:  # the buffer is full
            inflated = None
        size = MAX_BATCH_BYTES + 1 if inflated is None else len(inflated)
        _unpacked_bytes.set(_unpacked_bytes.get() + size)
        if inflated is None or size > MAX_BATCH_BYTES:
            _found_too_large.append(bytes(data))
            raise BatchTooLarge(f"its batch has over {MAX_BATCH_BYTES} bytes, decompressed")
        return inflated

    return decode


def _install() -> None:
    """Snappy grows at most 22-fold, so it needs only to count towards the allowance."""
    reader = sys.modules[default_records.DefaultRecordBatch.__module__]
    vars(reader).update(
        gzip_decode=_bounded(_gunzip),
        snappy_decode=_bounded(snappy_decode),
        lz4_decode=_bounded(_into_buffer(cramjam.lz4.decompress_into)),
        zstd_decode=_bounded(_into_buffer(cramjam.zstd.decompress_into)),
    )


_install()
