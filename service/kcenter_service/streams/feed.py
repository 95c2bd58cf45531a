"""A stream's recent changes of centre, numbered so that a client can resume."""

import secrets
import time
from typing import Annotated, NamedTuple

import msgspec

from kcenter import Solution
from kcenter_service.config.stream import StreamSettings
from kcenter_service.streams.answers import Answer, Bounds, Center, center_in
from kcenter_service.streams.travel import NO_TRAVEL, Travel

KEPT_CHANGES = 1_000
KEPT_BYTES = 1 << 20
_BYTES_PER_CHANGE = 50  # beside its text
_NO_CENTERS = Solution.empty(0)


class Change(msgspec.Struct):
    """One slot's change. `center` is null if the slot is now vacant.

    `previous_id` is null if it was, or if its centre had no id. `travel` is the stream's so far.
    """

    slot: int
    reason: str
    previous_id: int | str | None
    center: Center | None
    radius: float
    travel: float
    as_of: float


class SlotCenters(msgspec.Struct):
    """What a restored stream's slots go on from.

    `centers` are the ids of the best known centres, which count as far as they are still live.
    Centres that stay put need not be on those, and are at their `positions`.
    """

    epoch: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{1,32}\Z")]
    centers: dict[int, str]  # an integer is as good as its text, which may have any length
    positions: dict[int, list[float]] = {}
    travel: Travel = NO_TRAVEL


class _SlotChange(NamedTuple):
    """Why a slot differs between two answers, and its row in each. A vacant slot has none."""

    slot: int
    reason: str
    old_row: int | None
    new_row: int | None


class Publishable(NamedTuple):
    """An answer and the changes that led to it, which any thread may read."""

    answer: Answer
    sequence: int  # of the last change
    changes: list[bytes]
    made_at: float  # on the monotonic clock


class Feed:
    """Compares each answer with the one before. Its numbers mean something within one `epoch`."""

    def __init__(self, restored: SlotCenters | None = None) -> None:
        self.epoch = secrets.token_hex(6) if restored is None else restored.epoch
        # Of the latest change. After a restore it is beyond any that the epoch may have reached.
        self.sequence = 0 if restored is None else time.time_ns() // 1000
        self.travel = NO_TRAVEL if restored is None else restored.travel
        self._restored = restored
        self._changes: list[bytes] = []  # as JSON
        self._kept_bytes = 0
        self._latest = _NO_CENTERS

    @property
    def nbytes(self) -> int:
        latest = self._latest.centers.nbytes + self._latest.outlier_points.nbytes
        latest += self.travel.last_moves.nbytes
        return latest + self._kept_bytes + _BYTES_PER_CHANGE * len(self._changes)

    @property
    def slot_centers(self) -> SlotCenters:
        centers = zip(self._latest.slots.tolist(), map(str, self._latest.ids.tolist()), strict=True)
        return self._restored or SlotCenters(self.epoch, dict(centers), travel=self.travel)

    def record(self, solution: Solution, settings: StreamSettings, now: float) -> None:
        """Note how the slots differ from those of the answer before."""
        old = self._latest
        self._latest = solution
        self._restored = None
        self.travel = self.travel.after(solution, settings.metric or "euclidean")
        if not _have_same_fixed(old, solution):
            # No change can describe that, so leave a gap, which gets every client a snapshot.
            self.sequence += 1
            self._changes = []
            self._kept_bytes = 0
        if changed := _changed_slots(old, solution, settings.k, now):
            self.sequence += len(changed)
            bounds = Bounds(solution.lower_bound, solution.radius).widened(settings.rounding_error)
            self._keep(self._as_texts(changed, old, bounds.radius, now))

    def _as_texts(
        self, changed: list[_SlotChange], old: Solution, radius: float, now: float
    ) -> list[bytes]:
        """The last of the changes as JSON. More than can be kept are not worth encoding."""
        texts: list[bytes] = []
        size = 0
        for slot, reason, old_row, new_row in reversed(changed[-KEPT_CHANGES:]):
            if size > KEPT_BYTES:
                break
            previous_id = None if old_row is None else old.ids.item(old_row)
            center = None if new_row is None else center_in(self._latest, new_row, self.travel)
            change = Change(slot, reason, previous_id, center, radius, self.travel.total, now)
            texts.append(one_line(change))
            size += len(texts[-1])
        return texts[::-1]

    def _keep(self, texts: list[bytes]) -> None:
        self._changes += texts
        self._kept_bytes += sum(map(len, texts))
        while len(self._changes) > KEPT_CHANGES or self._kept_bytes > KEPT_BYTES:
            self._kept_bytes -= len(self._changes.pop(0))

    def publishable(self, answer: Answer) -> Publishable:
        """For the answer that was recorded last."""
        return Publishable(answer, self.sequence, self._changes.copy(), time.monotonic())

    def after(self, sequence: int) -> list[bytes] | None:
        """Each as JSON. None if they are not all kept."""
        count = self.sequence - sequence
        if not 0 <= count <= len(self._changes):
            return None
        return self._changes[len(self._changes) - count :]


def _changed_slots(old: Solution, new: Solution, k: int, now: float) -> list[_SlotChange]:
    old_rows = {slot: row for row, slot in enumerate(old.slots.tolist())}
    old_centers = _comparable_centers(old)
    new_centers = _comparable_centers(new)
    changed = []
    for row, slot in enumerate(new.slots.tolist()):
        old_row = old_rows.pop(slot, None)
        if old_row is None:
            changed.append(_SlotChange(slot, "opened", None, row))
        elif old_centers[old_row] != new_centers[row]:
            changed.append(_SlotChange(slot, _why_replaced(old, old_row, new, row), old_row, row))
    for slot, old_row in old_rows.items():
        changed.append(_SlotChange(slot, _why_vacant(old, old_row, new, k, now), old_row, None))
    return changed


def _why_vacant(old: Solution, old_row: int, new: Solution, k: int, now: float) -> str:
    if old.expires_at[old_row] <= now:
        return "expired"
    if old.slots[old_row] >= k:  # so k was lowered
        return "closed"
    return "site_closed" if old.placement == new.placement == "sites" else "removed"


def _comparable_centers(solution: Solution) -> list[tuple[str, bytes]]:
    """Each centre's id and coordinates, in a form that is quick to compare."""
    places = zip(solution.ids.tolist(), solution.centers, strict=True)
    return [(str(id), coords.tobytes()) for id, coords in places]


def _why_replaced(old: Solution, old_row: int, new: Solution, row: int) -> str:
    if old.placement != new.placement:
        return "placement_changed"
    is_renamed = new.placement == "sites" and (old.centers[old_row] == new.centers[row]).all()
    return "site_renamed" if is_renamed else new.reasons[row]


def _have_same_fixed(old: Solution, new: Solution) -> bool:
    return old.fixed is new.fixed or (
        old.fixed.slots.tobytes() == new.fixed.slots.tobytes()
        and old.fixed.centers.tobytes() == new.fixed.centers.tobytes()
        and old.fixed.ids.tolist() == new.fixed.ids.tolist()
    )


def one_line(value: object) -> bytes:
    """As JSON. A payload comes back as it was sent, and a line break would end a feed's field."""
    return msgspec.json.format(msgspec.json.encode(value), indent=-1)
