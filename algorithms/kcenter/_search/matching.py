"""Pairs old centres with new ones at the least total distance."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from kcenter.arrays import Floats, Ints
from kcenter.metrics import Metric

_MOST_AT_ONCE = 400  # an exact matching of more would take longer than finding the centres did


def match(metric: Metric, old: Floats, new: Floats) -> tuple[Ints, Ints]:
    """Rows of `old`, and the row of `new` for each, for as many pairs as the shorter has.

    A centre that is in both is paired with itself. Very many are matched a region at a time.
    """
    if min(len(old), len(new)) == 0 or len(old) == len(new) == 1:
        pairs = np.arange(min(len(old), len(new)))
        return pairs, pairs
    if min(len(old), len(new)) > _MOST_AT_ONCE:
        return _match_many(metric, old, new)
    distances = metric.distances(old, new)
    # By the triangle inequality, staying is never worse than any other pairing. This settles ties.
    distances[distances == 0] = -1 - distances.max()
    return linear_sum_assignment(distances)


def _match_many(metric: Metric, old: Floats, new: Floats) -> tuple[Ints, Ints]:
    """Those that are in both first, since a split could part them."""
    row_of = {vector.tobytes(): row for row, vector in enumerate(old + 0.0)}  # -0.0 becomes 0.0
    same = np.array([row_of.pop(vector.tobytes(), -1) for vector in new + 0.0])
    staying = np.flatnonzero(same >= 0)
    if not len(staying):
        return _match_by_halves(metric, old, new)
    old_left = np.delete(np.arange(len(old)), same[staying])
    new_left = np.flatnonzero(same < 0)
    rows, partners = match(metric, old[old_left], new[new_left])
    return np.append(same[staying], old_left[rows]), np.append(staying, new_left[partners])


def _match_by_halves(metric: Metric, old: Floats, new: Floats) -> tuple[Ints, Ints]:
    axis = np.ptp(new, axis=0).argmax()
    old_order = old[:, axis].argsort(kind="stable")
    new_order = new[:, axis].argsort(kind="stable")
    # Both lower halves are of one size, so no pair is lost to the split.
    half = min(len(old), len(new)) // 2
    old_rows = []
    new_rows = []
    for part in (slice(half), slice(half, None)):
        rows, partners = match(metric, old[old_order[part]], new[new_order[part]])
        old_rows.append(old_order[part][rows])
        new_rows.append(new_order[part][partners])
    return np.concatenate(old_rows), np.concatenate(new_rows)
