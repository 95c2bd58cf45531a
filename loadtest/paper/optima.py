"""The true radius over the published optimum."""

import numpy as np

from loadtest.baselines import scipy_farthest_first, true_radius
from loadtest.library import MODELS
from loadtest.paper.internals import flushing_every
from loadtest.report import row, table
from loadtest.workloads import solved_instances


def main() -> None:
    table("True radius ÷ optimum", "Instance", "k", "Farthest-first", *MODELS)
    ratios = []
    for name, points, k, optimum in solved_instances():
        expires_at = np.random.default_rng(0).permutation(len(points))
        centers = [points[scipy_farthest_first(points, k)]]
        with flushing_every(1):  # or instances this small would never leave the unflushed tail
            for make in MODELS.values():
                model = make(k=k)
                model.insert(points, expires_at)
                centers.append(model.solution().centers)
        ratios.append([true_radius(points, chosen) / optimum for chosen in centers])
        row(name, k, *(f"{ratio:.2f}" for ratio in ratios[-1]))
    row("Mean", "", *(f"{ratio:.2f}" for ratio in np.mean(ratios, axis=0)))
