"""k-center clustering of points that expire. Every answer carries a proof of its quality."""

from kcenter.compact.model import CompactKCenter
from kcenter.dynamic.model import DynamicKCenter
from kcenter.fair import FairSolution, fair_k_center, ordinal_fair_k_center
from kcenter.solution import Solution

__all__ = [
    "CompactKCenter",
    "DynamicKCenter",
    "FairSolution",
    "Solution",
    "fair_k_center",
    "ordinal_fair_k_center",
]
