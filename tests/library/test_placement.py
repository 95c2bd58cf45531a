"""Centres on points, anywhere and on sites, with and without fixed ones, against brute force."""

import itertools
import math
import pickle

import numpy as np
import pytest

from kcenter import DynamicKCenter, Places, verify
from kcenter._search import certified, matching
from kcenter.metrics import Metric
from kcenter.partitioned import PartitionedKCenter
from tests import oracle

AREAS = {
    "plane": ("euclidean", lambda rng, n: rng.normal(size=(n, 2))),
    "grid": ("euclidean", lambda rng, n: rng.integers(0, 3, (n, 2)).astype(float)),
    "streets": ("manhattan", lambda rng, n: rng.normal(size=(n, 2))),
    "date line": ("haversine", lambda rng, n: (rng.normal([360, 180], size=(n, 2))) % 360 - 180),
    "pole": (
        "haversine",
        lambda rng, n: rng.uniform([-180, 88], [180, 91], (n, 2)).clip(max=[180, 90]),
    ),
    "globe": ("haversine", lambda rng, n: rng.integers([-2, -1], [3, 2], (n, 2)) * 90.0),
    "directions": ("cosine", lambda rng, n: rng.normal(size=(n, 5))),
    "own metric": (oracle.chebyshev, lambda rng, n: rng.normal(size=(n, 4))),
}
CASES = [
    (placement, area)
    for placement in ("points", "anywhere", "sites")
    for area in AREAS
    if placement != "anywhere" or area not in ("directions", "own metric")
]


def assert_exact(model, answer, live, metric):
    """The radius, sizes, members and `assign` all agree with the centres that the answer gives."""
    slots, centers = answer.with_fixed()
    ids, points = list(live), np.array(list(live.values()))
    nearest = oracle.distances(metric, points, centers).min(axis=1)
    close = {"rel": 1e-7, "abs": 1e-12 + 1e7 * oracle.tolerance(metric)}
    assert answer.radius == pytest.approx(
        oracle.true_radius(metric, points, centers, model.outliers), **close
    )
    assigned, distances = model.assign(points)
    assert distances == pytest.approx(nearest, **close)
    for slot, size in zip(slots, [*answer.sizes, *answer.fixed.sizes], strict=True):
        members = {point.id for point in model.members(slot).points}
        assert members == {ids[row] for row in np.flatnonzero(assigned == slot)}
        assert size == len(members)


@pytest.mark.parametrize("fixed_count", [0, 2])
@pytest.mark.parametrize(("placement", "area"), CASES)
def test_every_answer_is_certified(placement, area, fixed_count):
    metric, draw = AREAS[area]
    for seed in range(4):
        rng = np.random.default_rng(seed)
        k, outliers = int(rng.integers(1, 4)), int(seed == 3)
        slack = 0.2 if seed == 1 and placement != "points" else 0
        sites = draw(rng, 6) if placement == "sites" else None
        fixed = draw(rng, fixed_count)
        model = PartitionedKCenter(k, 0.1, metric, outliers)
        model.place(placement, slack=slack, sites=sites, fixed=fixed)
        factor = certified.guarantee(placement, 0.1, outliers) * (1 + slack)
        live, expiries, before = {}, {}, {}
        for now in range(50):
            for id in rng.integers(0, 7, rng.integers(0, 4)).tolist():
                live[id], expiries[id] = draw(rng, 1)[0], now + int(rng.integers(1, 9))
                model.insert([live[id]], expiries[id], [id])
            if rng.random() < 0.2:
                model.remove([gone := int(rng.integers(0, 7))])
                live.pop(gone, None)
            if rng.random() < 0.1:
                model.rest()
            if rng.random() < 0.05:
                model.reconfigure(k := int(rng.integers(1, 4)), 0.1, outliers)
            if rng.random() < 0.05:
                sites = None if sites is None else np.concatenate((sites[2:], draw(rng, 2)))
                fixed = draw(rng, fixed_count)
                model.place(placement, slack=slack, sites=sites, fixed=fixed)
            model.advance(now)
            live = {id: point for id, point in live.items() if expiries[id] > now}
            answer = model.solution()
            assert answer.placement == placement
            assert answer.slots.max(initial=0) < k
            assert answer.fixed.centers.tolist() == fixed.tolist()
            for slot, center, moved in zip(answer.slots, answer.centers, answer.moved, strict=True):
                travel = oracle.distances(metric, [before.get(slot, center)], [center]).item()
                assert moved == pytest.approx(travel, rel=1e-7, abs=1e-7)
                allowed = {"points": live.values(), "sites": sites}.get(placement, [center])
                assert center.tolist() in [list(place) for place in allowed]
            before = dict(zip(answer.slots, answer.centers, strict=True))
            if not live:
                assert answer.radius == answer.lower_bound == 0
                continue
            assert_exact(model, answer, live, metric)
            points = np.array(list(live.values()))
            places = {"points": points, "sites": sites}.get(placement)
            best = oracle.placed_optimum(metric, points, k, places, fixed, outliers)
            assert answer.lower_bound <= best * (1 + 1e-7) + oracle.tolerance(metric)
            assert answer.radius <= factor * answer.lower_bound * (1 + 1e-9)
            if now % 16 == 0:
                better = model.solution(effort=0.002)
                true = oracle.true_radius(metric, points, better.with_fixed()[1], outliers)
                assert true <= better.radius * (1 + 1e-7) + oracle.tolerance(metric)
                assert better.radius <= answer.radius
                assert better.lower_bound <= best * (1 + 1e-7) + oracle.tolerance(metric)


