"""Turns rows of the input into the vectors that kernels and neighbour searches measure."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcenter._mkkm.memory import chunks
from kcenter.arrays import AnyArray, Floats, Ints
from kcenter.metrics import LARGEST_COORDINATE, Metric, MetricName, position_faults

type Table = AnyArray | sparse.csr_array | sparse.csr_matrix


class Scaling(NamedTuple):
    """Turns rows of the input into vectors, in the way that a fit has learnt."""

    metric: MetricName | None  # None for a table of features, in which values may be missing
    fills: Floats  # for the missing values of each column
    offsets: Floats
    spreads: Floats
    unit_rows: bool

    @property
    def norm(self) -> int:
        """The p of the Lp distance between vectors. On a sphere, chords order as arcs do."""
        return 1 if self.metric == "manhattan" else 2

    def vectors(self, table: Table, rows: slice | Ints) -> Floats:
        vectors = (_read(table, rows, self.metric, self.fills) - self.offsets) / self.spreads
        if self.unit_rows:
            directed = vectors.any(axis=1)
            vectors[directed] = Metric("cosine").vectors(vectors[directed])
        # Adding zero turns −0 into 0, so that equal rows have equal bytes.
        return vectors + 0.0


def fit_scaling(
    table: Table,
    metric: MetricName | None,
    z_score: bool,
    unit_rows: bool,
    fill_with_mean: bool = False,
) -> Scaling:
    """Learn a scaling from all rows.

    Without `z_score`, all columns share one factor. That changes no shape, and keeps the floors
    and roundings of later steps independent of the data's unit and origin.
    """
    fills = _present_means(table) if fill_with_mean and not metric else np.zeros(table.shape[1])
    means, deviations = _column_statistics(table, metric, fills)
    if z_score:
        return Scaling(
            metric, fills, means, np.where(deviations > 0, deviations, np.inf), unit_rows
        )
    if unit_rows:
        return Scaling(metric, fills, np.zeros_like(means), np.ones_like(means), unit_rows)
    return Scaling(
        metric, fills, means, np.full_like(means, np.hypot.reduce(deviations) or 1), unit_rows
    )


def row_keys(vectors: Floats) -> AnyArray:
    """Each row as one sortable value, equal only for equal rows."""
    return np.ascontiguousarray(vectors).view(f"V{vectors.shape[1] * vectors.itemsize}").ravel()


def _read(table: Table, rows: slice | Ints, metric: MetricName | None, fills: Floats) -> Floats:
    """Some rows, checked, dense, and in the form that the metric measures."""
    part = table[rows]
    points = np.array(part if isinstance(part, np.ndarray) else part.toarray(), float, order="C")
    if metric is None:
        np.copyto(points, fills, where=np.isnan(points))
    for faulty, rule in position_faults(metric, points):
        row = np.arange(table.shape[0])[rows][faulty.argmax()]
        raise ValueError(f"X[{row}] is {points[faulty.argmax()]}, but {rule}")
    return points if metric is None else Metric(metric).vectors(points)


def _present_means(table: Table) -> Floats:
    """Of the values that are not missing. In a sparse table, a missing one counts as a zero."""
    totals, counts = np.zeros((2, table.shape[1]))
    for rows in chunks(*table.shape) if isinstance(table, np.ndarray) else ():
        present = ~np.isnan(part := np.asarray(table[rows], float))
        totals += np.sum(part.clip(-LARGEST_COORDINATE, LARGEST_COORDINATE), axis=0, where=present)
        counts += present.sum(axis=0)
    return totals / np.maximum(counts, 1)


def _column_statistics(
    table: Table, metric: MetricName | None, fills: Floats
) -> tuple[Floats, Floats]:
    """Means and standard deviations. Those of a constant column are exact."""
    parts = chunks(*table.shape)
    count = table.shape[0]
    first = _read(table, slice(1), metric, fills)[0]
    total, extent, squares = np.zeros((3, len(first)))
    for rows in parts:
        shifted = _read(table, rows, metric, fills) - first
        total += shifted.sum(axis=0)
        np.maximum(extent, np.abs(shifted).max(axis=0), out=extent)
    means = first + total / count
    units = np.where(extent > 0, extent, 1)
    for rows in parts:
        squares += np.square((_read(table, rows, metric, fills) - means) / units).sum(axis=0)
    return means, units * np.sqrt(squares / count)
