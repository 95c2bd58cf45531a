"""Streams to measure on. Time is the arrival number."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.csv

from kcenter.arrays import Floats
from kcenter_service.cli.city import City

DATA = Path(os.environ.get("KCENTER_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Workload(NamedTuple):
    name: str
    points: Floats
    expires_at: Floats
    metric: str = "euclidean"

    def batches(self, size: int = 1000) -> list[slice]:
        count = len(self.points)
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def from_file(name: str, metric: str = "euclidean") -> Workload:
    """A file with `lon` and `lat`. Each expiry becomes the number of the first arrival after it."""
    table = pyarrow.csv.read_csv(DATA / "streams" / f"{name}.csv.gz")
    times, expiries = table["timestamp"].to_numpy(), table["expires_at"].to_numpy()
    overrun = np.maximum(0, expiries - times[-1] - 1)
    points = np.column_stack((table["lon"].to_numpy(), table["lat"].to_numpy()))
    return Workload(
        f"{name}, {metric}", points, (times.searchsorted(expiries) + overrun).astype(float), metric
    )


def storm_sites(metric: str = "euclidean") -> Workload:
    return from_file("us_storm_sites_200k", metric)


def blobs(count: int, live: int, dimension: int = 2, lifetimes: str = "random") -> Workload:
    """Forty Gaussian blobs of unequal size that drift, with about `live` points alive."""
    rng = np.random.default_rng(count + dimension)
    blob = rng.choice(40, count, p=rng.dirichlet(np.ones(40)))
    homes, drifts = rng.uniform(-10, 10, (40, dimension)), rng.normal(size=(40, dimension))
    arrival = np.arange(count, dtype=float)
    points = homes[blob] + drifts[blob] * np.sin(arrival / live)[:, None]
    points += rng.normal(size=points.shape) * rng.uniform(0.2, 1.2, (40, 1))[blob]
    lifetime = {
        "equal": np.full(count, live),
        "random": rng.integers(1, 2 * live, count),
        "heavy-tailed": 1 + rng.pareto(1.5, count) * live / 2,
    }[lifetimes]
    return Workload(f"blobs, {dimension}-d, {live:,} live, {lifetimes}", points, arrival + lifetime)


def city_orders(seconds: int = 150) -> Workload:
    """The demo's orders at 1,000 a second, in kilometres."""
    city = City(seed=1)
    orders = [order for second in range(seconds) for order in city.orders(second, 1000)]
    rows = np.array([(order.lon * 84.3, order.lat * 111, order.ttl) for order in orders])
    return Workload("city orders", rows[:, :2].copy(), np.arange(len(rows)) + 1000 * rows[:, 2])


class Instance(NamedTuple):
    name: str
    points: Floats
    k: int
    optimum: float


def solved_instances() -> list[Instance]:
    """The TSPLIB instances whose published radius is confirmed to be optimal."""
    instances = []
    for case in pyarrow.csv.read_csv(DATA / "optima" / "optima.csv").to_pylist():
        if case["checked"] == "optimal":
            path = DATA / "optima" / f"{case['instance']}.tsp"
            points = np.loadtxt(path, skiprows=6, usecols=(1, 2), max_rows=case["n"])
            instances.append(Instance(case["instance"], points, case["k"], case["radius"]))
    return instances
