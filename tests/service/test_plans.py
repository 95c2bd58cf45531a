"""Plans, solve jobs and unknown query parameters, over HTTP."""

import itertools
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from kcenter_service.cli import main
from kcenter_service.jobs import plan as plans
from kcenter_service.jobs.solve import Solve
from tests import oracle
from tests.harness import running_service

RANDOM = np.random.default_rng(3)
POINTS = RANDOM.random((10, 2))
SITES = RANDOM.random((6, 2))
DEPOT = np.array([[0.9, 0.1]])
START = 1_700_000_000
TTLS = 100 * np.arange(1, 11)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(data_dir=tmp_path_factory.mktemp("data")) as service:
        for placement in "points", "anywhere", "sites":
            service.ok("PUT", placement, {"metric": "manhattan", "clock": "event", "outliers": 1})
            if placement == "sites":
                service.ok("PUT", "sites/sites", named("s", SITES))
            service.ok("PUT", placement, {"k": 2, "placement": placement})
            service.ok("PUT", f"{placement}/fixed", named("d", DEPOT))
            times = [{"timestamp": START, "ttl": ttl} for ttl in TTLS.tolist()]
            service.publish(placement, *map(dict.__or__, named("p", POINTS), times, strict=True))
        yield service


def named(prefix, coords):
    return [{"id": f"{prefix}{n}", "coords": each} for n, each in enumerate(coords.tolist())]


def optimum(placement, k, points=POINTS, fixed=DEPOT, outliers=1):
    allowed = {"points": points, "sites": SITES, "anywhere": None}[placement]
    return oracle.placed_optimum("manhattan", points, k, allowed, fixed, outliers)


def radius_of(option, points=POINTS, metric="manhattan", outliers=1):
    serving = np.array([center["coords"] for center in option["centers"] + option["fixed"]])
    return oracle.true_radius(metric, points, serving, outliers)


