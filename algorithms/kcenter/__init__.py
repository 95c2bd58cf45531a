"""k-center clustering of points that expire. Every answer carries a proof of its quality."""

from kcenter._core.certificate import Certificate
from kcenter._core.placement import Places
from kcenter._core.solution import Solution
from kcenter._models.compact import CompactKCenter
from kcenter._models.dynamic import DynamicKCenter

# Imported when first used. scikit-learn alone takes a second.
lazy from kcenter._solve.solve import Cover, UnreachableError, solve
lazy from kcenter._solve.verify import CertificateError, verify
lazy from kcenter.fair import FairSolution, fair_k_center, ordinal_fair_k_center
lazy from kcenter.kernel import GranularBallMKKM

__all__ = [
    "Certificate",
    "CertificateError",
    "CompactKCenter",
    "Cover",
    "DynamicKCenter",
    "FairSolution",
    "GranularBallMKKM",
    "Places",
    "Solution",
    "UnreachableError",
    "fair_k_center",
    "ordinal_fair_k_center",
    "solve",
    "verify",
]
