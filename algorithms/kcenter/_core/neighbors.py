"""Finds the nearest of many points, and the most typical one of a cluster."""

import numpy as np
lazy from scipy.spatial import KDTree

from kcenter._core.columns import Columns
from kcenter._distance import float32
from kcenter._distance.distance import SQUARED
from kcenter.arrays import Floats, Indices, Ints
from kcenter.metrics import Float32Metric, Metric

_MAP_AXES = 3
_LEAST_FOR_TREE = 300  # fewer queries do not repay building one
_BLOCK_NUMBERS = 1 << 21
_BLOCK_SCORES = 1 << 23


def nearest_rows(columns: Columns, rows: Ints, points: Floats) -> tuple[Ints, Floats]:
    """For each checked point, the nearest of these ascending rows, and the distance to it."""
    metric = columns.metric.plain
    queries = metric.vectors(points)
    axes = queries.shape[1]
    if isinstance(columns.metric, Float32Metric):
        rows = _near_ties(columns, rows, queries)
    if metric.code == SQUARED and axes <= _MAP_AXES and len(queries) >= _LEAST_FOR_TREE:
        tree = KDTree(columns.plain_vectors(rows), balanced_tree=False, compact_nodes=False)
        straight_lines, indices = tree.query(queries)
        return rows[np.asarray(indices)], metric.distance(np.square(np.asarray(straight_lines)))
    nearest = np.full(len(queries), rows[0])
    distances = np.full(len(queries), np.inf)
    step = max(1, _BLOCK_NUMBERS // max(axes, len(queries)))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        found, lengths = _nearest_in_block(metric, columns.plain_vectors(block), queries)
        is_nearer = lengths < distances
        nearest[is_nearer] = block[found[is_nearer]]
        distances[is_nearer] = lengths[is_nearer]
    return nearest, distances


def _near_ties(columns: Columns, rows: Ints, queries: Floats) -> Ints:
    """Those of the rows that a float32 matrix product cannot rule out as some query's nearest."""
    query_lengths = np.einsum("ij,ij->i", queries, queries)
    if query_lengths.max(initial=0) > float32.LONGEST**2:
        return rows
    vectors = columns["vectors"][: rows[-1] + 1]
    coords = float32.coordinates(vectors, columns.dimension)
    factors = (-2 * vectors[:, float32.SCALE]).astype(np.float32)
    lengths = np.full(len(vectors), np.inf, np.float32)  # which rules out all other rows
    lengths[rows] = vectors[rows, float32.SQUARED_LENGTH]
    longest = float(lengths[rows].max())
    errors = float32.product_error(columns.dimension) * (query_lengths + longest)
    is_near_tie = np.zeros(len(vectors), bool)
    step = max(1, _BLOCK_SCORES // len(vectors))
    for start in range(0, len(queries), step):
        columns.metric.raise_failure()
        part = slice(start, start + step)
        scores = queries[part].astype(np.float32) @ coords.T
        scores *= factors
        scores += lengths
        bars = (scores.min(axis=1) + 2 * errors[part]).astype(np.float32)
        is_near_tie |= (scores <= bars[:, np.newaxis]).any(axis=0)
    return rows[is_near_tie[rows]] if len(queries) else rows[:1]


def _nearest_in_block(metric: Metric, block: Floats, queries: Floats) -> tuple[Ints, Floats]:
    """Long vectors are ranked by a matrix product. The winner is then measured exactly."""
    if metric.code != SQUARED or block.shape[1] <= _MAP_AXES or len(queries) == 1:
        return metric.nearest(block, queries)
    metric.raise_failure()
    origin = block[0]  # far from the origin, the product would lose its digits
    shifted = block - origin
    scores = (queries - origin) @ shifted.T
    scores -= np.einsum("ij,ij->i", shifted, shifted) / 2
    found = scores.argmax(axis=1)
    offsets = block.take(found, axis=0) - queries
    return found, metric.distance(np.einsum("ij,ij->i", offsets, offsets))


def typical_row(columns: Columns, rows: Indices | Ints) -> int:
    """Of at least one row, the nearest to their mean."""
    members = columns.plain_vectors(rows)
    mean = members.mean(axis=0, keepdims=True)
    return int(rows[columns.metric.plain.nearest(members, mean)[0][0]])
