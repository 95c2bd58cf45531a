"""Compares a few rows at a time with a list of centres.

On a map a distance is cheaper than the mispredicted branch that ends a search. So there a tile of
rows is copied into one array per axis, and every centre meets the whole tile in SIMD lanes.
"""

from typing import NamedTuple

import numpy as np

from kcenter._distance.distance import MANHATTAN, SQUARED, on_map, separation, separation_up_to
from kcenter._distance.interruption import NEVER, is_set
from kcenter.arrays import Codes, Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

TILE_ROWS = 256
PART_ROWS = 1024  # their gaps stay in the fastest cache
_LEAST_SIMD_ROWS = 8
_COPIED_ROWS = 8192
_MOST_AXES = 32  # a longer vector fills SIMD lanes by itself
_LEAST_SCANS = 48


class Tile(NamedTuple):
    """Scratch space for measuring a small batch of rows against many centres."""

    axes: Floats
    # The results, one per row of the pool.
    positions: Ints
    gaps: Floats
    # Once this is set, scans measure nothing more: they find every row at the first centre.
    stop: Codes


def new_tile(most_rows: int = TILE_ROWS, stop: Codes = NEVER) -> Tile:
    rows = min(most_rows, TILE_ROWS)
    return Tile(np.zeros((3, rows)), np.empty(rows, np.int64), np.empty(rows), stop)


def tile_bytes(most_rows: int) -> int:
    return 40 * min(most_rows, TILE_ROWS)


@inlined
def _load(metric: int, vectors: Floats, pool: Indices, tile: Tile) -> bool:
    if not on_map(metric, vectors) or len(pool) < _LEAST_SIMD_ROWS:
        return False
    for i in range(len(pool)):
        tile.axes[0, i], tile.axes[1, i], tile.axes[2, i] = _in_three_axes(vectors, pool[i])
    return True


@inlined
def _in_three_axes(vectors: Floats, row: int) -> tuple[float, float, float]:
    at = np.uint64(row)
    axes = vectors.shape[1]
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
    if not is_set(tile.stop) and _load(metric, vectors, pool, tile):
        for position in range(len(centers) - 1, -1, -1):
            center = _in_three_axes(centers, position)
            for i in range(len(pool)):
                positions[i] = (
                    position if gap_on_map(tile.axes, i, center) <= reach else positions[i]
                )
        return
    for i in range(len(pool)):
        if is_set(tile.stop):
            positions[i] = 0
            continue
        for position in range(len(centers)):
            if separation_up_to(metric, centers, position, vectors, pool[i], reach) <= reach:
                positions[i] = position
                break


@kernel
def nearest(metric: int, centers: Floats, vectors: Floats, pool: Indices, tile: Tile) -> None:
    """For each row, the position of the nearest centre and their separation."""
    positions = tile.positions
    gaps = tile.gaps
    positions[: len(pool)] = 0
    gaps[: len(pool)] = np.inf
    if not is_set(tile.stop) and _load(metric, vectors, pool, tile):
        for position in range(len(centers)):
            center = _in_three_axes(centers, position)
            for i in range(len(pool)):
                gap = gap_on_map(tile.axes, i, center)
                positions[i] = position if gap < gaps[i] else positions[i]
                gaps[i] = min(gaps[i], gap)
        return
    for i in range(len(pool)):
        if is_set(tile.stop):
            gaps[i] = 0.0
            continue
        for position in range(len(centers)):
            gap = separation_up_to(metric, centers, position, vectors, pool[i], gaps[i])
            if gap < gaps[i]:
                positions[i] = position
                gaps[i] = gap


@kernel
def keep_unreached(
    metric: int, reach: float, centers: Floats, vectors: Floats, pool: Indices, tile: Tile
) -> int:
    """Move the rows that no centre reaches to the front of the pool, and count them."""
    first_in_reach(metric, reach, centers, vectors, pool, tile)
    count = 0
    for i, row in enumerate(pool):
        pool[count] = row
        count += tile.positions[i] == len(centers)
    return count


@kernel
def keep_all_unreached(
    metric: int, reach: float, centers: Floats, vectors: Floats, pool: Indices, tile: Tile
) -> int:
    """`keep_unreached` for a pool of any size."""
    count = 0
    for first in range(0, len(pool), TILE_ROWS):
        part = pool[first : first + TILE_ROWS]
        for row in part[: keep_unreached(metric, reach, centers, vectors, part, tile)]:
            pool[count] = row
            count += 1
    return count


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
            labels[row] = tile.positions[i]
            gaps[row] = tile.gaps[i]


