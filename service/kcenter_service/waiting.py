"""Ways to wait: for something to happen, and for a fault to pass."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

from kcenter_service.errors import NotReady

PATIENCE_S = 2.0
_RETRY_S = 0.05


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    """Until it is set, or the time is up."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Signal:
    """Wakes all who are waiting, each time that something happens."""

    def __init__(self) -> None:
        self.next = asyncio.Event()

    def send(self) -> None:
        self.next.set()
        self.next = asyncio.Event()


def growing_pauses(longest_s: float = 30) -> Iterator[float]:
    """Seconds to wait between attempts at something that keeps failing."""
    pause = 0.25
    while True:
        yield pause
        pause = min(2 * pause, longest_s)


async def retry_until_ready[Result](
    attempt: Callable[[], Awaitable[Result]], passing: type[NotReady] = NotReady
) -> Result:
    """A handover is often over in a moment, so try again before giving a 503."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_S
    while True:
        try:
            return await attempt()
        except passing:
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(_RETRY_S)
