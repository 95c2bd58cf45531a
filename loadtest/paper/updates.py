"""Distances and time per update against n, k and ε. Lifetimes are random."""

import time
from collections import deque
from functools import cache

from kcenter._models.streaming import StreamingKCenter
from loadtest.library import MODELS, answers
from loadtest.paper import plots
from loadtest.report import row, table
from loadtest.workloads import Workload, blobs

BASE = {"n": 30_000, "k": 20, "ε": 0.5}
SWEEPS = {
    "n": (3_000, 30_000, 300_000, 1_000_000),
    "k": (5, 20, 80, 320),
    "ε": (0.05, 0.15, 0.5, 2),
}
MODES = {"full": MODELS["ladder"], "compact": MODELS["compact"]}


def cost(model: StreamingKCenter, workload: Workload, size: int = 1000) -> tuple[float, float]:
    """Distances and CPU microseconds per arrival, with an answer per `size` of them."""
    started, count = time.process_time(), len(workload.points)
    deque(answers(model, workload, size), maxlen=0)
    return model.stats().distances / count, 1e6 * (time.process_time() - started) / count


@cache
def least_costs(n: int, k: int, epsilon: float) -> dict[str, tuple[float, float]]:
    """By mode, the better of two runs. The sweeps share their base case."""
    workload = blobs(max(300_000, 5 * n), n)
    return {
        mode: min(cost(make(k=k, epsilon=epsilon), workload) for _ in range(2))
        for mode, make in MODES.items()
    }


def main() -> None:
    columns = (f"{mode}: {what}" for mode in MODES for what in ("distances", "µs"))
    table("The cost of an update", "n (live)", "k", "ε", *columns)
    drawing = plots.figure(11, 6)
    for (name, values), panels in zip(
        SWEEPS.items(), drawing.subplots(2, 3, sharey="row").T, strict=True
    ):
        costs = {mode: [] for mode in MODES}
        for value in values:
            n, k, epsilon = (BASE | {name: value}).values()
            for mode, pair in least_costs(n, k, epsilon).items():
                costs[mode].append(pair)
            row(f"{n:,}", k, epsilon, *(f"{c[-1][0]:.0f} | {c[-1][1]:.2f}" for c in costs.values()))
        for i, label in enumerate(("distances per update", "µs per update")):
            series = {mode: [pair[i] for pair in pairs] for mode, pairs in costs.items()}
            plots.draw(panels[i], values, series, (name, label))
    plots.save(drawing, "updates")
