"""Reports the fraction of a computation that is done."""

from collections.abc import Callable

Report = Callable[[float], None]


class Progress:
    """Passes on whole percentages as they rise, so a callback may afford to be slow."""

    def __init__(self, callback: Callable[[float], object] | None) -> None:
        if callback is not None and not callable(callback):
            raise ValueError(f"progress must be a function of one number; got {callback!r}")
        self._callback, self._percent = callback, -1

    def report(self, fraction: float) -> None:
        if self._callback is not None and (percent := int(100 * fraction)) > self._percent:
            self._percent = percent
            self._callback(percent / 100)

    def stage(self, start: float, end: float) -> Report:
        """For a part of the work that counts from 0 to 1 by itself."""
        return lambda done: self.report(start + (end - start) * done)
