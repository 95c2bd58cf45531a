"""What the experiments read and replace inside the library. None of it is a public switch."""

from contextlib import AbstractContextManager
from unittest import mock

import numpy as np

from kcenter import CompactKCenter
from kcenter._compact import sketch
from kcenter._ladder import ladder
from kcenter._ladder import level as steps
from kcenter._store.rows import Rows


def fullest_level(model: CompactKCenter) -> int:
    """Its attractors, representatives and orphans; a point in two roles counts twice."""
    levels = model._sketches[0].ladder.levels
    return int((2 * levels.attractor_counts + levels.orphan_counts).max())


def flushing_every(count: int) -> AbstractContextManager:
    return mock.patch.object(sketch, "FLUSH_COUNT", count)


def with_steps(longest_lived: bool, recluster: bool) -> AbstractContextManager:
    """Full mode's state machine, with either of the paper's two ideas left out."""
    rng = np.random.default_rng(0)

    def refill_at_random(metric: int, level: steps.Level, rows: Rows) -> None:
        k = len(level.numbers)
        if level.tally[steps.CLUSTER_COUNT] < k:
            pool = rows.scratch[: steps.drain(level, rows, k)]
            while len(pool) and level.tally[steps.CLUSTER_COUNT] < k:
                pool = pool[: steps.open_cluster(metric, level, rows, int(rng.choice(pool)), pool)]
            steps.place(metric, level, rows, pool, k)

    refill = steps.refill if longest_lived else refill_at_random

    def catch_up(metric: int, level: steps.Level, rows: Rows) -> bool:
        steps.expire_members(level, rows)
        steps.expire_centers(metric, level, rows)
        steps.insert_arrivals(metric, level, rows)
        refill(metric, level, rows)
        if recluster:
            steps.pour_persistent_suffix(level, rows)
            refill(metric, level, rows)
        return steps.unclustered_count(level) == 0

    return mock.patch.object(ladder, "catch_up", catch_up)


def eager(least_distance: float, diameter: float) -> AbstractContextManager:
    """Every level between the two distances catches up for every answer."""
    lazy_bracket = ladder.Ladder.bracket

    def bracket(self: ladder.Ladder, store):
        with mock.patch.object(ladder, "_MOST_LEVELS", np.inf):
            for index in range(
                self.guesses.near(least_distance) - 1, self.guesses.near(diameter) + 1
            ):
                self._feasible(store, index)
            return lazy_bracket(self, store)

    return mock.patch.object(ladder.Ladder, "bracket", bracket)
