"""Keeps the latest rejected events for people to look at, and copies them for the log."""

from collections import OrderedDict, deque

from kcenter_service.events.faults import Fault, Rejection
from kcenter_service.events.routing import STREAM_HEADER
from kcenter_service.log.base import Outgoing

_KEPT_PER_STREAM = 100
_KEPT_STREAMS = 1_000
_SHOWN_BYTES = 1_000
_COPIED_BYTES = 800_000
_COPIED_KEY_BYTES = 64_000


class Rejections:
    """A stream whose events were all rejected does not exist, but its rejections do."""

    def __init__(self) -> None:
        self._latest: OrderedDict[str, deque[Rejection]] = OrderedDict()

    def add(self, rejection: Rejection) -> None:
        self._latest.setdefault(rejection.stream, deque(maxlen=_KEPT_PER_STREAM)).append(rejection)
        self._latest.move_to_end(rejection.stream)
        if len(self._latest) > _KEPT_STREAMS:
            self._latest.popitem(last=False)

    def latest(self, stream: str) -> list[Rejection]:
        return sorted(self._latest.get(stream, ()), key=lambda rejection: rejection.time)[::-1]

    def of(self, partition: int) -> list[Rejection]:
        return [r for kept in self._latest.values() for r in kept if r.partition == partition]

    def drop(self, partition: int, stream: str | None = None) -> None:
        for name in list(self._latest) if stream is None else [stream]:
            for other in [r for r in self._latest.pop(name, ()) if r.partition != partition]:
                self.add(other)


def excerpt(text: bytes | None) -> str:
    return "null" if text is None else text[:_SHOWN_BYTES].decode(errors="replace")


def copy_of(rejection: Rejection, key: bytes | None, text: bytes | None) -> Outgoing:
    """The event as it came, so that it can be mended and sent again; the rest is in headers."""
    row = "" if rejection.row is None else f":{rejection.row}"
    headers = {
        STREAM_HEADER: rejection.stream,
        "kcenter-reason": str(Fault(rejection.field, rejection.reason)),
        "kcenter-origin": f"{rejection.partition}:{rejection.offset}{row}",
    }
    return Outgoing(
        partition=None,
        value=(text or b"")[:_COPIED_BYTES],
        headers=[(name, value.encode()) for name, value in headers.items()],
        key=key and key[:_COPIED_KEY_BYTES],
    )