@kernel
def fill_table(metric: int, sources: Floats, targets: Floats, table: Floats) -> None:
    for i in range(len(sources)):
        for j in range(len(targets)):
            table[i, j] = separation(metric, sources, i, targets, j)


@inlined
def scan_steps(metric: int, vectors: Floats, count: int) -> int:
    """What so many separations cost in a scan, in rows read."""
    return 1 + count // 5 if on_map(metric, vectors) else count


class Block(NamedTuple):
    """A list of rows that many points are measured against.

    If it has room, it keeps one array per axis, and measures in SIMD lanes. A map always fits.
    """

    rows: Indices
    axes: Floats
    gaps: Floats  # from the point last measured


def _new_axes(capacity: int, dimension: int) -> Floats:
    return np.zeros((max(dimension, 3) if dimension <= _MOST_AXES else 0, capacity))


def new_block(capacity: int, dimension: int = 3) -> Block:
    return Block(np.empty(capacity, np.int32), _new_axes(capacity, dimension), np.empty(capacity))


def whole_block(metric: int, vectors: Floats, scans: int) -> Block:
    """Every row. Off the map, copying the axes pays only if there will be enough scans."""
    count, dimension = vectors.shape
    by_axis = dimension <= 3 or (scans >= _LEAST_SCANS and metric in (SQUARED, MANHATTAN))
    axes = _new_axes(count, dimension) if by_axis else np.empty((0, count))
    for first in range(0, count if len(axes) else 0, _COPIED_ROWS):
        axes[:dimension, first : first + _COPIED_ROWS] = vectors[first : first + _COPIED_ROWS].T
    return Block(np.arange(count, dtype=np.int32), axes, np.empty(count))


@inlined
def _by_axis(metric: int, block: Block, vectors: Floats) -> bool:
    return metric in (SQUARED, MANHATTAN) and vectors.shape[1] <= len(block.axes)


@inlined
def put(metric: int, block: Block, i: int, vectors: Floats, row: int) -> None:
    block.rows[i] = row
    if on_map(metric, vectors):
        block.axes[0, i], block.axes[1, i], block.axes[2, i] = _in_three_axes(vectors, row)
    elif _by_axis(metric, block, vectors):
        for axis in range(vectors.shape[1]):
            block.axes[axis, i] = vectors[row, axis]


@kernel
def _measure_off_map(
    metric: int, block: Block, start: int, stop: int, own: Floats, vectors: Floats, row: int
) -> None:
    gaps = block.gaps[start:stop]
    if not _by_axis(metric, block, vectors):
        for i, other in enumerate(block.rows[start:stop]):
            gaps[i] = separation(metric, vectors, row, own, other)
        return
    for i in range(len(gaps)):
        gaps[i] = 0.0
    for axis in range(vectors.shape[1]):
        values = block.axes[axis][start:stop]
        value = vectors[row, axis]
        if metric == SQUARED:
            for i in range(len(gaps)):
                gaps[i] += (values[i] - value) ** 2
        else:
            for i in range(len(gaps)):
                gaps[i] += abs(values[i] - value)


@inlined
def measure_part(
    metric: int, block: Block, start: int, stop: int, vectors: Floats, row: int
) -> None:
    """The separations of a row from a range of the block's rows."""
    if on_map(metric, vectors):
        point = _in_three_axes(vectors, row)
        for i in range(np.uint64(start), np.uint64(stop)):
            block.gaps[i] = gap_on_map(block.axes, i, point)
    else:
        _measure_off_map(metric, block, start, stop, vectors, vectors, row)


@kernel
def measure_among(
    metric: int, block: Block, count: int, own: Floats, vectors: Floats, row: int
) -> None:
    """The separations of a row of `vectors` from the block's first `count` rows, those of `own`."""
    if on_map(metric, vectors):
        measure_part(metric, block, 0, count, vectors, row)
    else:
        for start in range(0, count, PART_ROWS):
            _measure_off_map(metric, block, start, min(count, start + PART_ROWS), own, vectors, row)


@kernel
def measure(metric: int, block: Block, count: int, vectors: Floats, row: int) -> None:
    """`measure_among` for a row of the same vectors as the block's."""
    measure_among(metric, block, count, vectors, vectors, row)
