"""Many models in one process: resting, counting and asking for memory, and being interrupted."""

import gc
import itertools
import math
import pickle
import threading
import tracemalloc

import numpy as np
import pytest

from kcenter._compact import sketch
from kcenter.partitioned import (
    Interrupted,
    NoRoom,
    PartitionedCompactKCenter,
    PartitionedKCenter,
)
from tests import oracle
from tests.library.test_partitioned import (
    INSERT,
    KINDS,
    Change,
    apply,
    contents,
    feed,
    live,
    reloaded,
)


def points(count, dimension=2, seed=0):
    return np.random.default_rng(seed).random((count, dimension))


def filled(model, count, dimension=2, expires_at=100):
    model.insert(points(count, dimension), expires_at)
    model.solution()
    return model


def described(answer):
    centers = answer.slots.tolist(), answer.ids.tolist(), answer.reasons, answer.payloads
    return centers, answer.radius, answer.lower_bound


def state_bytes(model):
    return model.stats().state_bytes


def allocated_by(make):
    """What `make` returns, and the bytes that it holds."""
    make()  # loads the kernels
    tracemalloc.start()
    try:
        made = make()
        gc.collect()  # also empties the interpreter's free lists
        return made, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def is_packed(model):
    return model._store is None


@pytest.mark.parametrize("count", [5, 100, 3000])
@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
@pytest.mark.parametrize("kind", KINDS)
def test_resting_changes_neither_the_answer_nor_what_is_frozen(kind, metric, count):
    model = kind(k=4, metric=metric)
    for step in range(5):
        feed(model, step, count)
        before = described(model.solution()), contents(model), model.disorder
        awake_bytes = state_bytes(model)
        model.rest()
        model = pickle.loads(pickle.dumps(model))
        assert state_bytes(model) <= awake_bytes
        assert contents(model) == before[1]
        assert (described(model.solution()), contents(model), model.disorder) == before


@pytest.mark.parametrize("outliers", [0, 2])
@pytest.mark.parametrize("k", [3, 40])
def test_a_model_that_rests_at_any_moment_keeps_its_points_and_its_guarantee(k, outliers):
    rng = np.random.default_rng(k)
    steady = PartitionedKCenter(k, outliers=outliers)
    resting = PartitionedKCenter(k, outliers=outliers)
    for step in range(150):
        count = int(rng.choice([1, 4, 12, 90], p=[0.5, 0.3, 0.17, 0.03]))
        feed(steady, step, count)
        feed(resting, step, count)
        if rng.random() < 0.5:
            resting.rest()
        if rng.random() < 0.5 and len(steady):
            answer = resting.solution()
            assert live(resting) == live(steady)
            assert len(set(answer.ids)) == min(k, len(steady))
            assert answer.sizes.sum() == len(steady)
            coords = steady.freeze_live()().coords
            gaps = np.sort(oracle.distances("euclidean", coords, answer.centers).min(axis=1))
            assert answer.radius == pytest.approx(gaps[max(0, len(gaps) - 1 - outliers)])
            factor = 13.6 if outliers else 2.1
            assert answer.lower_bound <= answer.radius <= factor * answer.lower_bound


def test_a_centre_that_expires_at_rest_is_replaced_from_its_own_cluster():
    model = PartitionedKCenter(k=2)
    model.insert([[0], [1], [2], [50], [51], [52]], [9, 5, 9, 9, 9, 9], ids=list("abcdef"))
    model.restore_centers({0: "e", 1: "b"})
    assert model.solution().ids.tolist() == ["e", "b"]
    model.forget(math.inf, math.inf)
    model.rest()
    model.advance(5)
    model.rest()
    answer = model.solution()
    assert (answer.ids[0], answer.reasons[1], answer.radius) == ("e", "expired", pytest.approx(2))


def test_upkeep_wakes_a_resting_model_only_when_a_point_expires():
    model = PartitionedKCenter(k=2)
    apply(model, Change(INSERT, "a", 0, expires_at=5), Change(INSERT, "b", 1, expires_at=20))
    model.advance(6)
    model.rest()
    model.advance(7)
    model.shrink()
    assert (len(model), model.next_expiry, model.stats().stored_points) == (1, 20, 2)
    model.forget(7, 7)
    model.advance(8)
    assert (model.stats().stored_points, contents(model)["expires_at"]) == (1, [20])
    assert model.get("b").payload == "at 1"
    assert is_packed(model)
    model.advance(20)
    assert len(model) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_an_idle_model_holds_little_more_than_its_points(kind):
    model = filled(kind(k=10), 10, dimension=1536)
    model.rest()
    assert state_bytes(model) < 1.1 * 10 * 1536 * 8
    model.forget(100, 100)
    model.advance(100)
    assert state_bytes(model) < 25_000
    model.rest()
    assert state_bytes(model) < 5_000


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_k_costs_nothing_until_there_are_points_for_it(kind):
    model = filled(kind(k=10_000), 5)
    assert state_bytes(model) < 50_000
    assert len(filled(model, 300, expires_at=200).solution().ids) == 300