@pytest.mark.parametrize("outliers", [0, 4])
@pytest.mark.parametrize("placement", ["points", "anywhere", "sites"])
def test_a_long_stream_stays_exact_through_compactions(placement, outliers):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(6000, 2)) + np.sin(np.arange(6000) / 700)[:, None] * 3
    expires_at = np.arange(6000) + rng.integers(1, 1500, 6000)
    sites = rng.uniform(-6, 6, (300, 2)) if placement == "sites" else None
    model = DynamicKCenter(8, outliers=outliers, placement=placement, sites=sites, fixed=[[0, 0]])
    for start in range(0, 6000, 100):
        model.insert(points[start : start + 100], expires_at[start : start + 100])
        model.advance(start + 99)
        answer = model.solution()
        live = np.flatnonzero(expires_at[: start + 100] > start + 99)
        assert_exact(model, answer, {id: points[id] for id in live.tolist()}, "euclidean")
        assert len(np.unique(answer.centers, axis=0)) == 8
        assert answer.radius <= certified.guarantee(placement, 0.1, outliers) * answer.lower_bound
        if start == 3000:
            model = pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("outliers", [0, 3])
@pytest.mark.parametrize("placement", ["points", "anywhere", "sites"])
def test_the_ladder_restores_the_guarantee_when_the_search_has_not(
    monkeypatch, placement, outliers
):
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(size=(6, 2)) + 1000 * place for place in range(4)])
    sites = points + 0.5 if placement == "sites" else None
    model = DynamicKCenter(
        3, outliers=outliers, placement=placement, sites=sites, fixed=points[-1:]
    )
    model.insert(points, math.inf)
    model.solution()
    model._certified.best.adopt(np.arange(3, dtype=np.int32))  # all in one place
    monkeypatch.setattr(certified.BestCenters, "catch_up", lambda *_: True)
    answer = model.solution()
    assert 0 < answer.lower_bound <= model._certified.best.radius < 9


def test_the_best_place_for_two_points_is_between_them():
    points = [[0, 0], [0.018, 0]]
    on_points = DynamicKCenter(1, metric="haversine")
    anywhere = DynamicKCenter(1, metric="haversine", placement="anywhere")
    for model in (on_points, anywhere):
        model.insert(points, math.inf)
    assert on_points.solution(effort=0.05).radius == pytest.approx(2002, abs=1)
    answer = anywhere.solution(effort=0.05)
    assert answer.lower_bound <= 1001 <= answer.radius + 1 <= 1003
    assert answer.ids.tolist() == [None]


