"""k-center clustering of points that expire. Every answer carries a proof of its quality."""

from kcenter.dynamic.model import DynamicKCenter
from kcenter.solution import Solution

__all__ = ["DynamicKCenter", "Solution"]
