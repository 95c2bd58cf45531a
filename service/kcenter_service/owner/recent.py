"""Lets frequent queries be answered while the writer thread is held up by ingest.

A large stream now and then takes tens of milliseconds to compact or to rebuild a level. A query
that meets such a pause gets the last answer instead, if that is fresh and no request has written
since. Like any answer it names its own time and offsets.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from kcenter_service.streams.answers import Answer
from kcenter_service.streams.stream import Stream

_PATIENCE_S = 0.001
_FRESH_S = 0.15
_MOST_KEPT = 100

Ask = Callable[[Callable[[Stream], Answer]], Coroutine[Any, Any, Answer]]


class RecentAnswers:
    """The latest answer of each stream that has just been asked."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, Answer]] = {}
        self._under_way: dict[str, asyncio.Task[Answer]] = {}

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """No answer from before the end of this block is given after it."""
        try:
            yield
        finally:
            self._latest.clear()

    def _fresh(self, name: str) -> Answer | None:
        taken_at, answer = self._latest.get(name, (0.0, None))
        return answer if time.monotonic() - taken_at < _FRESH_S else None

    async def answer(
        self, name: str, ask: Ask, ingesting: Callable[[], bool]
    ) -> tuple[Answer, bool]:
        """The second part is true if it is an earlier answer."""

        def take(stream: Stream) -> Answer:
            answer = stream.answer()
            # On the writer thread, so that it comes before any later write is acknowledged.
            if len(self._latest) >= _MOST_KEPT:
                self._latest.clear()
            self._latest[name] = time.monotonic(), answer
            return answer

        if (earlier := self._fresh(name)) is None:
            return await ask(take), False
        if name in self._under_way and ingesting():
            return earlier, True
        task = self._under_way[name] = asyncio.create_task(ask(take))
        task.add_done_callback(partial(self._finish, name))
        while not (await asyncio.wait([task], timeout=_PATIENCE_S))[0]:
            if ingesting() and (earlier := self._fresh(name)) is not None:
                return earlier, True
        return task.result(), False

    def _finish(self, name: str, task: asyncio.Task[Answer]) -> None:
        if self._under_way.get(name) is task:
            del self._under_way[name]
        if not task.cancelled() and task.exception():
            self._latest.pop(name, None)
