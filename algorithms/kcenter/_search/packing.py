"""A lower bound that is tighter than a traversal's or the ladder's, for when there is time.

Every point needs a centre within the radius. If the balls of radius r around more than k points
share no point, then k centres cannot serve them all, and the best radius is above r. Under quotas
fewer balls may do, since each needs a centre from a group that it contains.

The balls are those of the first farthest-first points. Each keeps its innermost members from the
traversal's own scan, so trying a radius seldom measures anything.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcenter._core.farthest_first import Coverage
from kcenter.arrays import Floats, Ints
from kcenter.metrics import ROUNDING_MARGIN, Metric

_ANCHORS_PER_CENTER = 4
_BISECTIONS = 8
_MOST_MEMBERS = 2048  # that one ball keeps
_MOST_IN_ALL = 1 << 22


class _Ball(NamedTuple):
    """The points nearest to one anchor, which a centre that serves it must be among."""

    anchor: int
    members: Ints  # the nearest, in order
    gaps: Floats  # theirs, and then one that no other point is nearer than
    bulk: int  # orders the balls that outgrow their kept members


def scans_needed(k: int) -> int:
    """A generous estimate of the cost, in passes over the points."""
    return 4 * _ANCHORS_PER_CENTER * k


def packing_bound(
    metric: Metric,
    vectors: Floats,
    k: int,
    low: float,
    high: float,
    in_time: Callable[[], bool],
    servable: Callable[[list[Ints]], bool] = lambda balls: True,
) -> float:
    """The largest radius between `low` and `high` that a packing proves necessary, or `low`.

    `in_time` is asked once for each pass over the points. `servable` tells whether up to k
    disjoint balls, given by their rows, can each have a centre.
    """
    count = _ANCHORS_PER_CENTER * k
    balls = []
    coverage = Coverage(metric, vectors, count)
    most = min(_MOST_MEMBERS, 1 + _MOST_IN_ALL // count)
    middle = metric.separation((low + high) / 2)
    widest = metric.separation(high)
    for anchor in coverage.traverse(count):
        balls.append(_ball(anchor, coverage.scanned, middle, widest, most))
        if not in_time():
            break
    for _ in range(_BISECTIONS):
        trial = (low + high) / 2
        packed, unchanged_below = _pack(coverage, balls, metric.separation(trial), k, in_time)
        if len(packed) > k or not servable(packed):
            low = max(low, min(high, metric.distance(unchanged_below)) * (1 - ROUNDING_MARGIN))
        else:
            high = trial
    return low


def _ball(anchor: int, scanned: Floats, middle: float, widest: float, most: int) -> _Ball:
    members = np.flatnonzero(scanned <= widest)
    gaps = scanned[members]
    bulk = int(np.count_nonzero(gaps <= middle))
    if len(members) > most:
        inner = gaps.argpartition(most)
        widest = gaps[inner[most]]
        members = members[inner[:most]]
        gaps = gaps[inner[:most]]
    order = gaps.argsort()
    return _Ball(anchor, members[order], np.concatenate((gaps[order], (widest,))), bulk)


def _pack(
    coverage: Coverage, balls: list[_Ball], reach: float, k: int, in_time: Callable[[], bool]
) -> tuple[list[Ints], float]:
    """Up to k+1 disjoint balls, smallest first, and the separation at which one of them grows."""
    sizes = [int(ball.gaps.searchsorted(reach, "right")) for ball in balls]
    taken = np.zeros(len(coverage.gaps), bool)
    grows_at = np.inf
    packed: list[Ints] = []
    for size, ball in sorted(zip(sizes, balls, strict=True), key=lambda by: (by[0], by[1].bulk)):
        members = ball.members[:size]
        if np.count_nonzero(taken[members]):
            continue
        if size == len(ball.gaps):
            if not in_time():
                break
            members = np.flatnonzero(coverage.scan(ball.anchor) <= reach)
            if taken[members].any():
                continue
        taken[members] = True
        packed.append(members)
        grows_at = min(grows_at, reach if size == len(ball.gaps) else float(ball.gaps[size]))
        if len(packed) > k:
            break
    return packed, grows_at
