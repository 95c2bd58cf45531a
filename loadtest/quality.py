"""The true radius of each mode's answers, against farthest-first on the whole live set."""

import numpy as np

from kcenter.metrics import Metric
from loadtest.baselines import live_sets, scipy_farthest_first, true_radius
from loadtest.library import MODELS, answers
from loadtest.report import row, table
from loadtest.workloads import storm_sites


def main() -> None:
    table("Mean true radius ÷ farthest-first's", "Stream", "k", *MODELS)
    workload = storm_sites()
    vectors, lives = Metric(workload.metric).vectors(workload.points), list(live_sets(workload))
    for k in (10, 100):
        base = np.mean(
            [true_radius(live, live[scipy_farthest_first(live, k)]) for live, _ in lives]
        )
        cells = []
        for make in MODELS.values():
            pairs = zip(lives, answers(make(k=k, metric=workload.metric), workload), strict=True)
            cells.append(
                np.mean([true_radius(live, vectors[a.ids]) for (live, _), a in pairs]) / base
            )
        row(workload.name, k, *(f"{ratio:.2f}" for ratio in cells))


if __name__ == "__main__":
    main()
