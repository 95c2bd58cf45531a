"""Fair k-center: exactly k centres, with a quota for each group of points.

`ordinal` follows Gadekar, Gionis, Thejaswi and Tu (arXiv:2512.24934). `coordinates` takes the same
steps without rankings, and then polishes the answer.
"""

from kcenter.fair.coordinates import fair_k_center
from kcenter.fair.ordinal import ordinal_fair_k_center
from kcenter.fair.quotas import InfeasibleQuotasError, Quotas, resolve_quotas
from kcenter.fair.solution import FairSolution

__all__ = [
    "FairSolution",
    "InfeasibleQuotasError",
    "Quotas",
    "fair_k_center",
    "ordinal_fair_k_center",
    "resolve_quotas",
]
