"""Granular-ball multiple kernel k-means (DK-GBMKKM), after Lian et al., arXiv:2609.00647."""

from kcenter._mkkm.estimator import GranularBallMKKM, KernelClusteringWarning
from kcenter._mkkm.presets import PRESETS, Preset

__all__ = ["PRESETS", "GranularBallMKKM", "KernelClusteringWarning", "Preset"]
