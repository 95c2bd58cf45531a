"""Granular balls: groups of rows, measured in kernel space alone.

Balls are held as one ball number per row. The numbers run from 0 with none left out.
"""

import numpy as np
from scipy import sparse

from kcenter._mkkm.bank import Combinations, Kernel
from kcenter.arrays import AnyArray, Floats, Ints

_PASSES = 10
_DENSE_BALLS = 2  # for so few, building a sparse matrix costs more than using it


def membership_matrix(balls: Ints, entries: AnyArray) -> Combinations:
    """One row per ball, holding its entry at each of its members: Gᵀ, with the rows scaled."""
    if len(entries) <= _DENSE_BALLS:
        return np.diag(entries)[:, balls]
    return sparse.csr_array((entries[balls], (balls, np.arange(len(balls)))))


def averaging_matrix(balls: Ints) -> Combinations:
    """Takes the mean over each ball's members."""
    return membership_matrix(balls, 1 / np.bincount(balls))


def center_gaps(kernel: Kernel, balls: Ints) -> AnyArray:
    """The squared distance from each ball's centre to each row, as (balls, rows)."""
    averaging = averaging_matrix(balls).astype(kernel.diagonal.dtype)
    gaps = kernel.products(averaging)
    squared_lengths = averaging @ _own(gaps, balls)
    gaps *= -2
    gaps += kernel.diagonal
    gaps += squared_lengths[:, None]
    np.maximum(gaps, 0, out=gaps)
    return gaps


def row_gaps(kernel: Kernel, row: int) -> Floats:
    """The squared distance from one row to each row."""
    gaps: Floats = np.maximum(kernel.diagonal + kernel.diagonal[row] - 2 * kernel.row(row), 0)
    gaps[row] = 0  # whatever the rounding, so that no row is a seed twice
    return gaps.astype(np.float64)


def update_membership(kernel: Kernel, balls: Ints) -> Ints:
    """Move all rows at once to their nearest centre. Ties stay put, and no ball is left empty."""
    gaps = center_gaps(kernel, balls)
    moved = balls.copy()
    leaving = gaps.min(axis=0) < _own(gaps, balls)
    moved[leaving] = gaps[:, leaving].argmin(axis=0)
    _refill_empty(moved, _own(gaps, moved), len(gaps))
    return moved


def kernel_k_means(kernel: Kernel, seeds: list[int]) -> Ints:
    """One ball per seed row, after Lloyd's passes in kernel space."""
    balls: Ints = np.argmin([row_gaps(kernel, seed) for seed in seeds], axis=0)
    balls[seeds] = np.arange(len(seeds))
    for _ in range(_PASSES):
        previous = balls
        balls = update_membership(kernel, balls)
        if np.array_equal(previous, balls):
            break
    return balls


def _own(table: AnyArray, balls: Ints) -> AnyArray:
    """From a (balls, rows) table, each row's entry for its own ball."""
    return table[balls, np.arange(len(balls))]


def _refill_empty(balls: Ints, gaps: AnyArray, count: int) -> None:
    """Give each empty ball the row farthest from its centre, but never a ball's last row."""
    sizes = np.bincount(balls, minlength=count)
    if sizes.all():
        return
    spare = (row for row in np.argsort(-gaps, kind="stable") if sizes[balls[row]] > 1)
    for ball, row in zip(np.flatnonzero(sizes == 0), spare, strict=False):
        sizes[balls[row]] -= 1
        balls[row] = ball
