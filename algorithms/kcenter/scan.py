"""Compares a few rows at a time with a list of centres.

On a map a distance is cheaper than the mispredicted branch that ends a search. So there a tile of
rows is copied into one array per axis, and every centre meets the whole tile in SIMD lanes.
"""

from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import inlined, kernel
from kcenter.distance import on_map, separation

TILE_ROWS = 256
_LEAST_SIMD_ROWS = 8


class Tile(NamedTuple):
    axes: Floats
    # The results, one per row of the pool.
    positions: Ints
    gaps: Floats


def new_tile() -> Tile:
    return Tile(np.zeros((3, TILE_ROWS)), np.empty(TILE_ROWS, np.int64), np.empty(TILE_ROWS))


def map_axes(vectors: Floats) -> Floats:
    """One array per axis for all the rows, as `gap_on_map` reads them."""
    axes = np.zeros((3, len(vectors)))
    axes[: vectors.shape[1]] = vectors.T[:3]
    return axes


@inlined
def _load(metric: int, vectors: Floats, pool: Indices, tile: Tile) -> bool:
    if not on_map(metric, vectors) or len(pool) < _LEAST_SIMD_ROWS:
        return False
    for i in range(len(pool)):
        tile.axes[0, i], tile.axes[1, i], tile.axes[2, i] = _in_three_axes(vectors, pool[i])
    return True


@inlined
def _in_three_axes(vectors: Floats, row: int) -> tuple[float, float, float]:
    at, axes = np.uint64(row), vectors.shape[1]
    return vectors[at, 0], vectors[at, 1] if axes > 1 else 0.0, vectors[at, 2] if axes > 2 else 0.0


@inlined
def gap_on_map(axes: Floats, i: int, center: tuple[float, float, float]) -> float:
    x, y, z = center
    gap: float = (axes[0, i] - x) ** 2 + (axes[1, i] - y) ** 2 + (axes[2, i] - z) ** 2
    return gap


@kernel
def first_in_reach(
    metric: int, reach: float, centers: Floats, vectors: Floats, pool: Indices, tile: Tile
) -> None:
    """For each row, the position of the first centre within `reach`, or `len(centers)`."""
    positions = tile.positions
    positions[: len(pool)] = len(centers)
    if _load(metric, vectors, pool, tile):
        for position in range(len(centers) - 1, -1, -1):
            center = _in_three_axes(centers, position)
            for i in range(len(pool)):
                positions[i] = (
                    position if gap_on_map(tile.axes, i, center) <= reach else positions[i]
                )
        return
    for i in range(len(pool)):
        for position in range(len(centers)):
            if separation(metric, centers, position, vectors, pool[i]) <= reach:
                positions[i] = position
                break


@kernel
def nearest(metric: int, centers: Floats, vectors: Floats, pool: Indices, tile: Tile) -> None:
    """For each row, the position of the nearest centre and their separation."""
    positions, gaps = tile.positions, tile.gaps
    positions[: len(pool)], gaps[: len(pool)] = 0, np.inf
    if _load(metric, vectors, pool, tile):
        for position in range(len(centers)):
            center = _in_three_axes(centers, position)
            for i in range(len(pool)):
                gap = gap_on_map(tile.axes, i, center)
                positions[i] = position if gap < gaps[i] else positions[i]
                gaps[i] = min(gaps[i], gap)
        return
    for i in range(len(pool)):
        for position in range(len(centers)):
            gap = separation(metric, centers, position, vectors, pool[i])
            if gap < gaps[i]:
                positions[i], gaps[i] = position, gap


@kernel
def assign_rows(
    metric: int,
    centers: Floats,
    vectors: Floats,
    pool: Indices,
    tile: Tile,
    labels: Indices,
    gaps: Floats,
) -> None:
    """`nearest` for a pool of any size. The results are stored by row."""
    for first in range(0, len(pool), TILE_ROWS):
        part = pool[first : first + TILE_ROWS]
        nearest(metric, centers, vectors, part, tile)
        for i, row in enumerate(part):
            labels[row], gaps[row] = tile.positions[i], tile.gaps[i]


@inlined
def scan_steps(metric: int, vectors: Floats, count: int) -> int:
    """What so many separations cost in a scan, in rows read."""
    return 1 + count // 5 if on_map(metric, vectors) else count


class Block(NamedTuple):
    """A list of rows that many points are measured against. On a map it keeps their axes."""

    rows: Indices
    axes: Floats
    gaps: Floats  # from the point last measured


def new_block(capacity: int) -> Block:
    return Block(np.empty(capacity, np.int32), np.empty((3, capacity)), np.empty(capacity))


@inlined
def put(metric: int, block: Block, i: int, vectors: Floats, row: int) -> None:
    block.rows[i] = row
    if on_map(metric, vectors):
        block.axes[0, i], block.axes[1, i], block.axes[2, i] = _in_three_axes(vectors, row)


@kernel
def measure(metric: int, block: Block, count: int, vectors: Floats, row: int) -> None:
    """The separations of a row from the block's first `count` rows."""
    if on_map(metric, vectors):
        point = _in_three_axes(vectors, row)
        for i in range(count):
            block.gaps[i] = gap_on_map(block.axes, i, point)
    else:
        for i in range(count):
            block.gaps[i] = separation(metric, vectors, row, vectors, block.rows[i])
