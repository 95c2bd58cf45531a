"""The sample of live points, in the library and over HTTP."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from kcenter import DynamicKCenter
from tests.web.tab import events


@pytest.mark.parametrize("name", [int, "point-{}".format])
def test_a_sample_is_even_and_changes_only_as_the_points_do(name):
    model, numbers = DynamicKCenter(k=3), np.arange(20_000)
    assert model.sample(5) is None
    model.insert(numbers[:, None], np.where(numbers % 5, 10, 99), list(map(name, range(20_000))))
    before = model.sample(1000)
    assert np.histogram(before.coords, 4, (0, 20_000))[0].min() > 170
    model.advance(10)
    after = model.sample(1000)
    survivors = before.ids[before.coords[:, 0] % 5 == 0]
    assert len(set(after.ids)) == 1000
    assert not (after.coords % 5).any()
    assert set(survivors) <= set(after.ids)


def test_a_sample_is_full_even_if_no_id_has_a_small_hash():
    model = DynamicKCenter(k=1)
    model.insert(np.arange(1000)[:, None], 10)
    by_hash = model.sample(1000).ids
    model.remove(by_hash[:900])
    assert model.sample(3).ids.tolist() == by_hash[900:903].tolist()
    with pytest.raises(ValueError, match="limit"):
        model.sample(0)


def test_the_route_gives_points_with_their_nearest_centres_and_the_memory(service):
    points = np.random.default_rng(0).normal(size=(300, 3))
    service.publish("plain", *events(points))
    body = service.ok("GET", "plain/sample?limit=50")
    ids, centers = [point["id"] for point in body["points"]], body["answer"]["centers"]
    nearest = cdist(points[ids], [center["coords"] for center in centers]).argmin(axis=1)
    assert (len(ids), body["folded"]) == (50, False)
    assert [point["coords"] for point in body["points"]] == points[ids].tolist()
    assert [point["slot"] for point in body["points"]] == [centers[i]["slot"] for i in nearest]
    for name, value in body["memory"].items():
        assert value == service.metric(f"kcenter_{name}", stream="plain")


def test_many_dimensions_are_folded_alike_and_the_body_stays_small(service):
    points = np.random.default_rng(0).integers(9, size=(800, 200)).astype(float)
    service.publish("wide", *events(points))
    body = service.ok("GET", "wide/sample?limit=10000")
    folded = {point["id"]: point["coords"] for point in body["points"]}
    assert (body["folded"], np.shape(list(folded.values()))) == (True, (750, 32))
    stretch = pdist(list(folded.values())) / pdist(points[list(folded)])
    assert np.quantile(stretch, [0.01, 0.99]) == pytest.approx([1, 1], abs=0.4)
    places = [*body["answer"]["centers"], body["answer"]["worst_served"]]
    assert {
        place["coords"] == folded[place["id"]] for place in places if place["id"] in folded
    } == {True}


def test_streams_without_points_to_give(service):
    service.ok("PUT", "new", {"dimension": 100})
    service.ok("PUT", "sketch", {"mode": "compact"})
    service.publish("sketch", *events([[0, 0], [1, 1]]))
    new, sketch = service.ok("GET", "new/sample"), service.ok("GET", "sketch/sample")
    assert (new["points"], new["memory"]) == ([], None)
    assert (sketch["points"], len(sketch["answer"]["centers"])) == (None, 2)
    assert service.get("absent/sample").status_code == 404
    assert service.get("new/sample?limit=0").status_code == 422


def test_points_in_the_window_come_first(service):
    points = np.random.default_rng(0).uniform(0, 10, (500, 2))
    service.publish("window", *events(points))
    inside = np.flatnonzero((points[:, 0] <= 3) & (points.sum(axis=1) >= 9))
    body = service.ok("GET", "window/sample?limit=100&window=0,3,1,0;9,99,1,1")
    ids = [point["id"] for point in body["points"]]
    assert (len(set(ids)), sorted(ids[: len(inside)])) == (100, inside.tolist())
    for bad in ("1,2", "a,b,c,d", "0,nan,1,0", "0,1,1", "0,1,1,0;", ";".join(["0,1,1,0"] * 5)):
        response = service.get("window/sample", params={"window": bad})
        assert (response.status_code, response.json()["detail"][:7]) == (422, "window:")
