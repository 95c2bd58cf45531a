"""Granular-ball generation: a coarse partition, whose least consistent balls are split in two."""

import math

import numpy as np

from kcenter._mkkm.balls import center_gaps, kernel_k_means, row_gaps
from kcenter._mkkm.bank import NEGLIGIBLE, Kernel
from kcenter.arrays import Floats, Ints

_ROUNDS = 20
_LEAST_PART = 2


def generate_balls(kernel: Kernel, clusters: int, cap: int, rng: np.random.Generator) -> Ints:
    """Each row's ball. Splitting stops at `cap` balls."""
    rows = len(kernel.diagonal)
    count = min(rows, max(math.ceil(math.sqrt(rows)), 2 * clusters))
    balls = kernel_k_means(kernel, _spread_seeds(kernel, count, rng))
    for _ in range(_ROUNDS):
        if balls.max() + 1 >= cap or not _split_inconsistent(kernel, balls, cap):
            break
    return balls


def center_consistency(kernel: Kernel) -> float:
    """The CCM of the ball with this kernel: how nearly its core is as dense as the whole."""
    distances = _distances_to_center(kernel)
    mean = distances.mean()
    radius = distances.max()
    if radius == 0:
        return 1.0
    # Both rows of a pair lie at the mean distance, whichever way it is rounded.
    rounding = np.finfo(kernel.diagonal.dtype).eps ** 0.5
    within = np.count_nonzero(distances <= mean * (1 + rounding))
    core = within / mean
    whole = len(distances) / radius
    return float(min(core, whole) / max(core, whole))


def kernel_two_means(kernel: Kernel) -> Ints:
    """Halve a ball, from the member farthest from its centre and the one farthest from that."""
    first = int(_distances_to_center(kernel).argmax())
    gaps = row_gaps(kernel, first)
    if gaps.max() <= NEGLIGIBLE:
        return np.zeros(len(kernel.diagonal), np.int64)
    return kernel_k_means(kernel, [first, int(gaps.argmax())])


def _distances_to_center(kernel: Kernel) -> Floats:
    one_ball = np.zeros(len(kernel.diagonal), np.int64)
    gaps: Floats = center_gaps(kernel, one_ball)[0].astype(np.float64)
    return np.sqrt(gaps)


def _spread_seeds(kernel: Kernel, count: int, rng: np.random.Generator) -> list[int]:
    """k-means++. It ends early if every row coincides with a seed."""
    seeds = [int(rng.integers(len(kernel.diagonal)))]
    gaps = row_gaps(kernel, seeds[0])
    while len(seeds) < count and gaps.max() > NEGLIGIBLE:
        seeds.append(int(rng.choice(len(gaps), p=gaps / gaps.sum())))
        gaps = np.minimum(gaps, row_gaps(kernel, seeds[-1]))
    return seeds


def _split_inconsistent(kernel: Kernel, balls: Ints, cap: int) -> bool:
    """One round, in place and lowest CCM first. Whether any ball was split."""
    members = [np.flatnonzero(balls == ball) for ball in range(balls.max() + 1)]
    consistency = np.array([center_consistency(kernel.within(rows)) for rows in members])
    threshold = 2 * np.median(consistency)
    count = len(members)
    for ball in consistency.argsort(kind="stable"):
        if count >= cap or consistency[ball] >= threshold:
            break
        rows = members[ball]
        if len(rows) < 2 * _LEAST_PART:
            continue
        halves = kernel_two_means(kernel.within(rows))
        if np.bincount(halves, minlength=2).min() >= _LEAST_PART:
            balls[rows[halves == 1]] = count
            count += 1
    return count > len(members)
