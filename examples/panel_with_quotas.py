"""Choose a panel of twelve, so that everybody has a member like them, with seats by region.

The people are simulated. k-center looks after the person who is least like any member, so the
panel covers extremes and is no typical sample. The quotas fix the seats and nothing else: a
person's nearest member may be from another region, and no group is promised a radius of its own.
"""

import numpy as np

from kcenter import fair_k_center

SEATS = 12
REGIONS = {"city": 0.6, "towns": 0.3, "islands": 0.1}


def main() -> None:
    rng = np.random.default_rng(0)
    regions = rng.choice(list(REGIONS), 3000, p=list(REGIONS.values()))
    ages = rng.uniform(18, 85, len(regions))
    incomes = rng.lognormal(np.where(regions == "city", 10.6, 10.2), 0.5)
    commutes = rng.gamma(3, np.where(regions == "islands", 25, 8))
    people = np.column_stack((ages, incomes, commutes))

    for quotas in (None, "proportional", {"islands": 2, "towns": (4, None)}):
        # Without scaling, incomes would swamp ages and minutes.
        panel = fair_k_center(people, regions, SEATS, quotas, scale="standard", step_limit=10**7)
        seats = dict(sorted(panel.counts.items()))
        print(f"quotas={quotas}\n  seats {seats}")
        print(f"  radius {panel.radius:.2f} deviations; the best is ≥ {panel.lower_bound:.2f}")
    rich = incomes > np.quantile(incomes, 0.95)
    print(f"k-center covers extremes: the richest 5% hold {rich[panel.indices].sum()} seats.")


if __name__ == "__main__":
    main()
