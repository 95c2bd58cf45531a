"""How far a stream's centres have gone."""

import msgspec
import numpy as np

from kcenter import Solution
from kcenter.metrics import Metric, MetricName


class Travel(msgspec.Struct, frozen=True):
    """Where each slot was in the latest answer, the length of its last move, and the sum of all.

    Any client's query may be the one that sees a move, so the lengths stay until the next move.
    The arrays have the rows of that answer. These names are the stored format.
    """

    slots: np.ndarray
    positions: np.ndarray
    last_moves: np.ndarray
    total: float

    def after(self, solution: Solution, metric: MetricName) -> Travel:
        """A slot that was vacant opens without a move."""
        slots = solution.slots
        positions = solution.centers
        if np.array_equal(slots, self.slots) and np.array_equal(positions, self.positions):
            return Travel(slots, positions, self.last_moves, self.total)  # which shares its arrays
        last_moves = np.zeros(len(slots))
        _, old, new = np.intersect1d(self.slots, slots, assume_unique=True, return_indices=True)
        if not len(old):
            return Travel(slots, positions, last_moves, self.total)
        lengths = Metric(metric).paired_distances(self.positions[old], positions[new])
        last_moves[new] = np.where(lengths > 0, lengths, self.last_moves[old])
        return Travel(slots, positions, last_moves, self.total + float(lengths.sum()))

    def way_to(self, solution: Solution, metric: MetricName) -> Travel:
        """With the moves that would take the centres there, which are not added to the total."""
        rested = Travel(self.slots, self.positions, np.zeros(len(self.slots)), 0.0)
        return msgspec.structs.replace(rested.after(solution, metric), total=self.total)

    def check(self, dimension: int | None) -> None:
        """Raises ValueError if it was restored from something malformed."""
        count = self.slots.size
        arrays = self.slots, self.positions, self.last_moves
        shapes_fit = [each.shape for each in arrays] == [(count,), (count, dimension), (count,)]
        if count and not (
            shapes_fit and [each.dtype.str for each in arrays] == ["<i8", "<f8", "<f8"]
        ):
            raise ValueError("the saved travel does not fit its stream")


NO_TRAVEL = Travel(np.empty(0, np.int64), np.empty((0, 0)), np.empty(0), 0.0)
