"""The changes that a partition's owner keeps for the homes of its streams.

A home subscribes to a partition, gets an image of its own streams there, and from then on the
changes to them, already decoded and checked. Each delivery comes with a ticket for the next. A home
that has missed one, or fallen far behind, holds no valid ticket and so starts again from an image.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from kcenter.arrays import AnyArray
from kcenter.changes import Changes
from kcenter_service.checkpoints.image import Arrays, PartImage
from kcenter_service.checkpoints.objects import OBJECT_COLUMNS, decode_objects, encode_objects
from kcenter_service.events.faults import Rejection
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.receipts import Applied

MOST_WAITING_BYTES = 64 << 20
_ABANDONED_AFTER_S = 60


class Edited(msgspec.Struct, tag=True):
    stream: str
    part: PartImage | None  # null if the stream was deleted
    columns: Arrays | None = None

    @classmethod
    def with_changes(cls, stream: str, part: PartImage, changes: Changes | None) -> "Edited":
        if changes is None:
            return cls(stream, part)
        columns = {
            name: encode_objects(name, column) if isinstance(column, list) else column
            for name, column in changes._asdict().items()
            if name != "source" and column is not None
        }
        return cls(stream, part, columns)

    def changes(self, partition: int) -> Changes | None:
        if self.columns is None:
            return None
        # Ids that are all integers may be an array of them.
        names = [n for n in self.columns.keys() & OBJECT_COLUMNS if self.columns[n].itemsize == 1]
        objects = {name: decode_objects(name, self.columns[name]) for name in names}
        return Changes(source=partition, **self.columns | objects)  # type: ignore[arg-type]


class Rejected(msgspec.Struct, tag=True):
    rejection: Rejection


Entry = Edited | Rejected | Applied


def _pack_array(array: AnyArray) -> tuple[str, tuple[int, ...], memoryview]:
    return array.dtype.str, array.shape, np.ascontiguousarray(array).data


def _unpack_array(_: type, packed: tuple[str, list[int], bytes]) -> AnyArray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


_encode = msgspec.msgpack.Encoder(enc_hook=_pack_array).encode
decode_entry: Callable[[bytes], Entry] = msgspec.msgpack.Decoder(
    Entry, dec_hook=_unpack_array
).decode


@dataclass
class _Subscription:
    homes: Homes
    entries: list[bytes] = field(default_factory=list)
    size: int = 0
    since: float = field(default_factory=time.monotonic)


class Journal:
    def __init__(self) -> None:
        self._by_ticket: defaultdict[int, dict[str, _Subscription]] = defaultdict(dict)

    def subscribe(self, partition: int, homes: Homes) -> str:
        ticket = secrets.token_hex(8)
        self._by_ticket[partition][ticket] = _Subscription(homes)
        return ticket

    def collect(self, partition: int, ticket: str | None) -> list[bytes] | None:
        """Uses the ticket up. None if it is not valid."""
        subscription = self._by_ticket[partition].pop(ticket or "", None)
        return None if subscription is None else subscription.entries

    def end(self, partition: int) -> None:
        self._by_ticket.pop(partition, None)

    def is_followed(self, partition: int) -> bool:
        return bool(self._by_ticket[partition])

    def add(self, partition: int, stream: str | None, entry: Callable[[], Entry]) -> None:
        """An entry of no stream goes to every subscriber."""
        subscriptions, data = self._by_ticket[partition], b""
        for ticket, subscription in list(subscriptions.items()):
            waited = time.monotonic() - subscription.since
            if subscription.size > MOST_WAITING_BYTES or waited > _ABANDONED_AFTER_S:
                del subscriptions[ticket]
            elif stream is None or stream in subscription.homes:
                subscription.entries.append(data := data or _encode(entry()))
                subscription.size += len(data)