@pytest.mark.parametrize("where", [{"placement": "anywhere"}, {"sites": [[0, 0], [9, 0], [5, 5]]}])
def test_centres_stay_when_their_points_go(where):
    model = DynamicKCenter(2, **where)
    model.insert([[0, 1], [0, -1], [9, 1], [9, -1]], 10)
    first = model.solution()
    model.advance(10)
    empty = model.solution()
    assert (empty.radius, empty.sizes.tolist(), empty.moved.tolist()) == (0, [0, 0], [0, 0])
    assert empty.centers.tolist() == first.centers.tolist()
    assert model.members(0).points == []
    assert model.assign([[8, 0]])[1] == pytest.approx([1], abs=0.02)
    model.insert([[0, 1.5], [0, -1.5], [9, 1.5], [9, -1.5]], 20)
    assert model.solution().moved.tolist() == [0, 0]


def test_a_move_is_no_longer_than_it_must_be():
    model = DynamicKCenter(1, placement="anywhere")
    model.insert([[-1, 0], [0, 0], [1, 0]], 10)
    model.solution()
    model.advance(10)
    model.insert([[9, 0], [10, 0], [11, 0]], 20)
    model.assign([[0, 0]])  # which must not use up the move
    answer = model.solution()
    assert answer.moved == pytest.approx([10], abs=0.02)
    assert (answer.reasons, model.solution().moved.tolist()) == (["improved"], [0])


def test_a_centre_anywhere_stays_while_it_matches_centres_on_points():
    model = DynamicKCenter(1, placement="anywhere")
    model.insert([[0, 0]], math.inf)
    model.solution()
    model.insert([[20, 0]], math.inf)
    answer = model.solution()
    assert answer.moved.tolist() == [0]
    assert answer.radius == pytest.approx(20)
    assert answer.lower_bound <= 10
    assert model.solution(effort=0.05).radius == pytest.approx(10, abs=0.02)


def test_slack_spares_a_move():
    for slack, moves in ((0, True), (0.3, False)):
        model = DynamicKCenter(1, placement="anywhere", slack=slack)
        model.insert([[-1, 0], [0, 0], [1, 0]], 10)
        model.solution()
        model.advance(10)
        model.insert([[-0.8, 0], [0.2, 0], [1.2, 0]], 20)
        assert model.solution().moved.any() == moves


def test_a_closed_site_frees_its_slot_and_no_other_moves():
    coords = {"west": [0, 0], "east": [10, 0], "yard": [10, 1], "far": [50, 50]}

    def sites(*names):
        return Places([coords[name] for name in names], names, [name.upper() for name in names])

    model = DynamicKCenter(2, sites=sites("west", "east", "yard", "far"))
    model.insert([[0, -1], [10, -1]], 10)
    assert model.solution().ids.tolist() == ["west", "east"]
    model.place(sites=sites("far", "yard", "west"))
    answer = model.solution()
    assert (answer.ids.tolist(), answer.payloads) == (["west", "yard"], ["WEST", "YARD"])
    assert (answer.reasons[1], answer.moved.tolist()) == ("site_closed", [0, 1])
    model.advance(10)
    model.place(sites=sites("yard"))
    assert model.solution().slots.tolist() == [1]


def test_fixed_centres_serve_on_top_of_k():
    model = DynamicKCenter(1, fixed=Places([[0, 0]], ["depot"], [{"bays": 3}]))
    model.insert([[0, 1], [1, 0], [20, 0], [20, 1]], 10)
    answer = model.solution()
    assert (answer.radius, answer.centers[0, 0]) == (pytest.approx(1), 20)
    fixed = answer.fixed
    assert (*fixed.slots, *fixed.ids, *fixed.sizes, *fixed.payloads) == (1, "depot", 2, {"bays": 3})
    assert model.assign([[-5, 0]])[0].tolist() == [1]


@pytest.mark.parametrize("placement", ["points", "anywhere", "sites"])
def test_a_change_of_k_moves_only_what_the_radius_needs(placement):
    rng = np.random.default_rng(0)
    towns = [rng.normal(size=(60, 2)) * size + 100 * at for at, size in enumerate([1, 1, 1, 1, 9])]
    points = np.concatenate(towns)
    sites = points[::2] if placement == "sites" else None
    model = DynamicKCenter(5, placement=placement, sites=sites)
    model.insert(points, math.inf)
    first = model.solution()
    in_small_towns = first.centers[:, 0] < 350
    for k in (7, 5):
        model.reconfigure(k, 0.1)
        answer = model.solution()
        assert len(answer.slots) == k
        assert (answer.centers[:5] == first.centers)[in_small_towns].all()