@pytest.mark.parametrize("rests", [False, True])
@pytest.mark.parametrize(
    ("k", "count", "dimension", "copies"),
    [(3, 5, 2, 100), (10, 20_000, 2, 20), (10, 300, 1536, 1), (500, 1500, 8, 1)],
)
@pytest.mark.parametrize("kind", KINDS)
def test_state_bytes_is_what_is_allocated(kind, k, count, dimension, copies, rests):
    def make():
        models = [filled(kind(k), count, dimension) for _ in range(copies)]
        for model in models if rests else ():
            model.rest()
        return models

    models, allocated = allocated_by(make)
    assert 0.85 < sum(map(state_bytes, models)) / allocated < 1.4


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("k", "dimension"), [(5, 2), (200, 64)])
def test_bytes_needed_foresees_the_growth(k, dimension, metric):
    model = PartitionedKCenter(k, metric=metric)
    foreseen = []
    for seed in range(20):
        if seed == 15:
            model.rest()
        before = state_bytes(model)
        foreseen.append(model.bytes_needed(500, dimension))
        model.insert(points(500, dimension, seed), 100)
        model.solution()
        # It may be too high, because the ladder drops levels that it has not used lately.
        error = (before + foreseen[-1]) / state_bytes(model) - 1
        assert -0.05 < error < 0.4
    assert 5 < foreseen.count(0) < 18


def test_bytes_needed_foresees_a_sketchs_rows():
    model = PartitionedCompactKCenter(k=5)
    for seed in range(10):
        expected = state_bytes(model) + model.bytes_needed(100, 64)
        model.insert(points(100, 64, seed), 100)
        assert state_bytes(model) == pytest.approx(expected, abs=1000)


@pytest.mark.parametrize(("k", "most_bytes"), [(10, 300_000), (10_000, 8_000_000)])
def test_far_apart_scales_need_no_levels_between_them(k, most_bytes):
    data = points(1024, 1)
    data[:3, 0] = 0, 1e-300, 1e150
    model = PartitionedCompactKCenter(k, epsilon=0.1, metric="manhattan")
    model.insert(data, 100)
    answer = model.solution()
    assert model.stats().levels < 600
    assert state_bytes(model) < most_bytes
    assert np.abs(data - answer.centers.T).min(axis=1).max() <= answer.radius
    assert answer.radius <= 6.1 * answer.lower_bound


