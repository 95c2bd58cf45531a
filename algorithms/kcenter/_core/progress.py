"""Turns the progress of nested steps into one fraction."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

Report = Callable[[float], None]


class Progress(NamedTuple):
    """Reports one step's progress as part of the whole. Without a listener it does nothing."""

    listener: Callable[[float], object] | None = None
    start: float = 0.0
    end: float = 1.0

    def _at(self, fraction: float) -> float:
        return self.end if fraction >= 1 else self.start + fraction * (self.end - self.start)

    def report(self, fraction: float) -> None:
        if self.listener is not None:
            self.listener(self._at(fraction))

    def part(self, start: float, end: float) -> Progress:
        return Progress(self.listener, self._at(start), self._at(end))

    def over[Item](self, items: Sequence[Item]) -> Iterator[Item]:
        """The items, with a report after each."""
        for done, item in enumerate(items, 1):
            yield item
            self.report(done / len(items))


SILENT = Progress()


def by_percent(callback: Callable[[float], object] | None) -> Progress:
    """Passes on whole percentages as they rise, so a callback may afford to be slow."""
    if callback is None:
        return SILENT
    if not callable(callback):
        raise ValueError(f"progress must be a function of one number; got {callback!r}")
    reached = -1

    def listen(fraction: float) -> None:
        nonlocal reached
        if (percent := int(100 * fraction)) > reached:
            reached = percent
            callback(percent / 100)

    return Progress(listen)
