"""A stream's recent changes of centre, numbered so that a client can resume."""

import secrets
import time
from collections import deque
from functools import partial
from itertools import islice

import msgspec

from kcenter import Solution
from kcenter_service.checkpoints.image import Seats
from kcenter_service.streams.views import Center, centers_of

KEPT_CHANGES = 1_000


class Change(msgspec.Struct):
    """`center` is null if the slot is now vacant, and `previous_id` if it was."""

    slot: int
    reason: str
    previous_id: int | str | None
    center: Center | None
    radius: float
    as_of: float


class Feed:
    """Slots and sequence numbers mean something only within one `epoch`."""

    def __init__(self, restored: Seats | None = None) -> None:
        self.epoch = secrets.token_hex(6) if restored is None else restored.epoch
        # Of the latest change. After a restore it is beyond any that the epoch may have reached.
        self.sequence = 0 if restored is None else time.time_ns() // 1000
        self._restored = restored
        self._changes: deque[Change] = deque(maxlen=KEPT_CHANGES)
        self._latest = Solution.empty(0)

    @property
    def seats(self) -> Seats:
        slots, ids = self._latest.slots.tolist(), self._latest.ids.tolist()
        return self._restored or Seats(self.epoch, dict(zip(slots, ids, strict=True)))

    def record(self, solution: Solution, k: int, now: float) -> None:
        old, self._latest, self._restored = self._latest, solution, None
        old_rows = {slot: row for row, slot in enumerate(old.slots.tolist())}
        changes, change = [], partial(Change, radius=solution.radius, as_of=now)
        for row, slot in enumerate(solution.slots.tolist()):
            was = old_rows.pop(slot, None)
            previous_id = None if was is None else old.ids.item(was)
            if (
                was is None
                or str(previous_id) != str(solution.ids.item(row))
                or old.centers[was].tobytes() != solution.centers[row].tobytes()
            ):
                reason = "opened" if was is None else solution.reasons[row]
                changes.append(change(slot, reason, previous_id, centers_of(solution, [row])[0]))
        for slot, was in old_rows.items():
            reason = (
                "expired" if old.expires_at[was] <= now else "removed" if slot < k else "closed"
            )
            changes.append(change(slot, reason, old.ids.item(was), None))
        self._changes.extend(changes)
        self.sequence += len(changes)

    def after(self, sequence: int) -> list[Change] | None:
        """None if they are not all kept."""
        count = self.sequence - sequence
        if not 0 <= count <= len(self._changes):
            return None
        return list(islice(self._changes, len(self._changes) - count, None))
