"""k-center clustering of points that expire. Every answer carries a proof of its quality."""

from typing import TYPE_CHECKING

from kcenter.compact.model import CompactKCenter
from kcenter.dynamic.model import DynamicKCenter
from kcenter.fair import FairSolution, fair_k_center, ordinal_fair_k_center
from kcenter.solution import Solution

if TYPE_CHECKING:
    from kcenter.kernel import GranularBallMKKM

__all__ = [
    "CompactKCenter",
    "DynamicKCenter",
    "FairSolution",
    "GranularBallMKKM",
    "Solution",
    "fair_k_center",
    "ordinal_fair_k_center",
]


def __getattr__(name: str) -> "type[GranularBallMKKM]":
    """scikit-learn takes a second to import, so it waits until it is needed."""
    if name != "GranularBallMKKM":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kcenter.kernel import GranularBallMKKM

    return GranularBallMKKM
