"""Compact mode: the invariants of each level, its memory, and that batches do not matter."""

import numpy as np
import pytest

from kcenter import CompactKCenter
from kcenter._compact import sketch as sketch_module
from kcenter.partitioned import Changes, PartitionedCompactKCenter
from tests import oracle
from tests.library.streams import SHAPES, batches, draw


def level_rows(levels, level):
    """Attractors, representatives and orphans."""
    count = levels.attractor_counts[level]
    orphans = levels.orphans[level, : levels.orphan_counts[level]]
    return levels.attractors[level, :count], levels.representatives[level, :count], orphans


def check_invariants(model, metric, points, expires_at):
    """Just after a flush, against every point that has arrived."""
    sketch, slack = model._sketches[0], oracle.tolerance(metric)
    ladder, levels, expiries = sketch.ladder, sketch.ladder.levels, sketch.columns["expires_at"]
    assert levels.attractor_counts[-1] <= 1
    assert levels.horizons[-1] <= model.now
    assert (levels.horizons[:-1] >= levels.horizons[1:]).all()
    latest = {}
    for point, expiry in zip(map(tuple, model._metric.vectors(points)), expires_at, strict=True):
        latest[point] = max(expiry, latest.get(point, expiry))
    longest_lived = [e for e in sorted(latest.values())[-model.k - 1 :] if e > model.now]
    assert sorted(expiries[level_rows(levels, 0)[0]]) == longest_lived
    for level, horizon in enumerate(levels.horizons):
        # A level must be right for the finest and for the coarsest guess that it stands for.
        gamma = ladder.guesses.gamma(levels.first_guesses[level]) if level else 0
        is_top = level == len(levels.horizons) - 1
        coarsest = gamma if is_top else ladder.guesses.gamma(levels.first_guesses[level + 1] - 1)
        attractors, representatives, orphans = level_rows(levels, level)
        places = sketch.columns.coords(attractors)
        between = oracle.distances(metric, places, places)[np.triu_indices(len(places), 1)]
        assert (between >= 2 * coarsest - slack).all()
        attracted = oracle.distances(metric, places, sketch.columns.coords(representatives))
        assert (attracted.diagonal() <= 2 * gamma + slack).all()
        assert (expiries[representatives] >= expiries[attractors]).all()
        assert (expiries[orphans] > horizon).all()
        if len(attractors) > model.k:
            assert horizon >= expiries[attractors].min()
        needed, stored = expires_at > horizon, np.concatenate((representatives, orphans))
        near = oracle.distances(metric, points[needed], sketch.columns.coords(stored))
        outlasts = expires_at[needed, None] <= expiries[stored]
        assert ((near <= 4 * gamma + slack) & outlasts).any(axis=1).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("size", [1, 12, 600])
