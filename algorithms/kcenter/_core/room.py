"""Asks for memory before it is allocated."""

from collections.abc import Callable

_UNASKED_BYTES = 1 << 20


class NoRoom(Exception):
    """`may_allocate` refused. Nothing has changed: apply the batch again when there is room."""

    def __init__(self, needed_bytes: int) -> None:
        super().__init__(needed_bytes)
        self.needed_bytes = needed_bytes

    def __str__(self) -> str:
        return f"there is no room for {self.needed_bytes:,} more bytes"


class Room:
    """Keeps count of the memory that one batch takes, and asks before each large step."""

    def __init__(self, may_allocate: Callable[[int], bool] | None) -> None:
        self._may_allocate = may_allocate
        self._granted = 0
        self.taken = 0

    def ask(self, more_bytes: int) -> None:
        """Raises `NoRoom` unless the batch may take this much beyond what it has taken."""
        needed = self.taken + more_bytes
        if self._may_allocate is not None and needed > self._granted + _UNASKED_BYTES:
            if not self._may_allocate(needed):
                raise NoRoom(needed)
            self._granted = needed