def test_a_batch_that_is_refused_room_changes_nothing():
    def changes(start, stop):
        return [Change(INSERT, f"p{t}", t * 1.37, 1 + t // 50 % 2) for t in range(start, stop)]

    refused, unlimited = (PartitionedCompactKCenter(k=2000, epsilon=0.1) for _ in range(2))
    for model in (refused, unlimited):
        apply(model, *changes(0, 130))
    before = contents(refused)
    refused.may_allocate = lambda needed: needed < 1_500_000
    with pytest.raises(NoRoom, match="no room for") as refusal:
        apply(refused, *changes(130, 4200))
    assert refusal.value.needed_bytes >= 1_500_000
    assert contents(refused) == before

    asked = []
    refused.may_allocate = lambda needed: asked.append(needed) is None
    for model in (refused, unlimited):
        apply(model, *changes(130, 4200))
    assert contents(refused) == contents(unlimited)
    assert state_bytes(refused) < max(asked) + 2**20


class Interrupter:
    """A metric that interrupts its model at a chosen call."""

    def __init__(self):
        self.calls_left = math.inf
        self.interrupt = None

    def __call__(self, a, b):
        self.calls_left -= 1
        if self.calls_left == 0:
            self.interrupt()
        return float(np.abs(a - b).max())


@pytest.mark.parametrize("outliers", [0, 3])
def test_an_answer_may_be_interrupted_at_any_step(outliers):
    metric = Interrupter()
    model = PartitionedKCenter(k=6, metric=metric, outliers=outliers)
    metric.interrupt = model.interrupt
    model.forget(math.inf, math.inf)
    interruptions = 0
    for now, calls in enumerate(np.geomspace(1, 3000, 40).astype(int).tolist()):
        model.insert(points(15, seed=now), now + 4)
        model.advance(now)
        model.shrink()
        metric.calls_left = calls
        try:
            model.solution()
        except Interrupted:
            interruptions += 1
            assert metric.calls_left > -200
        metric.calls_left = math.inf
        answer = model.solution()
        gaps = oracle.distances(oracle.chebyshev, model.freeze_live()().coords, answer.centers)
        assert answer.radius == pytest.approx(np.sort(gaps.min(axis=1))[-1 - outliers])
        assert 0 < answer.lower_bound <= answer.radius
    assert interruptions > 20


@pytest.mark.parametrize("kind", KINDS)
def test_an_interruption_touches_neither_the_centres_nor_apply_nor_a_later_call(kind):
    metric = Interrupter()
    model = filled(kind(k=3, metric=metric), 40)
    metric.interrupt = model.interrupt
    before = model.solution().ids.tolist()
    model.interrupt()
    model.rest()
    metric.calls_left = 5
    with pytest.raises(Interrupted):
        model.solution()
    assert model.solution().ids.tolist() == before
    metric.calls_left = 5
    model.insert(points(1000), 100)
    metric.calls_left = math.inf
    assert model.solution().radius > 0


def test_another_thread_can_stop_a_long_answer():
    model = PartitionedKCenter(k=5000, epsilon=0.001, outliers=500)
    model.insert(points(20_000, 128), 100)
    done = threading.Event()

    def keep_interrupting():
        while not done.wait(0.05):
            model.interrupt()

    thread = threading.Thread(target=keep_interrupting)
    thread.start()
    try:
        with pytest.raises(Interrupted):
            model.solution()
    finally:
        done.set()
        thread.join()
    assert len(model) == 20_000


def test_reconfiguring_measures_nothing_and_keeps_the_first_slots():
    metric = Interrupter()
    model = PartitionedKCenter(k=3, metric=metric)
    model.insert([[0], [10], [20]], 100)
    before = model.solution().ids.tolist()
    model.insert([[30]], 100)
    metric.calls_left = 1000
    model.reconfigure(4, 0.5)
    assert metric.calls_left == 1000
    assert model.solution().ids.tolist() == [*before, 3]


@pytest.mark.parametrize(
    ("kind", "metric", "rests"),
    list(itertools.product(KINDS, ["euclidean", oracle.chebyshev], [False, True])),
)
def test_a_dropped_model_leaves_nothing_for_the_garbage_collector(kind, metric, rests):
    def use():
        model = kind(k=2, metric=metric)
        feed(model, 0, count=1500 if metric == "euclidean" else 50)
        model.solution()
        if rests:
            model.rest()
        return reloaded(model).solution()

    use()
    gc.collect()
    gc.disable()
    try:
        use()
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("restores", [False, True])
def test_points_count_after_a_compact_models_clock_is_set_back(monkeypatch, restores):
    monkeypatch.setattr(sketch, "FLUSH_COUNT", 4)
    model = PartitionedCompactKCenter(k=2)
    known = dict(enumerate(points(8)))
    model.advance(3600)
    model.insert(list(known.values()), 3700)
    model.rewind(10)
    if restores:
        model = reloaded(model)
    oracle.assert_certificate(model.solution(), known, "euclidean", 2, 7)
    for id, point in enumerate(points(8, seed=1) * 100, 8):
        model.insert([point], 50, ids=[id])
        known[id] = point
        oracle.assert_certificate(model.solution(), known, "euclidean", 2, 7)


def as_in_release_0_2(saved, k):
    """A level for every guess, each with k+1 slots."""
    saved = dict(saved)
    first_guesses = saved.pop("0/first_guesses")
    del saved["0/k"]
    rows = (
        first_guesses.searchsorted(np.arange(first_guesses[1] - 1, first_guesses[-1] + 1), "right")
        - 1
    )
    for name in ("horizons", "attractor_counts", "orphan_counts"):
        saved[f"0/{name}"] = saved[f"0/{name}"][rows]
    for name in ("attractors", "representatives", "orphans"):
        array = saved[f"0/{name}"][rows]
        saved[f"0/{name}"] = np.pad(array, [(0, 0), (0, max(0, k + 1 - array.shape[1]))])
    return saved | {"0/finest": first_guesses[1:2]}


def test_a_sketch_of_release_0_2_is_restored():
    model = PartitionedCompactKCenter(k=4)
    model.insert(points(1500), np.arange(1500))
    restored = PartitionedCompactKCenter(k=4)
    restored.restore(as_in_release_0_2(model.freeze()(), k=4))
    for seed in range(3):
        assert described(restored.solution()) == described(model.solution())
        for each in (model, restored):
            each.insert(points(900, seed=seed), 2000 + seed, ids=np.arange(900))
    with pytest.raises(ValueError, match="not for k=5"):
        PartitionedCompactKCenter(k=5).restore(model.freeze()())
