"""Distances and optima computed the slow, plain way, sharing no code with the library."""

import itertools

import numpy as np
from scipy.optimize import LinearConstraint, milp
from scipy.spatial.distance import cdist

EARTH_RADIUS_M = 6_371_008.8


def chebyshev(a, b):
    return float(np.abs(a - b).max())


METRICS = ["euclidean", "manhattan", "haversine", "cosine", chebyshev]


def distances(metric, a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    if metric == "haversine":
        (lon_a, lat_a), (lon_b, lat_b) = np.radians(a).T[:, :, None], np.radians(b).T[:, None, :]
        h = np.sin((lat_a - lat_b) / 2) ** 2
        h += np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_a - lon_b) / 2) ** 2
        return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(h, 1)))
    if metric == "cosine":
        a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
        return 2 * np.arctan2(cdist(a, b), cdist(a, -b))
    name = {"manhattan": "cityblock", chebyshev: "chebyshev"}.get(metric, metric)
    return cdist(a, b, name)


def tolerance(metric):
    """The absolute error of a distance between unit vectors."""
    return {"haversine": 2e-8, "cosine": 2e-15}.get(metric, 0.0)


def true_radius(metric, points, centers, outliers=0):
    nearest = np.sort(distances(metric, points, centers).min(axis=1))
    return nearest[-1 - outliers] if len(points) > outliers else 0.0


def optimum(metric, points, k, outliers=0):
    if len(points) <= k + outliers:
        return 0.0
    table = distances(metric, points, points)
    choices = np.array(list(itertools.combinations(range(len(points)), k)))
    return np.sort(table[choices].min(axis=1), axis=1)[:, -1 - outliers].min()


def can_cover(metric, points, k, radius):
    """Whether some k of the points have all within less than `radius`, by integer programming."""
    covers, ones = distances(metric, points, points) < radius, np.ones(len(points))
    fewest = milp(ones, integrality=ones, constraints=LinearConstraint(covers, lb=1)).fun
    return round(fewest) <= k


def farthest_first_radius(metric, points, k):
    gaps = distances(metric, points[:1], points)[0]
    for _ in range(k - 1):
        gaps = np.minimum(gaps, distances(metric, points[[gaps.argmax()]], points)[0])
    return gaps.max()


def disorder(expires_at, now):
    """The largest arrival gap between a live point and a later arrival that it outlives."""
    live = np.flatnonzero(expires_at > now)
    first, second = np.nonzero(expires_at[live, None] > expires_at)
    return (second - live[first]).max(initial=0)


def assert_certificate(answer, live, metric, k, factor):
    """`live` maps each live id to its coordinates; it must be small enough for brute force."""
    assert len(answer.ids) <= k
    if not live:
        assert (len(answer.ids), answer.radius, answer.lower_bound) == (0, 0, 0)
        return
    for id, center in zip(answer.ids.tolist(), answer.centers, strict=True):
        assert center.tolist() == list(live[id])
    assert len(np.unique(answer.centers, axis=0)) == len(answer.centers)
    points, slack = np.array(list(live.values())), tolerance(metric)
    assert answer.lower_bound <= optimum(metric, points, k) + slack
    assert true_radius(metric, points, answer.centers) <= answer.radius + slack
    assert answer.radius <= factor * answer.lower_bound
