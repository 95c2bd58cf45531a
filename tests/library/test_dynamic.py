"""Full mode: ids, the invariants of each level, and how work and memory grow."""

import math

import numpy as np
import pytest

from kcenter import DynamicKCenter
from kcenter._ladder import level as steps
from kcenter._store.ids import pack, same_id
from tests import oracle
from tests.library.streams import SHAPES, batches, draw


def check_invariants(model, metric):
    """Of every level that is up to date."""
    store, ladder, k = model._store, model._ladder, model.k
    live, slack = store.live_rows(), oracle.tolerance(metric)
    for index, level in ladder.levels.items():
        seen = level.tally[[steps.ROWS_SEEN, steps.DEPARTURES_SEEN]]
        count = level.tally[steps.CLUSTER_COUNT]
        centers = level.center_rows[:count]
        if seen.tolist() != store.rows.tally[[0, 2]].tolist() or not np.isin(centers, live).all():
            continue
        reach, numbers = 2 * ladder.guesses.gamma(index), [*level.numbers[:count], k]
        between = oracle.distances(
            metric, store.columns.coords(centers), store.columns.coords(centers)
        )
        assert (between[np.triu_indices(count, 1)] >= reach - slack).all()
        table = oracle.distances(metric, store.columns.coords(live), store.columns.coords(centers))
        expiries = [*store.rows.expires_at[centers], math.inf]
        counters = np.zeros_like(level.counters)
        for row, gaps in zip(live, table, strict=True):
            position = numbers.index(level.homes[row] // 2)
            assert (gaps[:position] >= reach - slack).all()
            assert count == k if position == count else gaps[position] <= reach + slack
            counters[2 * numbers[position] + (store.rows.expires_at[row] > expiries[position])] += 1
        assert counters.tolist() == level.counters.tolist()
        vanishing, persistent = counters.reshape(-1, 2)[numbers[::-1]].T
        assert (persistent.cumsum() <= vanishing.cumsum()).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_moves_removals_and_renewals_keep_every_invariant(metric, shape):
    rng = np.random.default_rng(SHAPES.index(shape))
    model, live, now = DynamicKCenter(k=3, epsilon=0.3, metric=metric, refine=False), {}, 0
    for _ in range(400):
        ids = [id if id % 3 else f"p{id}" for id in rng.integers(0, 16, rng.integers(6)).tolist()]
        expiries = now + rng.integers(0, 25, size=len(ids))
        action = rng.choice(["insert", "insert", "remove", "renew", "advance"])
        if action == "insert":
            points = draw(rng, metric, shape, len(ids))
            model.insert(points, expiries, ids)
            live.update(zip(ids, zip(points, expiries, strict=True), strict=True))
        elif action == "remove":
            assert model.remove(ids) == sum(live.pop(id, None) is not None for id in ids)
        elif action == "renew":
            model.renew(ids, expiries)
            for id, expiry in zip(ids, expiries, strict=True):
                if id in live and live[id][1] > now:
                    live[id] = live[id][0], expiry
        else:
            now += len(ids)
        model.advance(now)
        live = {id: entry for id, entry in live.items() if entry[1] > now}
        assert len(model) == len(live)
        answer = model.solution()
        oracle.assert_certificate(answer, {id: p for id, (p, _) in live.items()}, metric, 3, 2.3)
        assert answer.sizes.sum() == len(live)
        if live:
            check_invariants(model, metric)


def test_invariants_survive_growth_and_shrinkage():
    rng = np.random.default_rng(0)
    model = DynamicKCenter(k=8, refine=False)
    for now in range(150):
        count = int(1 + 150 * (1 + math.sin(now / 8)))
        model.insert(rng.normal(size=(count, 2)), now + rng.integers(1, 12, size=count))
        model.advance(now)
        model.solution()
        check_invariants(model, "euclidean")
    assert model.stats().reclusterings > 0


def test_a_number_and_its_text_are_one_id_that_comes_back_as_sent():
    model = DynamicKCenter(k=9)
    model.insert([[0], [1], [2], [3], [4]], 9, [7, "007", 10**30, "a\n8", -3])
    model.insert([[5], [6], [7]], 9, ["7", str(10**30), np.int64(8)])
    assert set(model.solution().ids) == {"7", "007", str(10**30), "a\n8", -3, 8}
    assert model.remove([7, 10**30, "-3", "unknown"]) == 3


def test_text_ids_survive_compactions():
    rng, model, live = np.random.default_rng(0), DynamicKCenter(k=500), {}
    names = [*(f"é{'x' * (n % 9)}{n}" for n in range(290)), "", "-", "-0", "0", "9" * 19, "1e3"]
    for step in range(60):
        ids = rng.choice(np.array(names, object), 100).tolist()
        model.insert(100 * step + np.arange(100)[:, None], math.inf, ids)
        live.update(zip(ids, range(100 * step, 100 * step + 100), strict=True))
        assert model.remove(gone := ids[::5]) == len({live.pop(id) for id in set(gone)})
        answer = model.solution()
        assert dict(zip(answer.ids, answer.centers[:, 0], strict=True)) == live


def test_ids_with_equal_hashes_stay_apart():
    a, b = pack(["left", "lift"], seed=1), pack(["left", "lefty"], seed=1)
    a.keys[:] = b.keys[:] = a.keys[0]
    assert [same_id(a, i, b, j) for i in (0, 1) for j in (0, 1)] == [True, False, False, False]


def test_an_arrival_number_never_replaces_a_named_point():
    model = DynamicKCenter(k=2)
    model.insert([[0]], 9, ids=[1])
    with pytest.raises(ValueError, match="arrival number 1 is a live point's id"):
        model.insert([[5]], 9)
    assert model.solution().centers.tolist() == [[0]]


def test_a_renewal_keeps_the_payload():
    model = DynamicKCenter(k=1)
    model.insert([[1, 2]], 5, ["a"], payloads=[{"driver": "x"}])
    model.renew(["a", "a"], [7, 9])
    model.advance(8)
    answer = model.solution()
    assert (answer.payloads, answer.expires_at.tolist()) == ([{"driver": "x"}], [9])


def test_k_can_change_in_place():
    model = DynamicKCenter(k=1)
    model.insert([[0], [10], [20]], math.inf)
    assert model.solution().radius >= 10
    model.reconfigure(k=3, epsilon=0.5)
    assert model.solution().radius == 0


def test_payloads_count_towards_memory_until_they_are_cleared_away():
    model = DynamicKCenter(k=1)
    model.insert(np.ones((1000, 1)), 5, payloads=[bytes(10_000)] * 1000)
    assert model.stats().state_bytes > 10_000_000
    model.advance(5)
    assert model.stats().state_bytes < 100_000


def distances_per_point(live, k):
    rng, count = np.random.default_rng(0), 6 * live
    points, lifetimes = rng.random((count, 2)), rng.integers(1, 2 * live, count)
    model = DynamicKCenter(k=k, refine=False)
    for batch in batches(count, 100):
        model.insert(points[batch], batch.start + lifetimes[batch])
        model.advance(batch.start)
        model.solution()
    return model.stats().distances / count


def test_distances_per_point_are_flat_in_n_and_at_most_linear_in_k():
    base = distances_per_point(live=2_000, k=8)
    assert distances_per_point(live=32_000, k=8) < 1.5 * base
    assert distances_per_point(live=2_000, k=64) < 1.5 * 8 * base


@pytest.mark.parametrize("refine", [False, True])
def test_memory_follows_the_live_set_up_and_down(refine):
    rng, model, sizes = np.random.default_rng(0), DynamicKCenter(k=5, refine=refine), []
    for now in range(300):
        ids = [f"{now}-{i}" for i in range(500)]
        model.insert(rng.random((500, 2)), now + 10, ids)
        model.advance(now)
        model.solution()
        # Levels are a cache of bounded size, which a refined model fills only now and then.
        assert model.stats().levels <= 6
        sizes.append(model.stats().state_bytes - refine * model._ladder.nbytes)
    assert max(sizes[150:]) < 1.25 * max(sizes[:30])
    model.advance(1000)
    assert model.stats().state_bytes < sizes[-1] / 10
