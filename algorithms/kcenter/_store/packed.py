"""A small store at rest. Its two dozen arrays would take more memory than its points do."""

import copy
from collections.abc import Callable

import numpy as np

from kcenter._core.saved import Saved
from kcenter._store.history import History, Retention, select_needed
from kcenter._store.partitioned import PartitionedStore
from kcenter._store.waiting import WaitingRenewals, saved_renewals

MOST_PACKED_ROWS = 256
_OVERHEAD_BYTES = 1_100  # its Python objects, as measured


class PackedStore:
    """Holds the rows of a trimmed store in one array of records, which never changes."""

    def __init__(self, store: PartitionedStore) -> None:
        self.metric = store.metric
        self._records = store.columns.records(store.row_count)
        self._id_text = store.id_text.tobytes()
        self._object_bytes = store.columns.object_bytes
        self._seed = store.seed
        self._live_count = len(store)
        self._retention = store.retention
        self._waiting = store.waiting or None
        self.dimension = store.columns.dimension
        self.row_bytes = store.columns.row_bytes
        self.next_expiry = store.next_expiry

    def __len__(self) -> int:
        return self._live_count

    @property
    def row_count(self) -> int:
        return len(self._records)

    @property
    def content_bytes(self) -> int:
        """The memory of id text, payloads, groups and waiting renewals."""
        waiting = self._waiting.nbytes if self._waiting else 0
        return len(self._id_text) + self._object_bytes + waiting

    @property
    def nbytes(self) -> int:
        return _OVERHEAD_BYTES + self._records.nbytes + self.content_bytes

    def forget(self, retention: Retention) -> None:
        self._retention = retention
        if self._waiting:
            self._waiting.forget(retention.watermark)

    def has_garbage(self) -> bool:
        """Whether some row may be forgotten."""
        count = self.row_count
        if count == len(self):
            return False
        state = self._records["state"].copy()
        expires_at = self._records["expires_at"].copy()
        history = History(*(self._records[name].copy() for name in History._fields))
        return select_needed(state, expires_at, history, self._retention, np.arange(count)) < count

    def unpacked(self) -> PartitionedStore:
        """The store again, with the same row numbers and keys."""
        store = PartitionedStore(self.metric, self.dimension)
        store.load(self._records, self._id_text, self._seed)
        store.retention = self._retention
        store.waiting = self._waiting or WaitingRenewals()
        return store

    def freeze(self) -> Callable[[], Saved]:
        waiting = self._waiting.all() if self._waiting else []
        rows_only = copy.copy(self)
        rows_only._waiting = None
        return lambda: rows_only.unpacked().freeze()() | saved_renewals(waiting)
