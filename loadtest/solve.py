"""`kcenter.solve`: proofs on large inputs, published optima, radius targets, and spopt beside it.

Times are CPU seconds of a warm process. Limits are by the clock, so a busy machine proves less.
Name some of `large`, `optima`, `targets`, `demo` and `spopt` to run only those tables.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.optimize import LinearConstraint, milp
from threadpoolctl import threadpool_limits

import kcenter
from kcenter.arrays import Floats
from loadtest.placement import read_positions
from loadtest.report import row, table
from loadtest.service import KCENTER
from loadtest.workloads import blobs, solved_instances, storm_sites
from tests.oracle import distances

SPOPT_LIMIT_S = 30
TAXI_TTL_S = 1800


def timed(points: Floats, **options: object) -> tuple[kcenter.Cover, float]:
    started = time.process_time()
    best = kcenter.solve(points, **options)
    return best, time.process_time() - started


def large() -> None:
    columns = "Points", "Placement", "k", "Gap asked", "Limit s", "Radius ÷ certificate", "CPU s"
    table("Large inputs, every certificate verified", *columns)
    storms = storm_sites().points[:60_000]
    cases = [
        ("60,000 storm sites", storms, "haversine", placement, k, gap, limit)
        for placement in ("points", "anywhere")
        for k, gap, limit in [(10, 0.01, 2), (30, 0.1, 5), (100, 0.2, 10)]
    ]
    rng = np.random.default_rng(0)
    millions = {
        "around storm sites": rng.normal(rng.choice(storm_sites().points, 1_000_000), 0.05),
        "in blobs": blobs(1_000_000, 1_000_000).points,
        "in a square": rng.random((1_000_000, 2)),
    }
    for name, points in millions.items():
        cases.append((f"1,000,000 {name}", points, "euclidean", "points", 10, 0.02, 10))
    for name, points, metric, placement, k, gap, limit in cases:
        problem = {"k": k, "metric": metric, "placement": placement}
        best, seconds = timed(points, gap=gap, time_limit=limit, **problem)
        proven = kcenter.verify(best.certificate, points, **problem)
        row(name, placement, k, gap, limit, f"{best.radius / proven:.4f}", f"{seconds:.2f}")


def optima() -> None:
    columns = "Cases", "Radius ÷ optimum", "Bound", "Certificate", "CPU s"
    table("TSPLIB, with no gap and a limit of 2 s; the optima are rounded to integers", *columns)
    figures = []
    for _, points, k, optimum in solved_instances():
        best, seconds = timed(points, k=k, gap=0, time_limit=2)
        values = best.radius, best.lower_bound, kcenter.verify(best.certificate, points, k)
        figures.append([*(value / optimum for value in values), seconds])
    row(len(figures), *(f"{min(each):.3f}–{max(each):.3f}" for each in np.transpose(figures)))


def taxi_snapshots() -> dict[int, Floats]:
    """By hour of the day, the pickups of the half hour before."""
    rows, points = read_positions("dispatch/nyc_taxi_day.csv.gz")
    times = rows["timestamp"].to_numpy().astype("datetime64[s]").astype(np.int64) % 86_400
    ages = {hour: 3600 * hour - times for hour in (3, 8, 13, 19, 23)}
    return {hour: points[(age >= 0) & (age < TAXI_TTL_S)] for hour, age in ages.items()}


def targets() -> None:
    columns = "Targets", "Equal to an integer program's", "Most above it", "CPU s in all", "Its"
    table("The fewest centres for taxi pickups", *columns)
    excess, ours, theirs = [], 0.0, 0.0
    stations = read_positions("dispatch/nyc_sites.csv")[1]
    for points in taxi_snapshots().values():
        for sites, radius in [(None, 500), (None, 1000), (None, 3000), (stations, 2000)]:
            covers = distances("haversine", points, points if sites is None else sites) <= radius
            reachable = covers.any(axis=1)
            best, seconds = timed(
                points, radius=radius, metric="haversine", sites=sites, outliers=sum(~reachable)
            )
            started = time.process_time()
            ones = np.ones(covers.shape[1])
            exact = milp(ones, integrality=ones, constraints=LinearConstraint(covers[reachable], 1))
            theirs += time.process_time() - started
            ours += seconds
            excess.append(len(best.centers) - round(exact.fun))
    row(len(excess), excess.count(0), max(excess), f"{ours:.2f}", f"{theirs:.2f}")


def spopt() -> None:
    """Needs `SPOPT_PYTHON` to name an interpreter that has spopt and highspy."""
    if not (python := os.environ.get("SPOPT_PYTHON")):
        print("\nSet SPOPT_PYTHON to compare with spopt.")
        return
    columns = "Instance", "k", "Radius", "CPU s", "spopt's radius", "Its CPU s", "Times faster"
    table(f"Proven optima, beside spopt on HiGHS, which is stopped at {SPOPT_LIMIT_S} s", *columns)
    cases = [case[:3] for case in solved_instances() if case.name == "pr226"]
    taxis = taxi_snapshots()[8] * [84.3, 111]  # in kilometres
    cases += [(f"{count} taxi pickups", taxis[:count], 10) for count in (100, 150, 264)]
    for name, points, k in cases:
        best, seconds = timed(points, k=k, gap=0)
        command = [python, "-P", Path(__file__).with_name("spopt_p_center.py")]
        problem = json.dumps([k, points.tolist(), SPOPT_LIMIT_S]).encode()
        run = subprocess.run(command, input=problem, check=True, capture_output=True)
        radius, theirs = json.loads(run.stdout)
        times = f"{radius:.5g}", f"{theirs:.1f}", f"{theirs / seconds:,.0f}"
        row(name, k, f"{best.radius:.5g}", f"{seconds:.3f}", *times)


def demo() -> None:
    table("The demo's default answers, one a second for a minute", "Radius ÷ bound, mean", "Worst")
    command = [*KCENTER, "demo", "--port", "0", "--seconds", "60"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    ratios = np.array(re.findall(r"at most ([0-9.]+)x", printed), float)
    row(f"{ratios.mean():.3f}", f"{ratios.max():.2f}")


def main() -> None:
    parts = {part.__name__: part for part in (large, optima, targets, demo, spopt)}
    warm = np.arange(20.0).reshape(10, 2)
    for sites in (None, warm):
        kcenter.solve(warm, k=2, sites=sites, metric="haversine")
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
