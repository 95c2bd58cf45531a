"""How far centres travel in each placement, at what radius, and at what cost in throughput."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp

from kcenter import DynamicKCenter
from kcenter.arrays import Floats, Ints, Mask
from kcenter.metrics import Metric
from loadtest.report import row, table, thousands
from loadtest.workloads import DATA, storm_sites

GLOBE = Metric("haversine")
_MOST_ANSWERS = 10_000
_PHASES = 3  # a radius changes by 1% or so with the moments of the answers, so several are tried
# Integer programs are slow, so they solve only some stretches of answers, spread over the day.
_STRETCHES, _STRETCH = 8, 15
# JFK, LaGuardia and Grand Central.
DEPOTS = np.array([[-73.7781, 40.6413], [-73.8740, 40.7769], [-73.9772, 40.7527]])


class History(NamedTuple):
    """Points in the order of their times."""

    name: str
    points: Floats
    times: Floats
    expires_at: Floats
    every: float  # seconds between answers

    def steps(self, phase: float = 0) -> Iterator[tuple[float, slice]]:
        """Evenly spaced moments, each with the points that have come since the one before."""
        moments = np.arange(self.times[0] + self.every * (1 - phase), self.times[-1], self.every)
        moments = moments[:_MOST_ANSWERS]
        stops = self.times.searchsorted(moments, "right").tolist()
        return zip(moments.tolist(), map(slice, [0, *stops], stops, strict=False), strict=False)

    def live_at(self, now: float) -> Floats:
        return self.points[(self.times <= now) & (self.expires_at > now)]


def read_positions(name: str) -> tuple[pa.Table, Floats]:
    rows = pyarrow.csv.read_csv(DATA / name)
    return rows, np.column_stack((rows["lon"].to_numpy(), rows["lat"].to_numpy()))


def _seconds(column: pa.ChunkedArray) -> Floats:
    values = column.to_numpy()
    return (values.astype("datetime64[s]") if values.dtype.kind == "M" else values).astype(float)


def history(folder: str, name: str, every: float, ttl: float | None = None) -> History:
    rows, points = read_positions(f"{folder}/{name}.csv.gz")
    times = _seconds(rows["timestamp"])
    expires_at = times + ttl if ttl else _seconds(rows["expires_at"])
    order = times.argsort(kind="stable")
    return History(name, points[order], times[order], expires_at[order], every)


def taxi_day() -> History:
    return history("dispatch", "nyc_taxi_day", every=60, ttl=1800)


def histories() -> list[History]:
    return [
        taxi_day(),
        history("streams", "us_floods_tornadoes_2010", every=900),
        history("streams", "nyc_flights_2013", every=300),
    ]


def replay(stream: History, k: int, phase: float = 0, **options: object) -> Floats:
    """For each answer, the kilometres travelled since the one before, and the radius."""
    model = DynamicKCenter(k, metric="haversine", **options)
    before: dict[int, Floats] = {}
    answers = []
    for now, arrivals in stream.steps(phase):
        model.insert(stream.points[arrivals], stream.expires_at[arrivals])
        model.advance(now)
        answer = model.solution()
        after = dict(zip(answer.slots.tolist(), GLOBE.vectors(answer.centers), strict=True))
        metres = sum(
            GLOBE.distance(float(np.sum((before[slot] - after[slot]) ** 2)))
            for slot in before.keys() & after.keys()
        )
        answers.append((metres / 1000, answer.radius))
        before = after
    return np.array(answers)


def totals(answers: Floats) -> tuple[float, float]:
    """Kilometres travelled, and the mean radius."""
    return answers[:, 0].sum(), answers[:, 1].mean()


def mean_replay(stream: History, k: int, **options: object) -> str:
    runs = [totals(replay(stream, k, phase / _PHASES, **options)) for phase in range(_PHASES)]
    km, radius = np.mean(runs, axis=0)
    return f"{km:,.0f} at {radius:,.0f}"


def _fewest_sites(covers: Mask) -> Ints:
    """`covers` has a row for each point, and a column for each site."""
    ones = np.ones(covers.shape[1])
    distinct = list({row.tobytes(): row for row in covers}.values())
    rules = LinearConstraint(distinct, lb=1) if len(covers) else ()
    return np.flatnonzero(milp(ones, integrality=ones, constraints=rules).x > 0.5)


def optimal_sites(
    points: Floats, sites: Floats, fixed: Floats, k: int, guess: Ints
) -> tuple[float, Ints]:
    """Integer programs beat the guess for as long as they can. The last is solved afresh."""
    distances = GLOBE.distances(GLOBE.vectors(points), GLOBE.vectors(sites))
    to_fixed = GLOBE.assign(fixed, points)[1] if len(fixed) else np.full(len(points), np.inf)
    floor = np.minimum(distances.min(axis=1), to_fixed).max()
    while len(guess) <= k:
        radius = np.minimum(distances[:, guess].min(axis=1, initial=np.inf), to_fixed).max()
        if radius <= floor:
            break
        guess = _fewest_sites(distances[to_fixed >= radius] < radius)
    return radius, _fewest_sites(distances[to_fixed > radius] <= radius)


def solve_and_match(live_sets: list[Floats], sites: Floats, fixed: Floats, k: int) -> Floats:
    """As `replay`, from the second answer on. A vehicle that an optimum does not need stays."""
    vectors = GLOBE.vectors(sites)
    standing = np.empty(0, np.int64)
    answers = []
    for live in live_sets:
        radius, chosen = optimal_sites(live, sites, fixed, k, standing)
        distances = GLOBE.distances(vectors[standing], vectors[chosen])
        movers, partners = linear_sum_assignment(distances)
        answers.append((distances[movers, partners].sum() / 1000, radius))
        standing = np.append(np.delete(standing, movers), chosen)
    return np.array(answers[1:])


def travel() -> None:
    table("Kilometres travelled, and mean radius in metres", "Stream", "k", "points", "anywhere")
    for stream in histories():
        for k in (10, 30):
            row(
                stream.name, k, mean_replay(stream, k), mean_replay(stream, k, placement="anywhere")
            )


def on_sites(depots: tuple[int, ...] = (0, 3), k: int = 10) -> None:
    title = (
        f"The taxi day on stations, in {_STRETCHES} stretches of {_STRETCH} answers, "
        "as shares of solving each answer and matching"
    )
    table(title, "Fixed", "Radius", "Travel", "Radius, slack 0.1", "Travel, slack 0.1")
    stream = taxi_day()
    sites = read_positions("dispatch/nyc_sites.csv")[1]
    moments = [now for now, _ in stream.steps()]
    starts = (np.arange(_STRETCHES) + 0.5) * len(moments) // _STRETCHES
    stretches = starts.astype(int)[:, None] + np.arange(_STRETCH + 1)
    live_sets = [[stream.live_at(moments[step]) for step in steps] for steps in stretches]
    for fixed in (DEPOTS[:count] for count in depots):
        optima = [solve_and_match(stretch, sites, fixed, k) for stretch in live_sets]
        best_km, best_radius = totals(np.concatenate(optima))
        cells = []
        for slack in (0, 0.1):
            answers = replay(stream, k, sites=sites, fixed=fixed, slack=slack)
            km, radius = totals(answers[stretches[:, 1:].ravel()])
            cells += f"{radius / best_radius:.3f}", f"{km / best_km:.2f}"
        row(len(fixed), *cells)


def throughput() -> None:
    table("Thousands of points per CPU-second", "k", "points", "anywhere", "1,000 sites")
    storms = storm_sites("haversine")
    spread_out = DynamicKCenter(1000, metric="haversine", refine=False)
    spread_out.insert(storms.points, np.inf)
    sites = spread_out.solution().centers

    def seconds(k: int, **options: object) -> float:
        model = DynamicKCenter(k, metric="haversine", **options)
        started = time.process_time()
        for batch in storms.batches():
            model.insert(storms.points[batch], storms.expires_at[batch])
            model.advance(batch.stop - 1)
            model.solution()
        return time.process_time() - started

    for k in (10, 100):
        cases = {}, {"placement": "anywhere"}, {"sites": sites}
        best = np.min([[seconds(k, **case) for case in cases] for _ in range(5)], axis=0)
        row(k, *(thousands(len(storms.points) / each) for each in best))


def main() -> None:
    throughput()
    travel()
    on_sites()


if __name__ == "__main__":
    main()