def test_every_flush_keeps_every_invariant(monkeypatch, metric, shape, size):
    monkeypatch.setattr(sketch_module, "FLUSH_COUNT", size)
    rng, count = np.random.default_rng(size), {1: 60, 12: 300, 600: 1200}[size]
    points = draw(rng, metric, shape, count)
    expires_at = (np.arange(count) + rng.integers(9, count // 3, count)) // 9 * 9
    model = CompactKCenter(k=int(rng.integers(1, 5)), epsilon=4, metric=metric)
    for batch in batches(count, size):
        model.advance(batch.start)
        model.insert(points[batch], expires_at[batch])
        check_invariants(model, metric, points[: batch.stop], expires_at[: batch.stop])


def state_of(model):
    sketch = model._sketches[0]
    levels = sketch.ladder.levels
    held = [[*map(sketch.ids, level_rows(levels, level))] for level in range(len(levels.horizons))]
    answer = model.solution()
    return held, levels.horizons.tolist(), model.stats(), answer.ids.tolist(), answer.radius


@pytest.mark.parametrize("metric", oracle.METRICS[:4])
def test_the_state_is_the_same_however_the_input_is_cut(metric):
    rng, states = np.random.default_rng(0), []
    points, expires_at = (
        draw(rng, metric, "plain", 9000),
        np.arange(9000) + rng.integers(1, 50, 9000) * 90,
    )
    for size in (3000, 1024, 999, 7):
        model = CompactKCenter(k=4, metric=metric)
        for start in (0, 3000, 6000):
            model.advance(start)
            for batch in batches(3000, size):
                model.insert(points[start:][batch], expires_at[start:][batch])
                if size == 999:
                    model.solution()
        states.append(state_of(model))
    assert states[1:] == states[:-1]


@pytest.mark.parametrize("size", [1, 50, 1024])
@pytest.mark.parametrize("k", [1, 5, 40])
def test_a_sliding_window_stores_at_most_4_k_plus_4_points_per_level(monkeypatch, k, size):
    monkeypatch.setattr(sketch_module, "FLUSH_COUNT", size)
    rng, count = np.random.default_rng(k), 600 * min(size, 200)
    points = rng.normal(size=(count, 2)) * 30 ** np.sin(np.arange(count) / count * 40)[:, None]
    model = CompactKCenter(k=k)
    for batch in batches(count, size):
        model.advance(batch.start)
        model.insert(points[batch], np.arange(batch.start, batch.stop) + count // 5)
        levels = model._sketches[0].ladder.levels
        assert (2 * levels.attractor_counts + levels.orphan_counts).max() <= 4 * (k + 1)
    assert model.disorder == 0


def test_the_ladder_shrinks_when_a_far_point_expires():
    points, model = np.random.default_rng(0).random((2048, 2)), CompactKCenter(k=3)
    model.insert([[1e30, 0]], 1)
    sizes = []
    for now in range(3):
        model.advance(now)
        model.insert(points, now + 1)
        guesses = model._sketches[0].ladder.levels.first_guesses
        sizes.append(guesses[-1] - guesses[1])
        assert model.stats().levels < 50
    assert sizes[0] > 300 > 50 > sizes[-1]


@pytest.mark.timeout(120, method="thread")
def test_distances_that_underflow_still_give_live_centres(monkeypatch):
    monkeypatch.setattr(sketch_module, "FLUSH_COUNT", 1)
    rng, model = np.random.default_rng(0), CompactKCenter(k=3)
    for now in range(300):
        model.advance(now)
        model.insert(rng.normal(size=(1, 1)) * 3e-162, now + rng.integers(1, 30))
        assert (model.solution().expires_at > now).all()


def test_several_logs_give_one_answer_with_the_same_guarantee(monkeypatch):
    monkeypatch.setattr(sketch_module, "FLUSH_COUNT", 2)
    rng, model, live = np.random.default_rng(0), PartitionedCompactKCenter(k=2, epsilon=0.5), {}
    for now in range(300):
        point, expiry, at = (
            rng.normal(size=(1, 2)) + 5 * (now % 4),
            now + rng.integers(1, 30),
            np.full(1, now, float),
        )
        ops, id = np.zeros(1, np.uint8), f"p{now}" if now % 4 else now
        times = np.full(1, expiry, float), at, at, at
        sources = np.full(1, now % 4, np.int32)
        model.apply(Changes(ops, [id], point, *times, sources, np.ones(1, bool), None, [-now]))
        model.advance(now)
        live = {
            id: entry for id, entry in (live | {id: (point[0], expiry)}).items() if entry[1] > now
        }
        answer = model.solution()
        oracle.assert_certificate(
            answer, {id: p for id, (p, _) in live.items()}, "euclidean", 2, 6.5
        )
        assert answer.payloads == [-int(str(id).lstrip("p")) for id in answer.ids]


def test_removal_and_renewal_are_refused_and_a_repeated_id_is_another_point():
    model = CompactKCenter(k=2)
    model.insert([[0], [5]], 9, ids=["a", "a"])
    for call in (lambda: model.remove(["a"]), lambda: model.renew(["a"], 20)):
        with pytest.raises(ValueError, match="use full mode"):
            call()
    assert (model.solution().ids.tolist(), model.solution().sizes) == (["a", "a"], None)