def test_slots_take_new_centres_at_the_least_total_distance():
    rng = np.random.default_rng(0)
    model, before = DynamicKCenter(5), None
    for now in range(30):
        model.insert(rng.normal(size=(5, 2)), now + 1)
        answer = model.solution()
        if before is not None:
            table = oracle.distances("euclidean", before, answer.centers)
            least = min(table[range(5), order].sum() for order in itertools.permutations(range(5)))
            assert answer.moved.sum() == pytest.approx(least)
        before = answer.centers
        model.advance(now + 1)


@pytest.mark.parametrize(("old_count", "new_count"), [(900, 900), (900, 1300), (1300, 900)])
def test_very_many_centres_are_all_matched(old_count, new_count):
    rng = np.random.default_rng(0)
    old, new = rng.random((old_count, 2)), rng.random((new_count, 2))
    rows, partners = matching.match(Metric("euclidean"), old, new)
    assert len(set(rows)) == len(set(partners)) == len(rows) == 900
    assert np.linalg.norm(old[rows] - new[partners], axis=1).mean() < 0.15


@pytest.mark.parametrize("placement", ["points", "anywhere", "sites"])
@pytest.mark.parametrize("stray_count", [1, 3])
def test_the_ignored_points_are_the_far_ones(placement, stray_count):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        city = rng.normal([-74, 40.7], 0.02, (12, 2))
        points = np.concatenate((np.zeros((stray_count, 2)), city))
        sites = points if placement == "sites" else None
        model = DynamicKCenter(
            2, 0.1, "haversine", True, stray_count, placement=placement, sites=sites
        )
        model.insert(points, math.inf)
        answer = model.solution()
        assert sorted(answer.outlier_ids) == list(range(stray_count))
        assert (answer.centers[:, 0] < -73).all()


@pytest.mark.parametrize("placement", ["anywhere", "sites"])
def test_a_restored_model_moves_nothing(placement):
    rng = np.random.default_rng(0)
    sites = rng.normal(size=(80, 2)) if placement == "sites" else None
    model, restored = PartitionedKCenter(6), PartitionedKCenter(6)
    for each in (model, restored):
        each.place(placement, sites=sites, fixed=[[0, 0]])
    for now in range(20):
        model.insert(rng.normal(size=(50, 2)), now + 5)
        model.advance(now)
        before = model.solution()
    restored.restore(model.freeze()())
    restored.advance(model.now)
    restored.restore_centers(model.center_ids())
    restored.restore_positions(model.positions())
    after = restored.solution()
    assert after.centers.tolist() == before.centers.tolist()
    assert (after.ids.tolist(), after.radius) == (before.ids.tolist(), before.radius)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"placement": "roads"}, "placement must be one of points, anywhere, sites"),
        ({"placement": "anywhere", "metric": "cosine"}, "needs one of the metrics"),
        ({"placement": "sites"}, "at least one site"),
        ({"sites": []}, "at least one site"),
        ({"placement": "anywhere", "sites": [[0, 0]]}, 'sites need placement="sites"'),
        ({"slack": 0.1}, "slack needs"),
        ({"placement": "anywhere", "slack": math.nan}, "slack must be from 0"),
        ({"sites": [[0, 0]], "fixed": [[0, 0, 0]]}, "fixed: points have 3 coordinates"),
        ({"sites": [[0, 91]], "metric": "haversine"}, "sites: .* latitude"),
        ({"fixed": Places([[0, 0], [1, 1]], [7, "7"])}, "fixed: the id '7' comes twice"),
        ({"fixed": [[0, 0]], "refine": False}, "refine=False"),
    ],
)
def test_a_bad_placement_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        DynamicKCenter(2, **arguments)


