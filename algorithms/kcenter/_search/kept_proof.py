"""Keeps a proof by weighted witnesses true while points come and go.

A witness that departs takes its weight along, and the proof ends once too little is left. Where
centres stand on points, an arrival is one more allowed centre. If it is near too much weight, the
proof's radius shrinks until it is not, which cannot overload any other centre.
"""

from dataclasses import replace

import numpy as np

from kcenter._core.certificate import Certificate
from kcenter._distance.scan import Block, measure_among, whole_block
from kcenter._store.rows import LIVE, NO_ROW, ROW_COUNT, Rows
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Floats, Indices
from kcenter.compiled import kernel, summing
from kcenter.inputs import checked_ids
from kcenter.metrics import ROUNDING_MARGIN

_MOST_PENDING = 16
_SUM_ERROR = 1e-13
_CHORD_ERROR = 1e-14  # between unit vectors


@summing
def _load(gaps: Floats, weights: Floats, reach: float) -> float:
    load = 0.0
    for i in range(len(weights)):
        load += weights[i] if gaps[i] < reach else 0.0
    return load


@kernel
def _reach_after_arrivals(
    metric: int,
    block: Block,
    vectors: Floats,
    weights: Floats,
    rows: Rows,
    first: int,
    reach: float,
) -> float:
    """The widest reach, up to the given one, at which no live row from `first` on is overloaded."""
    gaps = block.gaps
    for row in range(first, rows.tally[ROW_COUNT]):
        if rows.state[row] != LIVE:
            continue
        measure_among(metric, block, len(weights), vectors, rows.vectors, row)
        while _load(gaps, weights, reach) > 1 + _SUM_ERROR:
            farthest = 0.0
            for gap in gaps:
                farthest = max(farthest, gap if gap < reach else 0.0)
            reach = farthest
    return reach


class KeptProof:
    """A certificate for a model's live points, whose witnesses are ids.

    It starts out empty when a copy of the points is taken, and from then on keeps track of which
    rows are new. So a certificate that was found for that copy can be brought up to date.
    """

    def __init__(self, store: PointStore, on_points: bool, outliers: int) -> None:
        self.certificate: Certificate | None = None
        self.rows = np.empty(0, np.int32)  # of the witnesses, at the last `catch_up`
        self._metric = store.metric
        self._on_points = on_points
        self._outliers = outliers
        self._rows_seen = store.row_count

    @property
    def nbytes(self) -> int:
        certificate = self.certificate
        return 0 if certificate is None else 3 * self._vectors.nbytes + 80 * len(self._vectors)

    def start_with(self, certificate: Certificate) -> None:
        assert certificate.coords is not None
        self.certificate = certificate
        self._vectors = self._metric.vectors(certificate.coords)
        self._block = whole_block(self._metric.code, self._vectors, scans=len(self._vectors))
        self._ids = checked_ids(certificate.witnesses)

    def outdoes(self, other: KeptProof, store: PointStore) -> bool:
        """Whether it proves more, and will last as long. Both must have caught up."""
        if self.certificate is None or other.certificate is None:
            return other.certificate is None
        expiries = store.rows.expires_at
        lasts = expiries[self.rows].min() >= expiries[other.rows].min()
        return bool(lasts and self.certificate.radius > other.certificate.radius)

    def follow(self, compaction: Compaction) -> None:
        self._rows_seen = int(compaction.kept.searchsorted(self._rows_seen))

    def catch_up(self, store: PointStore) -> Certificate | None:
        """The certificate as it holds now, or None if it has ended."""
        if self.certificate is not None:
            self._drop_departed(store, self.certificate)
        if self.certificate is not None and self._on_points and self._rows_seen < store.row_count:
            self._take_arrivals(store, self.certificate)
        self._rows_seen = store.row_count
        return self.certificate

    def _drop_departed(self, store: PointStore, certificate: Certificate) -> None:
        """A witness that has been renewed has a new row, but is the same point."""
        rows = store.find(self._ids)
        in_place = (store.rows.vectors.take(rows, axis=0) == self._vectors).all(axis=1)
        stays = in_place & (rows != NO_ROW)
        self.rows = rows[stays]
        if stays.all():
            return
        left = certificate.take(stays)
        if left.weight_without(self._outliers) > left.k * (1 + 100 * _SUM_ERROR):
            self.start_with(left)
        else:
            self.certificate = None

    def _take_arrivals(self, store: PointStore, certificate: Certificate) -> None:
        metric = self._metric
        reach = metric.separation(self._widened(certificate.radius, 1))
        with metric as code:
            narrower = _reach_after_arrivals(
                code,
                self._block,
                self._vectors,
                certificate.weights,
                store.rows,
                self._rows_seen,
                reach,
            )
        if narrower < reach:
            radius = min(certificate.radius, self._widened(metric.distance(narrower), -2))
            self.certificate = replace(certificate, radius=radius) if radius > 0 else None

    def _widened(self, radius: float, times: int) -> float:
        """By so many times what rounding can do to a distance."""
        unit_error = self._metric.distance(_CHORD_ERROR**2) if self._metric.spherical else 0.0
        return radius + times * (ROUNDING_MARGIN * radius + unit_error) / 4


class KeptProofs:
    """A model's best proof, and those that are still being sought on its latest snapshots."""

    __slots__ = ("_best", "_pending")

    def __init__(self) -> None:
        self._best: KeptProof | None = None
        self._pending: tuple[KeptProof, ...] = ()

    @property
    def nbytes(self) -> int:
        return 0 if self._best is None else self._best.nbytes

    @property
    def witness_rows(self) -> Indices | None:
        return None if self._best is None else self._best.rows

    def begin(self, store: PointStore, on_points: bool, outliers: int) -> KeptProof:
        """An empty proof, for a snapshot that is taken now."""
        proof = KeptProof(store, on_points, outliers)
        self._pending = (*self._pending, proof)[-_MOST_PENDING:]
        return proof

    def awaits(self, proof: KeptProof) -> bool:
        return proof in self._pending

    def offer(self, proof: KeptProof, certificate: Certificate, store: PointStore) -> None:
        """Give a pending proof its certificate, and keep it unless the best one outdoes it."""
        self._pending = tuple(each for each in self._pending if each is not proof)
        if certificate.radius > 0:
            proof.start_with(certificate.copy())
            proof.catch_up(store)
            self.certificate(store)
            if self._best is None or not self._best.outdoes(proof, store):
                self._best = proof

    def certificate(self, store: PointStore) -> Certificate | None:
        """The best proof's, as it holds now."""
        if self._best is None or (certificate := self._best.catch_up(store)) is None:
            self._best = None
            return None
        return certificate

    def follow(self, compaction: Compaction) -> None:
        for proof in filter(None, (self._best, *self._pending)):
            proof.follow(compaction)
