"""Where should five vehicles wait, so that no open order is far from one?

k-center minimises the worst distance, not the average. So it sends vehicles to the few remote
orders, and leaves the busy centre of town to the rest. `outliers` gives up on some orders to serve
the others better. Distances are as the crow flies, and a vehicle waits at an order's address.
"""

import numpy as np

from kcenter import DynamicKCenter

TOWN = np.array([-73.98, 40.75])  # longitude, latitude
OUTLIERS = 10


def main() -> None:
    rng = np.random.default_rng(0)
    every = DynamicKCenter(k=5, metric="haversine")
    most = DynamicKCenter(k=5, metric="haversine", outliers=OUTLIERS)
    print(f"minute  open orders  worst distance  best possible  ignoring {OUTLIERS} orders")
    for minute in range(1, 61):
        spreads = np.where(rng.random((40, 1)) < 0.02, 0.15, 0.015)  # one order in 50 is remote
        orders = TOWN + spreads * rng.normal(size=(40, 2))
        closes_at = minute + rng.uniform(5, 15, 40)
        for model in (every, most):
            model.advance(minute)
            model.insert(orders, closes_at)
        if minute % 10 == 0:
            answer = every.solution()
            print(
                f"{minute:6}  {len(every):11}  {answer.radius / 1000:11.1f} km"
                f"  ≥ {answer.lower_bound / 1000:8.1f} km  {most.solution().radius / 1000:15.1f} km"
            )
    for name, model in (("serving every order", every), (f"ignoring {OUTLIERS}", most)):
        print(f"Orders nearest to each vehicle, {name}: {np.sort(model.solution().sizes)}")
    print("k-center covers extremes: a remote order draws a vehicle as much as a crowd does.")


if __name__ == "__main__":
    main()