def detail(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"]


@pytest.mark.parametrize("placement", ["points", "anywhere", "sites"])
@pytest.mark.parametrize("ahead", [0, 400])
def test_each_k_is_planned_as_the_stream_would_place_it(service, placement, ahead):
    plan = service.ok("GET", f"{placement}/plan?k=1:2&at=+{ahead}")
    live = POINTS[ahead < TTLS]
    assert (plan["live_points"], plan["as_of"], plan["at"]) == (len(live), START, START + ahead)
    assert [option["k"] for option in plan["options"]] == [1, 2]
    for option in plan["options"]:
        best = optimum(placement, option["k"], live)
        assert option["lower_bound"] - 1e-9 <= best <= option["radius"] + 1e-9 <= 1.02 * best
        assert option["radius"] == pytest.approx(radius_of(option, live))
        assert option["placement"] == placement
        assert len(option["centers"]) <= option["k"]
        assert [center["id"] for center in option["fixed"]] == ["d0"]


@pytest.mark.parametrize("placement", ["points", "sites"])
def test_a_radius_gets_the_fewest_centres(service, placement):
    radius = optimum(placement, 2) + 1e-9
    fewest = next(k for k in (1, 2) if optimum(placement, k) <= radius)
    (option,) = service.ok("GET", f"{placement}/plan?radius={radius}&certificate=true")["options"]
    assert option["k"] == option["least_k"] == len(option["centers"]) == fewest
    assert radius_of(option) <= radius
    assert set(option["certificate"]["witnesses"]) <= {f"p{n}" for n in range(10)}


@pytest.mark.parametrize(
    "at",
    [
        "+300",
        "%2B5m",
        "5m",
        "PT5M",
        str(START + 300),
        str(1000 * (START + 300)),
        datetime.fromtimestamp(START + 300, UTC).isoformat(),
        "2023-11-14T23:18:20%2B01:00",
        "2023-11-14 22:18:20",
    ],
)
def test_a_future_time_may_be_spelled_in_many_ways(service, at):
    plan = service.ok("GET", f"points/plan?effort=0&at={at}")
    assert (plan["at"], plan["live_points"], plan["options"][0]["k"]) == (START + 300, 7, 2)


def test_renewals_count_on_the_wall_clock_and_a_plan_may_have_no_points(service):
    service.ok("PUT", "wall", {"k": 3})
    assert service.ok("GET", "wall/plan?at=+1h")["options"] == []
    service.publish("wall", *({"id": id, "coords": [id], "ttl": 600} for id in range(3)))
    service.publish("wall", {"op": "renew", "id": 1, "ttl": 7200})
    (option,) = service.ok("GET", "wall/plan?at=+1h")["options"]
    assert [center["id"] for center in option["centers"]] == [1]
    plan = service.ok("GET", "wall/plan?at=+1d&radius=1")
    assert (plan["live_points"], plan["options"]) == (0, [])
    assert "has no zone" in detail(service.get("wall/plan?at=2999-01-01T00:00"))


def test_radii_never_rise_with_k_even_where_the_solver_has_no_time(service):
    points = np.random.default_rng(0).random((300, 2))
    service.ok("PUT", "rough", {"placement": "anywhere", "outliers": 5})
    service.publish("rough", *({"coords": point, "ttl": 600} for point in points.tolist()))
    options = service.ok("GET", "rough/plan?k=1:40&effort=0.4")["options"]
    for fewer, more in itertools.pairwise(options):
        assert fewer["radius"] >= more["radius"] >= more["lower_bound"] <= fewer["lower_bound"]
        assert more["radius"] == pytest.approx(radius_of(more, points, "euclidean", 5))


def test_a_worse_answer_for_a_larger_k_gives_way(service, monkeypatch):
    cover = Solve.cover
    monkeypatch.setattr(Solve, "cover", lambda task, data: cover(task.but(k=3 - task.k), data))
    first, second = service.ok("GET", "points/plan?k=1:2")["options"]
    assert second["radius"] == first["radius"] == pytest.approx(radius_of(second))


def test_a_plan_moves_nothing_and_the_feed_stays_silent(service):
    service.ok("PUT", "fleet", {"k": 2, "placement": "anywhere"})
    service.publish("fleet", *({"id": x, "coords": [x, 0], "ttl": 600} for x in range(9)))
    before = service.centers("fleet")
    with service.stream("GET", "fleet/changes") as feed:
        lines = (line for line in feed.iter_lines() if line.startswith("data:"))
        next(lines)  # the present state
        for query in "k=5", "k=1:4", "radius=0.5", "at=+1h", "at=+1m&k=1":
            service.ok("GET", f"fleet/plan?{query}&effort=0.1")
        after = service.centers("fleet")
        assert [after[key] for key in ("centers", "travel", "epoch", "live_points")] == [
            before[key] for key in ("centers", "travel", "epoch", "live_points")
        ]
        assert service.ok("GET", "fleet")["k"] == 2
        service.publish("fleet", {"id": "far", "coords": [12345, 0], "ttl": 600})
        service.centers("fleet")
        assert json.loads(next(lines).removeprefix("data:"))["center"]["coords"][0] > 12_000


def test_a_plan_holds_up_only_other_searches(service, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()
    limits = []
    cover = Solve.cover

    def held(task, data):
        limits.append(task.time_limit)
        begun.set()
        assert may_end.wait(60)
        return cover(task, data)

    monkeypatch.setattr(Solve, "cover", held)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(service.ok, "GET", "points/plan?k=1:2&effort=999")
        try:
            assert begun.wait(60)
            service.publish("meanwhile", {"id": 1, "coords": [1], "ttl": 600})
            assert service.centers("points")["live_points"] == 10
            for search in "meanwhile/plan", "meanwhile/centers?effort=1":
                assert "is running" in detail(service.get(search), 429)
        finally:
            may_end.set()
        assert running.result()["options"]
    assert limits[0] == 5
    assert limits[1] <= 10


def test_a_plan_whose_first_answer_would_take_long_is_refused(service, monkeypatch):
    service.publish("wide", *({"coords": [x], "ttl": 600} for x in range(500)))
    monkeypatch.setattr(plans, "MAX_COMPARISONS", 500 * 120)
    for query in "k=200", "k=1:10", "radius=1":
        assert "a job of the kind solve" in detail(service.get(f"wide/plan?{query}"))
    for query in "k=30", "radius=20":
        assert service.ok("GET", f"wide/plan?{query}&effort=0")["options"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("points/plan?k=2&radius=1", 422, "either k or radius"),
        *((f"points/plan?k={k}", 422, "k: give") for k in ("0", "5:2", "1:101", "10001", "x", "")),
        ("points/plan?radius=-1", 422, "radius"),
        ("points/plan?at=600", 422, "before the stream's time"),
        ("points/plan?at=-5m", 422, "before the stream's time"),
        *(
            (f"points/plan?at={at}", 422, "at: ")
            for at in ("soon", "", "1e999", "nan", "2027-13-01")
        ),
        ("sites/plan?radius=0.001", 422, "no site reaches 'p0', 'p1'"),
        ("sketch/plan", 409, "keeps no live points"),
        ("none/plan", 404, "no stream"),
    ],
)
def test_a_plan_that_cannot_be_made_is_refused(service, path, status, cause):
    service.ok("PUT", "sketch", {"mode": "compact"})
    assert cause in detail(service.get(path), status)


def test_the_plan_command(service, capsys):
    def plan(*flags, status=0):
        assert main(["plan", "sites", "--url", service.url, *flags]) == status
        return "".join(capsys.readouterr())

    assert re.search(r"10 live points, 2 centres, .* on sites beside 1 fixed centre", plan())
    table = plan("-k", "1:3", "--at", "+5m", "--effort", "1")
    assert re.search(r"(?m)^1 .*\n2 .*\n3 .*\n\nAt 2023-11-14 22:18:20Z: 7 live points", table)
    assert "the fewest possible on sites" in plan("--radius", "0.7", "--certificate")
    assert plan("--at", "+1d").endswith("0 live points\n")
    assert json.loads(plan("-k", "1", "--json"))["options"][0]["k"] == 1
    assert "no site reaches 'p0'" in plan("--radius", "0", status=1)


def test_a_job_keeps_to_its_stream_unless_told_otherwise(service):
    job = {"kind": "solve", "stream": "sites", "k": 2, "gap": 0}
    own = service.submit(**job)
    other = service.submit(**job, placement="points", fixed=[], outliers=0, certificate=True)
    result = service.result(own)
    assert result["radius"] == pytest.approx(optimum("sites", 2))
    assert {center["id"][0] for center in result["centers"]} == {"s"}
    assert service.ok("GET", own)["kind"] == result["kind"] == "solve"
    result = service.result(other)
    assert result["radius"] == pytest.approx(optimum("points", 2, fixed=(), outliers=0))
    assert (result["fixed"], result["placement"]) == ([], "points")
    assert result["certificate"]["k"] == 2


def test_jobs_on_uploads(service):
    def upload(body, **query):
        response = service.post(f"{service.url}/v1/jobs", params=query, content=body)
        assert response.status_code == 202, response.text
        return service.url + response.headers["location"]

    sites = json.dumps([{"id": "west", "lon": 0, "lat": 0}, {"id": "east", "lon": 3, "lat": 0}])
    on_sites = upload("id,lon,lat\na,1,0\nb,0,0\n", kind="solve", k=1, sites=sites)
    costs = "from,to,cost\na,x,1\na,y,5\nb,y,2\nb,z,1\n"
    by_costs = upload(costs, kind="solve", radius=2, costs="true", fixed='["x"]', sites='["y"]')
    stranded = service.submit(kind="solve", k=1, costs=[[1], [None]], ids=["near", "island"])
    result = service.result(on_sites)
    assert (result["centers"][0]["id"], round(result["radius"])) == ("west", 111_195)
    result = service.result(by_costs)
    assert [center["id"] for center in result["centers"] + result["fixed"]] == ["y", "x"]
    assert (result["ids"], result["labels"], result["distances"]) == (["a", "b"], [1, 0], [1, 2])
    assert "no site reaches 'island'" in service.ended(stranded)["error"]


def test_a_stored_solve_job_of_format_2_runs(tmp_path):
    shutil.copytree(Path(__file__).parent / "formats/jobs-2", tmp_path / "jobs/embedded")
    with running_service(data_dir=tmp_path) as service:
        (job,) = service.ok("GET", f"{service.url}/v1/jobs")["jobs"]
        result = service.result(f"{service.url}/v1/jobs/{job['id']}")
    assert [center["id"] for center in result["centers"] + result["fixed"]] == ["east", "depot"]
    assert result["radius"] == 2


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"points": [[1]], "k": None}, "either k or radius"),
        ({"points": [[1]], "sites": [[1, 2]]}, "the sites have 2 coordinates"),
        ({"points": [[1]], "sites": []}, "from 1 to 50,000 sites"),
        ({"points": [[1]], "fixed": ["x"]}, "need positions"),
        ({"points": [[1, 1]], "sites": [{"lon": 1}]}, "sites[0]: lat"),
        ({"points": [[1]], "costs": [[1]]}, "or `costs`"),
        ({"costs": [[1, -1]], "site_ids": ["x", "y"]}, "from 0 to 'y' is below 0"),
        ({"costs": [[1, 1]], "site_ids": ["x"]}, "2 columns but 1 site_ids"),
        ({"costs": [[1, 1]], "site_ids": []}, "2 columns but 0 site_ids"),
        ({"costs": [[1, 1]], "site_ids": ["x", "x"]}, "names 2 sites"),
        ({"costs": [[1]], "fixed": ["x"]}, "no fixed centre 'x'"),
        ({"costs": [[1]], "fixed": [[1]]}, "by their ids alone"),
        ({"rankings": [[0]], "distances": [[0]]}, "not rankings"),
        ({"stream": "points", "placement": "sites"}, "needs sites"),
        ({"kind": "fair", "stream": "points", "fixed": []}, "only a solve job takes fixed"),
    ],
)
def test_a_solve_job_that_cannot_work_is_refused_at_once(service, job, cause):
    assert cause in detail(
        service.post(f"{service.url}/v1/jobs", json={"kind": "solve", "k": 1} | job)
    )


