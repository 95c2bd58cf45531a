"""Extends the clustering of the sample to any row."""

import numpy as np

from kcenter._core.progress import SILENT, Progress
from kcenter._mkkm.bank import NEGLIGIBLE
from kcenter._mkkm.memory import chunks
from kcenter._mkkm.neighbors import NeighborIndex
from kcenter._mkkm.scaling import Scaling, Table, row_keys
from kcenter.arrays import Floats, Ints

_VOTERS = 5


class Vote:
    """The model that a fit leaves: the scaling, and the sampled rows with their labels."""

    def __init__(self, scaling: Scaling, index: NeighborIndex, labels: Ints) -> None:
        self._scaling = scaling
        self._index = index
        self.labels = labels
        self._key_order = row_keys(index.vectors).argsort()

    def representatives(self, table: Table, progress: Progress = SILENT) -> Ints:
        """For each row, the sampled row whose label and ball it takes."""
        chosen = np.empty(table.shape[0], np.int64)
        for part in progress.over(chunks(*table.shape)):
            chosen[part] = self._represent(self._scaling.vectors(table, part))
        return chosen

    def _represent(self, vectors: Floats) -> Ints:
        """A sampled row represents itself and its duplicates. The others are voted on."""
        stored = row_keys(self._index.vectors)
        keys = row_keys(vectors)
        places = stored.searchsorted(keys, sorter=self._key_order)
        chosen: Ints = self._key_order.take(places, mode="clip")
        if (unknown := stored[chosen] != keys).any():
            chosen[unknown] = self._nearest_winner(vectors[unknown])
        return chosen

    def _nearest_winner(self, vectors: Floats) -> Ints:
        """The nearest voter for the winning label. The lowest label wins a tie."""
        voters, distances = self._index.nearest(vectors, _VOTERS)
        votes = self.labels[voters]
        weights = 1 / (np.square(distances) + NEGLIGIBLE)
        support = np.column_stack(
            [(weights * (votes == vote[:, None])).sum(axis=1) for vote in votes.T]
        )
        leading = support == support.max(axis=1, keepdims=True)
        winners = np.where(leading, votes, len(self.labels)).argmin(axis=1)
        chosen: Ints = voters[np.arange(len(voters)), winners]
        return chosen
