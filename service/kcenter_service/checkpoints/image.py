"""What a checkpoint holds. These names are the stored format: see `file.FORMAT_VERSION`."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np

from kcenter_service.events.control import StreamName
from kcenter_service.events.faults import Rejection
from kcenter_service.log.base import Mark

Offset = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]
Arrays = dict[str, np.ndarray]
Time = float | None  # null until there is one


def to_time(seconds: float) -> Time:
    return None if seconds == -math.inf else seconds


def from_time(time: Time) -> float:
    return -math.inf if time is None else time


class PartImage(msgspec.Struct):
    settings: dict[str, Any]
    revision: int
    fixed: bool
    has_points: bool
    clock: tuple[Time, Time]


class Seats(msgspec.Struct):
    """The published centres' ids by slot: a hint, which a restore need not be able to follow."""

    epoch: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{1,32}\Z")]
    centers: dict[int, int | str]


class StreamImage(msgspec.Struct):
    part: PartImage
    arrays: Arrays | None  # null if the stream has had no points on this partition
    seats: Seats | None


class PartitionImage(msgspec.Struct):
    partition: Annotated[int, msgspec.Meta(ge=0, lt=1 << 20)]
    next_offset: Offset
    last_record: Mark | None
    settled: Time
    defaults: dict[str, Any] | None
    max_streams: int | None
    streams: dict[StreamName, StreamImage]
    rejections: list[Rejection]
