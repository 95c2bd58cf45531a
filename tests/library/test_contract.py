"""What every mode promises, against brute force."""

import contextlib
import copy
import csv
import math
import pickle
from datetime import datetime
from functools import partial

import numpy as np
import pytest

from kcenter import CompactKCenter, DynamicKCenter
from kcenter._compact import sketch
from tests import oracle
from tests.library.streams import SHAPES, batches, draw

# How to make a model, and the factor that it guarantees before ε.
MODES = {
    "refined": (DynamicKCenter, 2),
    "ladder": (partial(DynamicKCenter, refine=False), 2),
    "compact": (CompactKCenter, 6),
}


@pytest.fixture(params=MODES)
def mode(request, monkeypatch):
    monkeypatch.setattr(sketch, "FLUSH_COUNT", 4)  # or small streams would never reach the ladder
    return MODES[request.param]


@pytest.fixture
def make(mode):
    return mode[0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_every_answer_is_certified(mode, metric, shape):
    make, factor = mode
    for seed in range(4):
        rng = np.random.default_rng(seed)
        k, epsilon = int(rng.integers(1, 5)), float(rng.choice([0.05, 0.5, 2]))
        model = make(k=k, epsilon=epsilon, metric=metric)
        points, expiries, now = {}, {}, 0
        for _ in range(120):
            batch = draw(rng, metric, shape, rng.integers(0, 5))
            expires_at = now + rng.integers(0, 12, size=len(batch))
            model.insert(batch, expires_at)
            for point, expiry in zip(batch, expires_at, strict=True):
                points[len(points)], expiries[len(expiries)] = point, expiry
            now += 30 if rng.random() < 0.03 else int(rng.integers(0, 3))
            model.advance(now)
            if rng.random() < 0.7:
                live = {id: point for id, point in points.items() if expiries[id] > now}
                oracle.assert_certificate(model.solution(), live, metric, k, factor + epsilon)


@pytest.mark.parametrize("size", [1, 7, 300, 5000])
def test_a_long_stream_is_certified_however_it_is_cut(mode, size):
    make, factor = mode
    rng = np.random.default_rng(size)
    points = rng.normal(size=(5000, 2)) * 10 ** np.sin(np.arange(5000) / 300)[:, None]
    expires_at = np.arange(5000) + rng.integers(1, 1500, size=5000)
    model = make(k=6, epsilon=0.2)
    for batch in batches(5000, size):
        model.insert(points[batch], expires_at[batch])
        model.advance(batch.stop - 1)
        if size > 1 or batch.stop % 13 == 0:
            answer = model.solution()
            live = points[: batch.stop][expires_at[: batch.stop] >= batch.stop]
            assert (expires_at[answer.ids] >= batch.stop).all()
            assert oracle.true_radius("euclidean", live, answer.centers) <= answer.radius
            assert answer.lower_bound <= oracle.farthest_first_radius("euclidean", live, 6)
            assert answer.radius <= (factor + 0.2) * answer.lower_bound


def test_bounds_bracket_the_published_optima(mode, data):
    make, factor = mode
    with (data / "optima" / "optima.csv").open() as file:
        cases = [case for case in csv.DictReader(file) if case["checked"] == "optimal"]
    assert len(cases) >= 14
    for case in cases:
        path = data / "optima" / f"{case['instance']}.tsp"
        points = np.loadtxt(path, skiprows=6, usecols=(1, 2), max_rows=int(case["n"]))
        model = make(k=int(case["k"]), epsilon=0.1)
        model.insert(points, math.inf)
        answer = model.solution()
        slack = 0.5 if case["precision"] == "nearest_integer" else 0.011
        assert answer.lower_bound - slack <= float(case["radius"]) <= answer.radius + slack
        assert oracle.true_radius("euclidean", points, answer.centers) <= answer.radius
        assert answer.radius <= (factor + 0.1) * answer.lower_bound


def test_at_most_k_distinct_points_have_radius_zero(make):
    model = make(k=2)
    model.insert([[0, 0], [5, 5], [0, 0], [5, 5], [9, 1]], [9, 9, 9, 9, 3])
    assert model.solution().radius > 0
    model.advance(3)
    answer = model.solution()
    assert (answer.radius, answer.lower_bound) == (0, 0)
    assert sorted(answer.centers.tolist()) == [[0, 0], [5, 5]]


def test_the_date_line_and_the_poles_are_one_place_each(make):
    model = make(k=2, metric="haversine")
    model.insert([[180, 10], [-180, 10], [0, 90], [77, 90]], math.inf)
    assert model.solution().radius == 0


def test_opposite_points_are_half_a_turn_apart(make):
    model = make(k=1, metric="cosine")
    model.insert([[1, 0], [-1, 0]], math.inf)
    answer = model.solution()
    assert answer.lower_bound <= math.pi <= answer.radius


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_extreme_scales_are_certified(mode, scale):
    make, factor = mode
    model, points = make(k=1, epsilon=0.1), np.array([[-1.0, -1], [1, 1], [0, 0]]) * scale
    model.insert(points, math.inf)
    live = dict(enumerate(points))
    oracle.assert_certificate(model.solution(), live, "euclidean", 1, factor + 0.1)


def test_assign_gives_the_nearest_centre(make):
    points = np.random.default_rng(0).uniform(-60, 60, size=(200, 2))
    model = make(k=5, metric="haversine")
    model.insert(points, math.inf)
    slots, distances = model.assign(points)
    table = oracle.distances("haversine", points, model.solution().centers)
    assert slots.tolist() == table.argmin(axis=1).tolist()
    assert distances == pytest.approx(table.min(axis=1))


@pytest.mark.parametrize("jitter", [0, 1.5, 20, 300, 3000, "rare"])
def test_disorder_is_within_a_factor_2_of_a_count(make, jitter):
    rng, count = np.random.default_rng(0), 4000
    extra = rng.random(count) * (900 * (rng.random(count) < 0.002) if jitter == "rare" else jitter)
    expires_at, model = np.arange(count) + 200 + extra, make(k=1)
    arrived = 0
    for now in range(36, count + 3500, 37):
        new, arrived = slice(arrived, min(now, count)), min(now, count)
        model.insert(np.zeros((arrived - new.start, 1)), expires_at[new])
        model.advance(now)
        assert (
            (true := oracle.disorder(expires_at[:arrived], now)) / 2 <= model.disorder <= 2 * true
        )


def test_neither_inputs_nor_answers_are_shared_with_the_caller(make):
    points, expires_at = np.array([[0.0, 0], [4, 4]]), np.array([5.0, 5])
    model = make(k=2)
    model.insert(points, expires_at)
    points[:], expires_at[:] = 9, 0
    model.solution().centers[:] = 7
    model.advance(1)
    assert sorted(model.solution().centers.tolist()) == [[0, 0], [4, 4]]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_like_the_original(make, clone):
    points = np.random.default_rng(0).normal(size=(900, 2))
    model = make(k=3, metric=oracle.chebyshev)
    model.insert(points[:100], 5)
    model.solution()
    twin = clone(model)
    for each in (twin, model):
        each.insert(points[100:], 9)
        each.advance(6)
    assert twin.solution().ids.tolist() == model.solution().ids.tolist()


def test_expiries_may_be_datetimes(make):
    model = make(k=2)
    model.insert([[0.0], [1]], np.array(["2027-01-01T10:00", "2027-01-01T12:00"], "datetime64[ns]"))
    model.advance(np.datetime64("2027-01-01T11:00"))
    assert model.solution().ids.tolist() == [1]
    model.insert([[2]], [datetime.fromisoformat("2027-01-01T13:30+01:00")])
    model.advance(datetime.fromisoformat("2027-01-01T12:29"))
    assert model.solution().ids.tolist() == [2]


def test_payloads_come_back_with_their_centres(make):
    model = make(k=2)
    with pytest.raises(ValueError, match="one per point; got dict"):
        model.insert([[0], [1]], 9, payloads={"a": [1, 2], "b": [3, 4]})
    model.insert([[0]] * 4 + [[1]], [1, 1, 1, 9, 9], payloads=[0, 0, 0, (1, 2), None])
    model.advance(1)
    answer = model.solution()
    assert dict(zip(answer.ids, answer.payloads, strict=True)) == {3: (1, 2), 4: None}


@pytest.mark.parametrize(
    ("metric", "points", "expires_at", "ids", "message"),
    [
        ("euclidean", [[0, 1], [0, math.nan]], 9, None, r"points\[1\].*finite"),
        ("euclidean", [[0, 1e151]], 9, None, "1e150"),
        ("euclidean", [[0, 1, 2]], 9, None, "3 coordinates, earlier ones had 2"),
        ("euclidean", [0, 1], 9, None, r"shape \(n, d\)"),
        ("euclidean", [[0, 1], [2]], 9, None, "regular array"),
        ("euclidean", [["0", "1"]], 9, None, "real numbers"),
        ("euclidean", [[0, 1]], math.nan, None, "NaN"),
        ("euclidean", [[0, 1]], [1, 2], None, "one time or 1"),
        ("euclidean", [[0, 1]], 9, [1, 2], "1 points but 2 ids"),
        ("euclidean", [[0, 1]], 9, [1.5], "string or an integer"),
        ("euclidean", [[0, 1]], 9, "a", "must be a sequence"),
        ("haversine", [[0, 1], [40, 91]], 9, None, "latitude"),
        ("cosine", [[0, 1], [0, 0]], 9, None, "zero vector"),
    ],
)
def test_a_refused_insert_changes_nothing(make, metric, points, expires_at, ids, message):
    model = make(k=5, metric=metric)
    model.insert([[3, 4]], 9)
    with pytest.raises(ValueError, match=message):
        model.insert(points, expires_at, ids)
    model.insert([[4, 3]], 9)
    assert sorted(model.solution().ids.tolist()) == [0, 1]


@pytest.mark.parametrize(
    "arguments", [{"k": 0}, {"k": 2.5}, {"k": 1, "epsilon": 0}, {"k": 1, "metric": "taxi"}]
)
def test_bad_parameters_are_named(make, arguments):
    with pytest.raises(ValueError, match=f"{list(arguments)[-1]} must be"):
        make(**arguments)


def test_time_never_runs_backwards(make):
    model = make(k=1)
    model.advance(5)
    with pytest.raises(ValueError, match="backwards"):
        model.advance(4)


def test_a_failing_metric_is_reported_and_harms_nothing(mode):
    make, factor = mode
    broken = False

    def metric(a, b):
        if broken:
            raise KeyError("no route")
        return oracle.chebyshev(a, b)

    points = np.random.default_rng(1).normal(size=(12, 2))
    model = make(k=2, epsilon=0.1, metric=metric)
    model.insert(points[:6], 9)
    model.solution()
    model.insert(points[6:], 9)
    broken = True
    with pytest.raises(KeyError, match="no route"):
        model.solution()
    with contextlib.suppress(KeyError):  # compact mode measures on arrival
        model.insert(points + 100, 9, ids=range(100, 112))
        model.remove(range(100, 112))
    broken = False
    live = dict(enumerate(points))
    oracle.assert_certificate(model.solution(), live, oracle.chebyshev, 2, factor + 0.1)


def test_a_negative_distance_is_refused(make):
    model = make(k=1, metric=lambda a, b: -1.0)
    model.insert([[0], [1]], 9)
    with pytest.raises(ValueError, match="finite and not negative"):
        model.solution()
