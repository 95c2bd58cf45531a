"""Streaming models for a program that replays a log, which several partitions feed.

They take checked changes in batches, cope with partitions that are read late, and can be saved
and restored. A program that has its points in order needs only `kcenter.DynamicKCenter`.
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
