"""Streaming models for a program that reads its changes from several partitions.

Most programs need only `kcenter.DynamicKCenter`. This module is for one that, like the kcenter
service, reads several *sources*. Each source is in order, but some are read later than others.
`PartitionedKCenter` keeps the live points, and `PartitionedCompactKCenter` keeps a sketch for each
source. Both take batches of `Changes`, and can be saved and restored.

The order of changes
--------------------
An id is one point, whichever sources its changes come from. The changes of one source apply in
order. Across sources, the insert with the newest timestamp gives the position, and a delete or
renewal counts if its record was written after that insert's. A change from the source `DIRECT`
always counts as the latest. A compact model takes only inserts, and each is another point.

The result is as if the changes were applied in the order of their record times, provided that an
id's timestamps and expiries rise with its record times. If a shortened expiry is read late, a
later renewal that has already counted still stands.

Here a renewal is read before its insert, and still counts:

>>> import numpy as np
>>> from kcenter.partitioned import Changes, Op, Outcome, PartitionedKCenter
>>> model = PartitionedKCenter(k=1)
>>> times = np.array([8.0, 0.0])
>>> changes = Changes(
...     ops=np.array([Op.RENEW, Op.INSERT], np.uint8),
...     ids=["a", "a"],
...     points=np.ones((2, 2)),
...     expires_at=times + 10,
...     timestamps=times,
...     written_at=times,
...     record_times=times,
...     sources=np.array([1, 2], np.int32),
...     may_be_stale=np.ones(2, bool),
... )
>>> [Outcome(code).name for code in model.apply(changes)]
['UNMATCHED', 'INSERTED']
>>> model.get("a").expires_at
18.0

Saving and restoring
--------------------
`freeze` saves the points, and `restore` loads them. To keep the centres of a `PartitionedKCenter`
too, pass its `center_ids()` to `restore_centers`, and its `positions()` to `restore_positions`:

>>> saved = model.freeze()()
>>> model.solution().ids.tolist()
['a']
>>> restored = PartitionedKCenter(k=1)
>>> restored.restore(saved)
>>> restored.restore_centers(model.center_ids())
>>> restored.restore_positions(model.positions())
>>> restored.center_ids()
{0: 'a'}

Memory
------
Deleted and expired points are all kept until `forget` lets go of them, and `shrink` then frees
their memory. `rest` makes an idle model smaller still.

`stats().state_bytes` is the memory now, and `bytes_needed` is the growth to expect. `state_bytes`
includes spare rows, so it can be up to 1.7 times the resident memory. It counts payloads and
groups by their length. To limit a compact model's memory, set its `may_allocate`.
"""

from kcenter._core.changes import DIRECT, Changes, Op, Outcome
from kcenter._core.room import NoRoom
from kcenter._core.saved import Saved
from kcenter._distance.interruption import Interrupted
from kcenter._models.compact import NO_CHANGES
from kcenter._models.partitioned_compact import PartitionedCompactKCenter
from kcenter._models.partitioned_dynamic import PartitionedKCenter
from kcenter._models.streaming import Stats
from kcenter._search.browse import FrozenPoints, Sample
from kcenter._solve.snapshot import Snapshot
from kcenter._store.partitioned import LivePoints
from kcenter._store.store import Point
from kcenter.arrays import Id

PartitionedModel = PartitionedKCenter | PartitionedCompactKCenter

__all__ = [
    "DIRECT",
    "NO_CHANGES",
    "Changes",
    "FrozenPoints",
    "Id",
    "Interrupted",
    "LivePoints",
    "NoRoom",
    "Op",
    "Outcome",
    "PartitionedCompactKCenter",
    "PartitionedKCenter",
    "PartitionedModel",
    "Point",
    "Sample",
    "Saved",
    "Snapshot",
    "Stats",
]
