"""`DynamicKCenter` against recomputing in the steady state of every case, on one core.

`python -m loadtest.matrix [NUMBER…]` runs some of the cases.
"""

import sys
import time
from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import fpsample
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from kcenter import DynamicKCenter
from loadtest.baselines import Solver, fpsample_bucket, scipy_farthest_first
from loadtest.cases import BATCH, CASES, Arrivals, Case
from loadtest.report import row, table

_BASELINE_S = 1.0
_MOST_S = 15.0


class Measured(NamedTuple):
    rate: float
    longest_ms: float
    bytes_per_point: float


def ours(case: Case) -> Measured:
    """Over twice as many arrivals as there are live points, so that all upkeep is paid for."""
    model, seconds, sizes = DynamicKCenter(case.k), [], []

    def step(arrivals: Arrivals) -> float:
        points, expiries, ids, now = arrivals
        if case.twist == "string ids":
            ids = [f"order-{id}" for id in ids.tolist()]
        started = time.process_time()
        model.insert(points, expiries, ids)
        model.advance(now)
        model.solution()
        return time.process_time() - started

    step(case.start())
    for arrivals in islice(case.arrivals(), max(300, 2 * case.live // BATCH)):
        seconds.append(step(arrivals))
        sizes.append(model.stats().state_bytes / len(model))
        if len(seconds) >= 2 * case.live // BATCH and sum(seconds) > _MOST_S:
            break
    return Measured(BATCH / np.mean(seconds), 1000 * max(seconds), max(sizes))


def recomputing(case: Case, solver: Solver) -> float:
    """Each answer costs it about the same, so a second's worth is enough."""
    points, expiries, ids, _ = case.start()
    seconds = []
    for arrivals in case.arrivals():
        started = time.process_time()
        if case.twist == "half are moves":
            expiries[np.isin(ids, arrivals.ids)] = 0
        expiries = np.concatenate((expiries, arrivals.expires_at))
        keep = np.flatnonzero(expiries > arrivals.now)
        points = np.concatenate((points, arrivals.points)).take(keep, axis=0)
        ids, expiries = np.concatenate((ids, arrivals.ids)).take(keep), expiries.take(keep)
        ids[solver(points, min(case.k, len(points)))]
        seconds.append(time.process_time() - started)
        if sum(seconds) > _BASELINE_S or len(seconds) == 300:
            break
    return BATCH / np.mean(seconds)


def with_fpsample(case: Case) -> float:
    if case.dimension > 8:  # its bucket method stops there
        return recomputing(case, partial(fpsample.fps_sampling, start_idx=0))
    return max(recomputing(case, partial(fpsample_bucket, height=h)) for h in (1, 3, 5, 7))


def _thousands(rate: float) -> str:
    return f"{rate / 1000:,.0f}" if rate >= 10_000 else f"{rate / 1000:.2g}"


def plot(ratios: dict[Case, float]) -> None:
    axes = (figure := Figure(figsize=(6.5, 4), layout="constrained")).subplots()
    lines = defaultdict(list)
    for case, ratio in sorted(ratios.items()):
        if case == Case(case.dimension, case.k, case.live):
            lines[f"d = {case.dimension}, k = {case.k:,}"].append((case.live, ratio))
    for label, points in lines.items():
        if len(points) > 1:
            axes.loglog(*zip(*points, strict=True), "o-", label=label)
    axes.axhline(1, color="gray", linewidth=1)
    axes.set(xlabel="live points", ylabel="our rate ÷ the faster baseline's")
    axes.legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "plots" / "speed.png", dpi=100)


def main(numbers: list[int]) -> None:
    columns = "d", "k", "Live", "Lifetimes", "SciPy", "fpsample", "kcenter", "Ratio"
    table("Thousands of points per CPU-second", *columns, "Longest, ms", "Bytes a point")
    ours(Case(2, 10, 1_000, twist="string ids"))  # loads the kernels
    ratios = {}
    for case in [CASES[number] for number in numbers] or CASES:
        baselines = recomputing(case, scipy_farthest_first), with_fpsample(case)
        rate, longest, size = ours(case)
        ratios[case] = rate / max(baselines)
        kind = ", ".join(filter(None, (case.lifetimes, case.twist)))
        rates, ratio = map(_thousands, (*baselines, rate)), f"{ratios[case]:,.1f}x"
        row(
            case.dimension,
            f"{case.k:,}",
            f"{case.live:,}",
            kind,
            *rates,
            ratio,
            f"{longest:.0f}",
            f"{size:,.0f}",
        )
    if not numbers:
        plot(ratios)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(list(map(int, sys.argv[1:])))
