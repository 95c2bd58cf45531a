"""The true radius of each mode's answers, how steady they are, and what extra effort buys."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

from kcenter import DynamicKCenter
from kcenter.arrays import Floats
from kcenter.metrics import Metric
from loadtest.baselines import live_sets, true_radius
from loadtest.library import MODELS, answers, rival_answers
from loadtest.report import row, table
from loadtest.rivals import LazyRecomputing, Recomputing
from loadtest.workloads import Workload, blobs, city_orders, solved_instances, storm_sites

KMEANS_EVERY = 10  # it is slow


def snapped_kmeans(live: Floats, k: int) -> Floats:
    means = KMeans(k, random_state=0).fit(live).cluster_centers_
    return live[KDTree(live).query(means)[1]]


def changes(centers: Iterable[Floats]) -> float:
    """The mean number of centres that were not in the answer before."""
    places = ({center.tobytes() for center in each} for each in centers)
    return float(np.mean([len(new - old) for old, new in pairwise(places)]))


def compare(workload: Workload, k: int) -> None:
    vectors, lives = Metric(workload.metric).vectors(workload.points), list(live_sets(workload))
    rivals = {"farthest-first": Recomputing(k), "lazy": LazyRecomputing(Recomputing(k))}
    chosen = {name: [a.vectors for a in rival_answers(r, workload)] for name, r in rivals.items()}
    for name, make in MODELS.items():
        model = make(k=k, metric=workload.metric)
        chosen[name] = [vectors[answer.ids] for answer in answers(model, workload)]
    radii = {
        name: np.array([true_radius(live, c) for (live, _), c in zip(lives, each, strict=True)])
        for name, each in chosen.items()
    }
    base, some = radii.pop("farthest-first"), slice(KMEANS_EVERY - 1, None, KMEANS_EVERY)
    kmeans = np.mean([true_radius(live, snapped_kmeans(live, k)) for live, _ in lives[some]])
    ratios = [
        *(radius.mean() / base.mean() for radius in radii.values()),
        kmeans / base[some].mean(),
    ]
    churn = (f"{changes(chosen[name]):.1f}" for name in ("refined", "lazy"))
    row(workload.name, k, *(f"{ratio:.2f}" for ratio in ratios), *churn)


def strays(workload: Workload, k: int) -> None:
    """Nine far points arrive early and stay. The radius is that of the real points alone."""
    lives, ratios = list(live_sets(workload)), []
    angles, extent = np.arange(9), np.ptp(workload.points, axis=0).max()
    far = workload.points.mean(axis=0) + extent * (2 + angles[:, None]) * np.column_stack(
        (np.cos(angles), np.sin(angles))
    )
    for outliers in (0, 10):
        means = []
        for count in (0, 9):
            model, radii = DynamicKCenter(k, outliers=outliers), []
            for number, ((live, _), answer) in enumerate(
                zip(lives, answers(model, workload), strict=True)
            ):
                radii.append(true_radius(live, answer.centers, outliers))
                if number == 2:
                    model.insert(far[:count], np.inf, [f"stray-{i}" for i in range(count)])
            means.append(np.mean(radii))
        ratios.append(f"{means[1] / means[0]:.2f}")
    row(workload.name, k, *ratios)


def effort() -> None:
    table("Radius and bound ÷ optimum", "Instance", "k", "At once", "Bound", "After 2 s", "Bound")
    for name, points, k, optimum in solved_instances():
        model = DynamicKCenter(k)
        model.insert(points, np.inf)
        pairs = [(a.radius, a.lower_bound) for a in (model.solution(), model.solution(effort=2))]
        row(name, k, *(f"{value / optimum:.3f}" for pair in pairs for value in pair))


def main() -> None:
    title = "Mean true radius ÷ farthest-first's, and centres changed per answer"
    table(title, "Stream", "k", "Lazily", *MODELS, "KMeans", "Changes", "Changes, lazily")
    workloads = [
        storm_sites(),
        blobs(150_000, 40_000, lifetimes="heavy-tailed"),
        city_orders(),
        blobs(60_000, 20_000, dimension=16),
    ]
    for workload in workloads:
        for k in (10, 100):
            compare(workload, k)
    table("The real points' radius with nine strays ÷ without", "Stream", "k", "z = 0", "z = 10")
    for workload in (storm_sites(), city_orders()):
        for k in (10, 100):
            strays(workload, k)
    effort()


if __name__ == "__main__":
    main()
