"""What each idea of full mode is worth."""

from contextlib import nullcontext
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from loadtest.library import MODELS
from loadtest.paper import plots
from loadtest.paper.internals import eager, with_steps
from loadtest.paper.updates import cost
from loadtest.report import row, table
from loadtest.workloads import blobs, storm_sites

SIZES = (500, 1_000, 2_000, 4_000, 8_000)


def relay(n: int) -> int:
    """The distances spent on a crowd of n that short-lived centres hand back and forth.

    The crowd stays at 0, and centres take turns at -1 and 1. Each reaches the crowd but not the
    other, so each expiry moves the whole crowd to the next one.
    """
    model = MODELS["ladder"](k=2)
    model.insert([[1], [-1], [0]], [2, 3, 1])
    model.solution()
    model.insert(np.zeros((n, 1)), np.inf)
    model.solution()
    for now in range(2, n + 2):
        model.advance(now)
        model.insert([[(-1) ** now]], now + 2)
        model.solution()
    return model.stats().distances


def quadratic_sequence() -> None:
    totals = {}
    for name, recluster in {"with reclustering": True, "without": False}.items():
        with with_steps(longest_lived=True, recluster=recluster):
            totals[name] = [relay(n) for n in SIZES]
    table("Distances in all, on the relay sequence", "n", *totals)
    for n, *distances in zip(SIZES, *totals.values(), strict=True):
        row(f"{n:,}", *(f"{count:,}" for count in distances))
    drawing = plots.figure(6, 4)
    plots.draw(drawing.subplots(), SIZES, totals, ("n", "distances in all"))
    plots.save(drawing, "relay")


def main() -> None:
    quadratic_sequence()
    title = "Distances and µs per update at k = 20, with an answer per 1,000"
    table(title, "Stream", "Variant", "Distances", "µs")
    for workload in (storm_sites(), blobs(200_000, 50_000, lifetimes="equal")):
        points = workload.points
        least = KDTree(points).query(points, 2)[0][:, 1].min()
        variants = {
            "As built": nullcontext,
            "No reclustering": partial(with_steps, True, False),
            "A random centre": partial(with_steps, False, True),
            "A random centre, no reclustering": partial(with_steps, False, False),
            "Every level eager": partial(eager, least, np.hypot(*np.ptp(points, axis=0))),
        }
        for name, variant in variants.items():
            with variant():
                distances, micros = min(cost(MODELS["ladder"](k=20), workload) for _ in range(2))
            row(workload.name, name, f"{distances:,.0f}", f"{micros:.2f}")