@pytest.mark.parametrize("fixed_count", [0, 1])
@pytest.mark.parametrize(("placement", "area"), CASES)
def test_a_kept_proof_stays_true_as_points_come_and_go(placement, area, fixed_count):
    metric, draw = AREAS[area]
    proved = 0
    for seed in range(3):
        rng = np.random.default_rng(seed)
        k, outliers = int(rng.integers(1, 3)), int(seed == 2)
        sites = draw(rng, 6) if placement == "sites" else None
        problem = {"placement": placement, "sites": sites, "fixed": draw(rng, fixed_count)}
        model = DynamicKCenter(k, 0.1, metric, outliers=outliers, **problem)
        live, expiries, snapshot = {}, {}, None
        for now in range(45):
            for id in map("p{}".format, rng.integers(0, 7, 6 if now == 0 else rng.integers(0, 2))):
                live[id], expiries[id] = draw(rng, 1)[0], now + int(rng.integers(5, 40))
                model.insert([live[id]], expiries[id], [id])
            if rng.random() < 0.1:
                model.remove([gone := f"p{rng.integers(0, 7)}"])
                live.pop(gone, None)
            model.renew([id := f"p{rng.integers(0, 7)}"], expiries.get(id, 0))
            model.advance(now)
            live = {id: point for id, point in live.items() if expiries[id] > now}
            if now % 5 == 0:
                snapshot = model.snapshot()
            elif now % 5 == 2 and snapshot is not None:  # the stream has gone on meanwhile
                model.keep_proof(
                    snapshot, snapshot.prove(1, now + seed, spare_weight=0.5 * (seed == 1))
                )
            answer = model.solution(effort=0.003 * (now % 15 == 14))
            if answer.certificate is None:
                continue
            points = np.array(list(live.values()))
            places = {"points": points, "sites": sites}.get(placement)
            best = oracle.placed_optimum(metric, points, k, places, problem["fixed"], outliers)
            radius = verify(
                answer.certificate,
                points,
                k,
                metric=metric,
                outliers=outliers,
                ids=list(live),
                **problem,
            )
            assert radius <= answer.lower_bound * (1 + 1e-9)
            assert answer.lower_bound <= best * (1 + 1e-7) + oracle.tolerance(metric)
            proved += radius > 0
    assert proved > 10


def test_a_proof_is_not_kept_across_a_change_of_settings():
    model = DynamicKCenter(1)
    model.insert([[0], [1], [10], [11]], math.inf)
    snapshot = model.snapshot()
    model.reconfigure(2, 0.1)
    model.keep_proof(snapshot, snapshot.prove(1))
    assert model.solution().lower_bound <= 1
    snapshot = model.snapshot()
    model.keep_proof(snapshot, snapshot.prove(1))
    assert model.solution().lower_bound == pytest.approx(1)
    model.place("anywhere")
    assert model.solution().lower_bound <= 0.5


def test_centres_that_stay_are_matched_to_themselves_however_many():
    new = np.random.default_rng(0).random((600, 2))
    rows, partners = matching.match(Metric("euclidean"), new[100:], new)
    assert sorted(partners) == list(range(100, 600))
    assert (partners == rows + 100).all()


def test_an_arrival_ends_a_bound_that_held_only_for_the_earlier_points(monkeypatch):
    model = DynamicKCenter(1, outliers=4)
    model.insert([[0]] * 3 + [[2]] * 3 + [[100]] * 4, math.inf)
    monkeypatch.setattr(certified.StandIns, "refute_or_cover", lambda *_: 1.6)  # true on these
    assert model.solution().lower_bound == 1.6
    monkeypatch.undo()
    model.insert([[1]], math.inf)
    assert model.solution().lower_bound <= 1


def test_a_later_snapshot_does_not_void_a_proof_under_way():
    model = DynamicKCenter(2)
    model.insert([[0], [1], [10], [11]], math.inf)
    snapshot = model.snapshot()
    model.solution(effort=0.01)
    assert len(pickle.loads(pickle.dumps(model))) == 4
    model.keep_proof(snapshot, snapshot.prove(1))
    assert model.solution().lower_bound == pytest.approx(1)


@pytest.mark.parametrize("placement", ["points", "anywhere"])
def test_a_stray_keeps_no_centre_on_a_quiet_night(placement):
    model = DynamicKCenter(3, metric="haversine", outliers=1, placement=placement)
    model.insert([[-74, 40.7], [-73.9, 40.7], [-73.8, 40.7]], math.inf, ["a", "b", "c"])
    model.solution()
    model.insert([[0, 0]], math.inf, ["stray"])
    assert model.solution().outlier_ids.tolist() == ["stray"]
    model.remove(["c"])
    assert placement == "points" or not model.solution().moved.any()
    model.solution()
    model.insert([[-73.8, 40.7]], math.inf, ["d"])
    assert model.solution().outlier_ids.tolist() == ["stray"]
