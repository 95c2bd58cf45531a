"""Embeddings that are held as float32 give the answers, and the proofs, of the points as given."""

import pickle

import numpy as np
import pytest

from kcenter import CompactKCenter, DynamicKCenter, verify
from kcenter.partitioned import PartitionedKCenter
from tests import oracle

METRICS = ["euclidean", "cosine"]
SHAPES = ["plain", "near_ties", "offset", "mixed_scales"]


def embeddings(rng, count, shape="plain", dimension=33):
    points = rng.normal(size=(count, dimension))
    if shape == "near_ties":  # they differ in the last digits of float32
        points = 1 + 3e-7 * points
    elif shape == "offset":
        points += 1e4
    elif shape == "mixed_scales":
        points *= 10.0 ** rng.integers(-12, 13, size=(count, 1))
    return points.astype(np.float32)


def holds_float32(model):
    return model._store.metric is not model._metric


def assert_true_to(model, live, metric):
    """`live` maps each live id to its coordinates."""
    answer, points = model.solution(), np.array(list(live.values()), float)
    assert [live[id].tolist() for id in answer.ids.tolist()] == answer.centers.tolist()
    radius = oracle.true_radius(metric, points, answer.centers)
    assert answer.radius == pytest.approx(radius, rel=1e-9, abs=oracle.tolerance(metric))
    assert answer.radius <= (2 + model.epsilon) * answer.lower_bound
    return answer


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_answers_are_exact_against_brute_force(metric, shape):
    rng = np.random.default_rng(SHAPES.index(shape))
    model, live, expiries = DynamicKCenter(3, metric=metric), {}, {}
    for now in range(150):
        ids = rng.choice(14, 2, replace=False).tolist()
        points, expires_at = embeddings(rng, 2, shape), now + rng.integers(1, 25, 2)
        model.insert(points, expires_at, ids)
        live.update(zip(ids, points, strict=True))
        expiries.update(zip(ids, expires_at, strict=True))
        if now % 5 == 0:
            expiries[id := next(iter(live))] = now + 9
            model.renew([id], expiries[id])
        model.advance(now)
        live = {id: point for id, point in live.items() if expiries[id] > now}
        answer = assert_true_to(model, live, metric)
        best = oracle.optimum(metric, np.array(list(live.values())), 3)
        assert answer.lower_bound <= best + oracle.tolerance(metric)
    assert holds_float32(model)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_nearest_is_exact_for_queries_that_float32_cannot_hold(metric, shape):
    rng = np.random.default_rng(1)
    points = embeddings(rng, 600, shape, dimension=64)
    model = DynamicKCenter(4, metric=metric)
    model.insert(points, np.arange(600))
    model.advance(99)
    queries = points[rng.integers(600, size=40)] * (1 + 1e-7 * rng.normal(size=(40, 64)))
    table = oracle.distances(metric, queries, points[100:])
    for query, row in zip(queries, table, strict=True):
        ids, distances = model.nearest([query])
        assert ids.tolist() == [100 + row.argmin()]
        assert distances[0] == pytest.approx(row.min(), rel=1e-9, abs=oracle.tolerance(metric))
    assert holds_float32(model)


@pytest.mark.parametrize("metric", METRICS)
def test_effort_and_kept_proofs_verify_on_the_points_as_given(metric):
    rng = np.random.default_rng(2)
    points = embeddings(rng, 120)
    model = DynamicKCenter(4, metric=metric)
    model.insert(points[:80], np.inf)
    best = model.solution(effort=0.2)
    assert best.radius == pytest.approx(oracle.true_radius(metric, points[:80], best.centers))
    assert verify(best.certificate, points[:80], metric=metric) > 0
    snapshot = model.snapshot()
    model.keep_proof(snapshot, snapshot.prove(0.2))
    model.insert(points[80:], np.inf)
    assert verify(model.solution().certificate, points, metric=metric) > 0
    assert model.typical().keys() == {0, 1, 2, 3}


@pytest.mark.parametrize("cause", ["more digits", "too long", "too short", "a fixed centre"])
@pytest.mark.parametrize("metric", METRICS)
def test_what_float32_cannot_hold_widens_the_model_and_loses_nothing(metric, cause):
    rng = np.random.default_rng(3)
    points = embeddings(rng, 300)
    model = PartitionedKCenter(5, metric=metric)
    model.forget(np.inf, np.inf)
    model.insert(points, np.arange(300) + 1)
    before = model.solution()
    model.advance(280)  # which clears some centres' rows away before they are replaced
    model.rest()
    live = dict(enumerate(points[280:], 280))
    if cause == "a fixed centre":
        model.place(fixed=rng.normal(size=(1, 33)))
        model.place()
    else:
        scale = {"more digits": 1 + 1e-12, "too long": 2.0**200, "too short": 2.0**-200}[cause]
        live["new"] = points[0].astype(float) * scale
        model.insert([live["new"]], np.inf, ["new"])
    answer = assert_true_to(model, live, metric)
    assert not holds_float32(model)
    assert answer.slots.tolist() == before.slots.tolist()
    assert {id: model.get(id).coords.tolist() for id in live} == {
        id: point.tolist() for id, point in live.items()
    }


@pytest.mark.parametrize("dimension", [2, 33, 128])
def test_a_call_that_fails_decides_nothing_about_precision(dimension):
    rng = np.random.default_rng(7)
    model = DynamicKCenter(2)
    with pytest.raises(ValueError, match="3 points but 2 ids"):
        model.insert(embeddings(rng, 3, dimension=32), 10, ids=[1, 2])
    points = embeddings(rng, 5, dimension=dimension)
    model.insert(points, 10)
    with pytest.raises(ValueError, match="3 points but 2 ids"):
        model.insert(rng.normal(size=(3, dimension)), 10, ids=[1, 2])
    assert_true_to(model, dict(enumerate(points)), "euclidean")
    assert holds_float32(model) == (dimension > 2)


def test_a_point_takes_little_more_than_its_own_bytes():
    points = embeddings(np.random.default_rng(4), 3_000, dimension=384)
    model = DynamicKCenter(10, metric="cosine")
    for now in range(30):
        model.insert(points[100 * now : 100 * now + 100], now + 10)
        model.advance(now)
        model.solution()
    assert model.stats().state_bytes / len(model) < 3_200


def test_float32_is_kept_through_pickling_and_a_checkpoint():
    points = embeddings(np.random.default_rng(5), 50)
    model = PartitionedKCenter(3, metric="cosine")
    model.insert(points, np.inf)
    restored = PartitionedKCenter(3, metric="cosine")
    restored.restore(model.freeze()())
    for copy in (restored, pickle.loads(pickle.dumps(model))):
        copy.insert(points[:1].tolist(), np.inf, ["again"])
        assert_true_to(copy, dict(enumerate(points)) | {"again": points[0]}, "cosine")
        assert holds_float32(copy)


@pytest.mark.parametrize("kind", [DynamicKCenter, CompactKCenter])
@pytest.mark.parametrize(("metric", "dimension"), [("haversine", 2), ("manhattan", 40)])
def test_other_float32_points_are_measured_as_float64(kind, metric, dimension):
    points = embeddings(np.random.default_rng(6), 200, dimension=dimension)
    narrow, wide = kind(5, metric=metric), kind(5, metric=metric)
    narrow.insert(points, np.inf)
    wide.insert(points.astype(float), np.inf)
    assert narrow.solution().radius == wide.solution().radius
