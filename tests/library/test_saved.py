"""A model that is frozen and restored goes on as if nothing had happened."""

import numpy as np
import pytest

from kcenter import CompactKCenter, DynamicKCenter


def feed(model, step, count=700):
    random = np.random.default_rng(step)
    numbers = random.integers(0, 3000, count).tolist()
    ids = [(n, str(n), f"é{n}", n + 10**30)[n % 4] for n in numbers]
    payloads = [b"x" * (n % 3) or None for n in numbers]
    points, expiries = random.random((count, 2)) * 80 + 1, step + random.random(count) * 9
    model.insert(points, expiries, ids, payloads=payloads)
    model.advance(step)


def contents(model):
    saved = model.freeze(0)()
    return {name: array.tolist() for name, array in saved.items()}


@pytest.mark.parametrize("metric", ["euclidean", "haversine", "cosine"])
@pytest.mark.parametrize("kind", [DynamicKCenter, CompactKCenter])
def test_a_restored_model_ends_as_an_uninterrupted_one(kind, metric):
    steady, resumed = kind(k=4, metric=metric), kind(k=4, metric=metric)
    for step in range(12):
        feed(steady, step)
        feed(resumed, step)
        if step % 3 == 0:
            saved, resumed = resumed.freeze(0)(), kind(k=4, metric=metric)
            resumed.restore(0, saved)
            resumed.advance(step)
    assert contents(resumed) == contents(steady)
    assert resumed.disorder == steady.disorder
    if kind is CompactKCenter:
        assert resumed.solution().ids.tolist() == steady.solution().ids.tolist()


@pytest.mark.parametrize("kind", [DynamicKCenter, CompactKCenter])
def test_what_is_frozen_is_not_touched_by_later_changes(kind):
    model = kind(k=4)
    for step in range(40):
        feed(model, step)
        if step == 20:
            expected, gather = contents(model), model.freeze(0)
    assert {name: array.tolist() for name, array in gather().items()} == expected


def test_seated_centres_keep_their_slots():
    model, restored = DynamicKCenter(k=6), DynamicKCenter(k=6)
    feed(model, 0)
    before = model.solution()
    restored.restore(0, model.freeze(0)())
    restored.advance(0)
    restored.seat(dict(zip(before.slots.tolist(), before.ids.tolist(), strict=True)), [0])
    after = restored.solution()
    assert (after.ids.tolist(), after.radius) == (before.ids.tolist(), before.radius)


def test_seats_that_are_gone_or_in_one_place_are_filled():
    model = DynamicKCenter(k=3)
    model.insert([[0], [0], [5], [9]], 10, ids=["a", "b", "c", "d"])
    model.seat({0: "gone", 1: "a", 2: "b", 7: "c"}, [0])
    answer = model.solution()
    assert (answer.ids[1], sorted(answer.ids), answer.radius) == ("a", ["a", "c", "d"], 0)


def test_payloads_count_towards_memory_until_they_are_cleared_away():
    model = DynamicKCenter(k=1)
    model.insert(np.ones((1000, 1)), 5, payloads=[bytes(10_000)] * 1000)
    assert model.stats().state_bytes > 10_000_000
    model.advance(5)
    assert model.stats().state_bytes < 100_000
