"""`DynamicKCenter` against its rivals in the steady state of every case, on one core.

`python -m loadtest.matrix [NUMBER…]` runs some of the cases.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from kcenter import DynamicKCenter
from loadtest.cases import BATCH, CASES, EMBEDDING_DIMENSION, Arrivals, Case
from loadtest.report import row, table
from loadtest.rivals import LazyRecomputing, Recomputing, RecomputingEmbeddings, Rival, solvers

_TRIAL_S = 0.3  # to find a rival's fastest way
_RIVAL_S = 4.0
_MOST_ANSWERS = 5_000


class Measured(NamedTuple):
    rate: float
    longest_ms: float
    bytes_per_point: float


def ours(case: Case) -> Measured:
    """Over twice as many arrivals as there are live points, so that all upkeep is paid for."""
    model, seconds, sizes = DynamicKCenter(case.k, metric=case.metric), [], []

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
    for arrivals in islice(case.arrivals(), _answer_count(case)):
        seconds.append(step(arrivals))
        sizes.append(model.stats().state_bytes / len(model))
    return Measured(case.per_answer / np.mean(seconds), 1000 * max(seconds), max(sizes))


def _answer_count(case: Case) -> int:
    arrivals = max(300_000, 2 * case.live, 20 * case.per_answer)
    return min(_MOST_ANSWERS, arrivals // case.per_answer)


def rival_rate(case: Case, rival: Rival, most_seconds: float) -> float:
    """It has no ids, so it gets only new points."""
    case = case._replace(twist="bursts" if case.twist == "bursts" else "")
    points, expiries, _, now = case.start()
    rival.insert(points, expiries)
    rival.solution(now)
    seconds = 0.0
    count = 0
    for points, expiries, _, now in islice(case.arrivals(), _answer_count(case)):
        started = time.process_time()
        rival.insert(points, expiries)
        rival.solution(now)
        seconds += time.process_time() - started
        count += len(points)
        if seconds > most_seconds:
            break
    return count / seconds


def fastest_recomputing(case: Case) -> Callable[[], Recomputing | RecomputingEmbeddings]:
    if case.metric == "cosine":
        return partial(RecomputingEmbeddings, case.k)
    ways = [partial(Recomputing, case.k, solver) for solver in solvers(case.dimension)]
    return max(ways, key=lambda make: rival_rate(case, make(), _TRIAL_S))


def fixed_cost() -> None:
    """An insert of one point, an advance and an answer, with 100 live."""
    count = 20_000
    points = np.random.default_rng(0).random((count, 1, 2))
    ids = np.arange(count)[:, np.newaxis]
    expiries = ids + 100.0
    model = DynamicKCenter(k=10)
    started = time.process_time()
    for now in range(count):
        model.insert(points[now], expiries[now], ids[now])
        model.advance(now)
        model.solution()
    microseconds = (time.process_time() - started) / count * 1e6
    print(f"\nOne point, an advance and an answer: {microseconds:.0f} µs")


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
    axes.set(xlabel="live points", ylabel="our rate ÷ the faster rival's")
    axes.legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "plots" / "speed.png", dpi=100)


def main(numbers: list[int]) -> None:
    columns = "d", "k", "Live", "Unlike the others", "Recomputing", "Lazily", "kcenter", "Lead"
    table("Thousands of points per CPU-second", *columns, "Longest, ms")
    ours(Case(2, 10, 1_000, twist="string ids"))  # loads the kernels
    ours(Case(EMBEDDING_DIMENSION, 2, 100, per_answer=10))
    ratios = {}
    for case in [CASES[number] for number in numbers] or CASES:
        make = fastest_recomputing(case)
        rivals = [rival_rate(case, rival, _RIVAL_S) for rival in (make(), LazyRecomputing(make()))]
        rate, longest, _ = ours(case)
        ratios[case] = rate / max(rivals)
        sizes = case.dimension, f"{case.k:,}", f"{case.live:,}"
        rates = map(_thousands, (*rivals, rate))
        row(*sizes, _difference(case), *rates, f"{ratios[case]:,.1f}x", f"{longest:.0f}")
    fixed_cost()
    if not numbers:
        plot(ratios)


def _difference(case: Case) -> str:
    if case.per_answer != BATCH:
        return f"{case.per_answer:,} per answer"
    return case.twist if case.lifetimes == "random" else f"{case.lifetimes} lifetimes"


if __name__ == "__main__":
    with threadpool_limits(1):
        main(list(map(int, sys.argv[1:])))
