"""Fair k-center: radii on the Adult census data, a million points, and distance queries.

Times are CPU seconds of a warm process. The polish is limited by the clock, so on a busy machine
it gets less done.
"""

import resource
import sys
import time

import numpy as np
from scipy.spatial.distance import cdist

from kcenter._fair.anchors import cheap_traversal, exact_traversal
from kcenter._fair.oracle import Oracle
from kcenter._fair.rankings import Rankings
from kcenter.fair import FairSolution, fair_k_center, ordinal_fair_k_center
from loadtest.adult import Case, adult_cases, adult_panel
from loadtest.memory import in_a_fresh_process
from loadtest.report import row, table
from loadtest.workloads import DATA

QUERY_KS = (10, 50, 100, 200)
SEEDS = 5
PANEL_K = 40
POLISH_SHARE = 0.9  # of a case's seconds; the first answer needs some too


def timed(case: Case, **options) -> tuple[FairSolution, float]:
    started = time.process_time()
    return case.solve(**options), time.process_time() - started


def adult() -> None:
    cases = list(adult_cases(DATA))
    cases[0].solve(step_limit=100_000)
    title = f"Adult: the first answer, then polished, as the worst of {SEEDS} seeds in each column"
    columns = "First radius", "CPU s", "Target", "Polished", "Radius ÷ bound", "CPU s"
    table(title, "Case", "k", *columns)
    for case in cases:
        answers, times = zip(*(timed(case, time_limit=0) for _ in range(SEEDS)), strict=True)
        first = answers[0].radius, np.median(times)
        runs = [timed(case, time_limit=POLISH_SHARE * case.seconds, seed=s) for s in range(SEEDS)]
        radii, bounds, times = np.array([(a.radius, a.lower_bound, t) for a, t in runs]).T
        figures = *first, case.target, radii.max(), (radii / bounds).max(), times.max()
        row(case.name, len(answers[0].indices), *(f"{figure:.3f}" for figure in figures))


def panel() -> None:
    points, groups = adult_panel(DATA)
    fair_k_center(points, groups, PANEL_K, "proportional", step_limit=100_000)
    title = f"Adult, k = {PANEL_K}, in proportion by sex, race and age band: worst of {SEEDS} seeds"
    table(title, "Polish s", "Radius", "Lower bound", "Ratio", "CPU s")
    for seconds in (0, 1, 4):
        runs = []
        for seed in range(SEEDS):
            started = time.process_time()
            answer = fair_k_center(
                points, groups, PANEL_K, "proportional", time_limit=seconds, seed=seed
            )
            runs.append((answer.radius, answer.lower_bound, time.process_time() - started))
        radii, bounds, times = np.array(runs).T
        figures = radii.max(), bounds.min(), (radii / bounds).max(), times.max()
        row(str(seconds), *(f"{figure:.3f}" for figure in figures))


def million_points(polished: bool) -> list[str]:
    rng = np.random.default_rng(0)
    points, groups = rng.standard_normal((1_000_000, 8)), rng.integers(5, size=1_000_000)
    quotas = dict.fromkeys(range(5), 20)
    fair_k_center(points[:1000], groups[:1000], 100, quotas, step_limit=100_000 * polished)
    started = time.process_time()
    answer = fair_k_center(points, groups, 100, quotas, time_limit=15 * polished)
    seconds, peak = (
        time.process_time() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    figures = answer.radius, answer.lower_bound, seconds
    return [*(f"{figure:.2f}" for figure in figures), f"{megabytes:.0f}"]


def million() -> None:
    title = "A million normal points in 8 dimensions, with 20 centres from each of five groups"
    table(title, "", "Radius", "Lower bound", "CPU s", "Peak MB of the process")
    row("First answer", *in_a_fresh_process(million_points, False))
    row("Polished for 15 s", *in_a_fresh_process(million_points, True))


def query_counts(k: int, count: int = 2000) -> dict[str, int]:
    """For uniform points in a square, dealt in turn to m groups with equal quotas."""
    points = np.random.default_rng(0).random((count, 2))
    distances = cdist(points, points)
    rankings, counts = distances.argsort(axis=1), {}

    def distance(a: int, b: int) -> float:
        return distances[a, b]

    for name, traversal in {"exact": exact_traversal, "cheap": cheap_traversal}.items():
        traversal(Rankings(rankings), oracle := Oracle(distance, count), k, 0)
        counts[f"{name} traversal alone"] = oracle.queries
    for name, m in {"5": 5, "k": k}.items():
        groups, quotas = np.arange(count) % m, dict.fromkeys(range(m), k // m)
        for factor in (3, 5):
            answer = ordinal_fair_k_center(rankings, distance, groups, k, quotas, factor)
            counts[f"factor {factor}, m = {name}"] = answer.queries
    return counts


def queries() -> None:
    table("Distinct distance queries among 2,000 points", "k", *map(str, QUERY_KS))
    columns = [query_counts(k) for k in QUERY_KS]
    for name in columns[0]:
        row(name, *(f"{column[name]:,}" for column in columns))


def main() -> None:
    """Runs the parts that are named on the command line, or all of them."""
    parts = {"million": million, "adult": adult, "panel": panel, "queries": queries}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"the parts are {', '.join(parts)}")
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