def test_every_route_refuses_a_query_parameter_that_it_does_not_describe(service):
    paths = service.ok("GET", f"{service.url}/openapi.json")["paths"]
    assert len(paths) > 15
    for path, operations in paths.items():
        url = service.url + path.format(name="absent", id="0" * 24, slot=0)
        for method, operation in operations.items():
            parameters = operation.get("parameters", [])
            known = [each["name"] for each in parameters if each["in"] == "query"]
            others = [each["name"] for each in parameters if each["name"] not in known]
            for name in "nonsense", *others:
                said = detail(service.request(method, url, params={name: 1}))
                assert said.startswith(f"unknown query parameter {name!r}"), (method, path)
                taken = said.rpartition("takes ")[2].split(", ")
                assert sorted(taken) == sorted(known or ["none"]), (method, path)
    assert service.get("absent").status_code == 404  # no refused request had any effect


def test_an_unknown_parameter_is_named_with_the_nearest(service):
    assert "'efort'; the nearest is 'effort'" in detail(service.get("points/centers?efort=2"))
    assert "'k'" in detail(service.get("points/centers?k=25"))
    assert "the nearest is 'k'" in detail(service.get("points/plan?K=25"))
    job = {"kind": "solve", "stream": "points", "k": 1}
    assert "k belongs in the JSON" in detail(service.post(f"{service.url}/v1/jobs?k=2", json=job))
