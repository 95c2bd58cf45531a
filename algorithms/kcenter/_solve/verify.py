"""Checks a certificate in plain NumPy, sharing neither distances nor geometry with the solver."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcenter._core.certificate import Certificate
from kcenter._core.placement import PlacementName, Places
from kcenter._distance.callback import DistanceFunction
from kcenter._solve.request import Coordinates, Costs, checked_request
from kcenter.arrays import Floats, Ids, Ints, Mask
from kcenter.inputs import checked_count, checked_ids
from kcenter.metrics import EARTH_RADIUS_M, MetricName

_SUM_ERROR = 1e-12
_RIM_ERROR = 1e-7  # balls anywhere are weighed this much wider, so rounding can only refuse
_UNIT_ERROR = 1e-15  # in a unit vector


class CertificateError(ValueError):
    """The certificate does not prove its radius for this problem. The message says why."""

    __module__ = "kcenter"  # so that a traceback shows where to import it from


def verify(
    certificate: Certificate | Mapping[str, Any],
    points: ArrayLike | None = None,
    k: int | None = None,
    *,
    metric: MetricName | DistanceFunction = "euclidean",
    placement: PlacementName | None = None,
    sites: Places | ArrayLike | None = None,
    fixed: Places | ArrayLike | None = None,
    outliers: int = 0,
    costs: ArrayLike | None = None,
    ids: Ids | None = None,
) -> float:
    """Return the radius that no `k` centres can beat, or raise `CertificateError`.

    The points and places are described as for `solve`. Without `k`, it is the certificate's own.
    A mapping with a certificate's fields, as in a job's result, counts as one. A stream's or a
    job's certificate names its witnesses by id, so give the `ids` of the points.

    No allowed centre may be nearer than the radius to more than weight 1, and the weights must add
    up to more than k. No witness may be nearer than the radius to a `fixed` centre. With z
    `outliers`, the z heaviest witnesses do not count. The allowed centres that are tried are:

    - on points or sites: each of them;
    - anywhere on a line, a plane or the globe: those of every ball with a witness on its rim;
    - anywhere in three or more dimensions: none. Instead, the ball of twice the radius around each
      witness is weighed, so the proof is k+1 far-apart points.

    Certificates leave room for rounding: 1e-12 of the radius, or 1e-6 for centres anywhere. They do
    not rely on any tolerance of the solver.

    >>> points = [[0], [1], [5], [6]]
    >>> verify(Certificate(np.array([0, 3]), np.ones(2), radius=5.0, k=1), points)
    5.0
    """
    certificate = _as_certificate(certificate)
    request = checked_request(points, metric, placement, sites, fixed, outliers, costs)
    k = checked_count("k", certificate.k if k is None else k, 0)
    count = len(request.costs if isinstance(request, Costs) else request.points)
    if ids is not None:
        certificate = _by_row(certificate, ids, count)
    witnesses, weights, radius = _checked_parts(certificate, count)
    if radius == 0:
        return radius
    for witness in witnesses:
        if _distances_to_fixed(request, witness).min(initial=math.inf) < radius:
            raise CertificateError(f"a fixed centre is nearer than the radius to witness {witness}")
    load = _heaviest_load(request, witnesses, weights, radius)
    if load > 1 + _SUM_ERROR:
        raise CertificateError(f"one centre can serve witnesses of weight {load:.9g}, above 1")
    total = math.fsum(np.sort(weights)[::-1][request.outliers :])
    if total <= k * (1 + 2 * _SUM_ERROR):
        raise CertificateError(f"the witnesses that count weigh {total:.9g}, not more than k={k}")
    return radius


def _as_certificate(given: object) -> Certificate:
    if isinstance(given, Certificate):
        return given
    wanted = "certificate must be a Certificate, or a mapping with witnesses, weights, radius and k"
    if not isinstance(given, Mapping):
        raise CertificateError(f"{wanted}; got {type(given).__name__}")
    try:
        witnesses = np.array(list(given["witnesses"]))
        weights = np.array(given["weights"], np.float64)
        k = checked_count("k", given["k"], 0)
        return Certificate(witnesses, weights, float(given["radius"]), k)
    except KeyError as error:
        raise CertificateError(f"{wanted}; it lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise CertificateError(f"{wanted}: {error}") from None


def _by_row(certificate: Certificate, ids: Ids, count: int) -> Certificate:
    row_of = {str(id): row for row, id in enumerate(checked_ids(ids, count))}
    names = [str(id) for id in certificate.witnesses]
    if missing := [name for name in names if name not in row_of]:
        raise CertificateError(f"the witness {missing[0]!r} is not among the ids")
    return replace(certificate, witnesses=np.array([row_of[name] for name in names], np.int64))


def _checked_parts(certificate: Certificate, count: int) -> tuple[Ints, Floats, float]:
    witnesses = np.asarray(certificate.witnesses)
    weights = np.asarray(certificate.weights, np.float64)
    if witnesses.ndim != 1 or weights.shape != witnesses.shape:
        raise CertificateError("there must be one weight for each witness")
    is_row = witnesses.dtype.kind in "iu" and ((witnesses >= 0) & (witnesses < count)).all()
    if len(witnesses) and not is_row:
        raise CertificateError(f"witnesses must be rows of the points, from 0 to {count - 1}")
    if len(np.unique(witnesses)) < len(witnesses):
        raise CertificateError("a witness is listed twice")
    if not ((weights >= 0) & (weights < math.inf)).all():
        raise CertificateError("weights must be finite and at least 0")
    if not certificate.radius >= 0:
        raise CertificateError(f"the radius must be at least 0; got {certificate.radius}")
    return witnesses.astype(np.int64), weights, float(certificate.radius)


def _distances_to_fixed(request: Coordinates | Costs, row: int) -> Floats:
    if isinstance(request, Costs):
        return np.asarray(request.costs[row, request.fixed])
    return _distances(
        request, _form(request, request.points[[row]])[0], _form(request, request.fixed)
    )


def _heaviest_load(
    request: Coordinates | Costs, witnesses: Ints, weights: Floats, radius: float
) -> float:
    """The most weight that is nearer than the radius to one allowed centre."""
    if isinstance(request, Costs):
        return float((weights @ (request.costs[witnesses] < radius)).max())
    own = _form(request, request.points[witnesses])
    if request.placement == "anywhere":
        loads = (_heaviest_ball(request, own, weights, i, radius) for i in range(len(own)))
        return max(loads, default=0.0)
    sites = _form(request, request.points if request.sites is None else request.sites)
    totals = np.zeros(len(sites))
    for witness, weight in zip(own, weights, strict=True):
        totals += weight * (_distances(request, witness, sites) < radius)
    return float(totals.max())


def _form(request: Coordinates, positions: Floats) -> Floats:
    """Unit vectors for the metrics that measure angles."""
    if request.metric.name == "haversine":
        lon = np.radians(np.fmod(positions[:, 0], 360))
        lat = np.radians(positions[:, 1])
        return np.column_stack((np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)))
    if request.metric.name == "cosine":
        positions = positions / np.abs(positions).max(axis=1, keepdims=True)
        return np.asarray(positions / np.linalg.norm(positions, axis=1, keepdims=True))
    return positions


def _distances(request: Coordinates, one: Floats, others: Floats) -> Floats:
    choice = request.metric.choice
    if callable(choice):
        return np.array([float(choice(one, other)) for other in others])
    lengths: Floats = np.linalg.norm(others - one, 1 if choice == "manhattan" else 2, axis=1)
    if not request.metric.spherical:
        return lengths
    arcs: Floats = 2 * np.arctan2(lengths, np.linalg.norm(others + one, axis=1))
    return arcs * EARTH_RADIUS_M if choice == "haversine" else arcs


def _heaviest_ball(
    request: Coordinates, own: Floats, weights: Floats, pivot: int, radius: float
) -> float:
    """The most weight in a ball anywhere that has one witness on its rim, or a bound on that."""
    name = request.metric.name
    radius *= 1 + _RIM_ERROR
    if name == "haversine":
        radius += _UNIT_ERROR * EARTH_RADIUS_M
    distances = _distances(request, own[pivot], own)
    near = distances <= 2 * radius
    offsets = own[near] - own[pivot]
    distances = distances[near]
    weights = weights[near]
    if name == "haversine" and radius < EARTH_RADIUS_M * math.pi / 2:
        tangents = np.linalg.svd(own[[pivot]])[2][1:]
        ratios = np.tan(distances / 2 / EARTH_RADIUS_M) / math.tan(radius / EARTH_RADIUS_M)
        return _heaviest_turn(offsets @ tangents.T, ratios, weights)
    if own.shape[1] == 1:
        return float(weights[offsets[:, 0] >= 0].sum())
    if own.shape[1] > 2:
        return float(weights.sum())
    if name == "euclidean":
        return _heaviest_turn(offsets, distances / (2 * radius), weights)
    # Turned by 45 degrees, a Manhattan ball is a square. The pivot is on its left side.
    across = offsets[:, 0] + offsets[:, 1]
    up = offsets[:, 0] - offsets[:, 1]
    inside: Mask = (across >= 0) & (up >= up[:, None]) & (up <= up[:, None] + 2 * radius)
    return float((inside @ weights).max())


def _heaviest_turn(offsets: Floats, ratios: Floats, weights: Floats) -> float:
    """Turn a disc about the pivot. It holds each witness over an arc of directions."""
    half_arcs = np.where(ratios > 0, np.arccos(np.minimum(ratios, 1)), math.pi)
    starts = np.arctan2(offsets[:, 1], offsets[:, 0]) - half_arcs
    inside: Mask = (starts[:, None] - starts) % math.tau <= 2 * half_arcs
    return float((inside @ weights).max())
