"""The live page in Chromium, against the real service."""

import asyncio
import json
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from kcenter.metrics import Metric
from kcenter_service.events.records import Written, encode
from kcenter_service.formats.decoder import decode_body
from kcenter_service.log.sqlite import SqliteLog
from kcenter_service.server import listen
from tests.harness import eventually, running_service
from tests.web.tab import events, point

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
TOKEN, READ_TOKEN = "write-0123456789ab", "read-0123456789abc"


async def _append(folder, events):
    log = SqliteLog(folder, time.time)
    await log.open()
    for event in events:
        table = decode_body(text := json.dumps(event).encode(), "default")
        table.add("text")[0] = text.decode()
        await log.append([encode(Written("", table), 0)])
    await log.close()


def write_unchecked(folder, *events):
    """As a Kafka producer can: over HTTP, a bad event never reaches the log."""
    with ThreadPoolExecutor(1) as thread:  # this one runs the browser's event loop
        thread.submit(asyncio.run, _append(folder, events)).result()


def test_users_text_stays_text_and_fits_a_phone(tab, tmp_path):
    name, long = "n" * 128, MARKUP + "x" * 300
    write_unchecked(tmp_path, point(long, stream=name, ttl=MARKUP))
    job = {"id": long, "kind": "fair", "progress": 0.4, "stream": name, "created_at": 0}
    states = {"status": "running", "error": None}, {"status": "failed", "error": long}
    jobs = {"jobs": [job | state for state in states]}
    tab.page.route("**/v1/jobs", lambda route: route.fulfill(json=jobs))
    with running_service(data_dir=tmp_path) as service:
        service.publish(name, point(long[:200], payload={"note": long}))
        tab.page.set_viewport_size({"width": 320, "height": 900})
        tab.open(service.url)
        tab.point_at(tab.drawn(".center")[0])
        tab.sees("#pointed", MARKUP)
        service.publish(name, point(MARKUP, 1), point(2**62 + 1, 2))
        for place in ("#centers .line", "#centers .quiet", "#changes", "#rejected", "#jobs .whole"):
            tab.sees(place, MARKUP)
        tab.sees("#centers", str(2**62 + 1))
        assert tab.page.locator("main b, main img[src=x]").count() == 0
        assert tab.page.locator("#jobs progress").get_attribute("value") == "0.4"
        assert not tab.scrolls_sideways()
        tab.page.close()


def test_a_first_visit_asks_for_the_token_and_shows_how_to_begin(tab, tmp_path):
    tab.expected_failures = ["401"]
    with running_service(data_dir=tmp_path, token=TOKEN, read_token=READ_TOKEN) as service:
        tab.open(service.url)
        tab.page.fill("#token", "a wrong token")
        tab.page.keyboard.press("Enter")
        tab.sees("#wrong-token", "refused")
        tab.page.fill("#token", READ_TOKEN)
        tab.page.keyboard.press("Enter")
        tab.sees("#welcome", "No streams yet")
        command = tab.text("#first-event").replace("\\\n", "").replace("$KCENTER_TOKEN", TOKEN)
        _, url, _, header, _, body = shlex.split(command)
        service.headers.update([header.split(": ")])
        with tab.page.expect_response("**/changes"):
            service.post(url, content=body).raise_for_status()
        tab.sees("#figures", "1 centre")
        service.publish("orders", {"id": "second", "lon": -74, "lat": 41, "ttl": 600})
        tab.sees("#changes", "second")
        assert not [url for url in tab.requests if READ_TOKEN in url]
        tab.page.close()


def test_a_map_across_the_date_line_keeps_its_proportions(tab, service):
    rng = np.random.default_rng(0)
    places = np.column_stack(((rng.uniform(-1, 1, 99) + 360) % 360 - 180, rng.uniform(60, 61, 99)))
    service.ok("PUT", "map", {"metric": "haversine", "k": 3})
    service.publish("map", *events(places))
    answer = service.centers("map")
    tab.open(service.url, "map")
    centers, circles = tab.drawn(".center"), tab.shapes(".circle")
    vectors = Metric("haversine").vectors(np.array([c["coords"] for c in answer["centers"]]))
    metres_per_pixel = 6_371_000 * pdist(vectors) / pdist(centers)
    assert metres_per_pixel == pytest.approx(metres_per_pixel[0], rel=0.005)
    for center, circle in zip(centers, circles, strict=True):
        radii = np.hypot(*(circle - center).T) * metres_per_pixel[0]
        assert radii == pytest.approx(answer["radius"], rel=0.005)
    assert len(tab.drawn(".point")) == 99
    ruler_km = float(tab.page.locator("#scatter .tick").last.text_content().split()[0])
    ruler_px = np.ptp(tab.drawn(".ruler")[:, 0])
    assert ruler_px * metres_per_pixel[0] == pytest.approx(1000 * ruler_km, rel=0.005)


def test_each_kind_of_stream_shows_what_it_has_behind_a_prefix(tab, service):
    rng = np.random.default_rng(0)
    sheet = rng.normal(size=(40, 2)) * [3e30, 1e30]
    service.publish("high", *events(sheet @ np.linalg.qr(rng.normal(size=(16, 2)))[0].T))
    service.ok("PUT", "sketch", {"mode": "compact", "k": 4})
    service.publish("sketch", *events(sheet))

    def strip_prefix(route):
        route.fallback(url=route.request.url.replace("/prefix/", "/"))

    tab.page.route("**/prefix/**", strip_prefix)
    tab.open(f"{service.url}/prefix", "high")
    tab.sees("#scatter-note", "Projected from 16 dimensions onto two that hold 100%")
    on_screen, true = np.sort(pdist(tab.drawn(".point"))), np.sort(pdist(sheet))
    assert on_screen == pytest.approx(true * on_screen[-1] / true[-1], abs=0.3)
    assert tab.shapes(".circle") == []
    tab.sees("#jobs", "No jobs")

    tab.page.select_option("#streams", "sketch")
    tab.sees("#scatter-note", "keeps no points")
    tab.sees("#changes", "no feed")
    assert (len(tab.shapes(".circle")), len(tab.drawn(".point"))) == (4, 0)
    answer = service.centers("sketch")
    trend = tab.page.evaluate("document.getElementById('radius').data.map(({y}) => y.at(-1))")
    assert trend == [answer["lower_bound"], answer["radius"]]

    line = tab.page.locator("#radius .js-line").last
    in_light = line.get_attribute("style")
    tab.page.emulate_media(color_scheme="dark")
    eventually(lambda: line.get_attribute("style") != in_light)


def test_the_page_outlives_a_503_and_a_restart(tab, tmp_path, monkeypatch):
    tab.expected_failures = ["503", "net::ERR_"]
    with running_service(data_dir=tmp_path) as service:
        service.publish("s", point("before"))
        busy = {"status": 503, "json": {"detail": "the streams are being rebuilt"}}
        tab.page.route("**/sample?*", lambda route: route.fulfill(**busy))
        tab.open(service.url)
        tab.sees("#notice", "being rebuilt")
        assert tab.page.locator("#welcome").is_hidden()  # nobody knows that it has no points
        with tab.page.expect_response("**/changes"):
            tab.page.unroute("**/sample?*")
        tab.sees("#centers", "before")
    tab.sees("#notice", "cannot be reached")
    assert tab.text("#status") == "Stale"

    port = {"port": urlsplit(service.url).port}
    monkeypatch.setattr("tests.harness.listen", lambda given: listen(given.model_copy(update=port)))
    with running_service(data_dir=tmp_path) as service:
        tab.sees("#changes", "began afresh")
        service.publish("s", point("after", 1))
        tab.sees("#changes", "after")
        tab.sees("#status", "Live")
        assert tab.page.locator("#notice").is_hidden()
        tab.page.close()


def test_centres_without_ids_fixed_centres_and_sites_are_drawn(tab, service):
    service.ok("PUT", "vans", {"k": 1, "placement": "anywhere", "metric": "euclidean"})
    service.ok("PUT", "vans/fixed", [{"id": MARKUP, "coords": [20, 0]}])
    service.publish("vans", point("a", 0), point("b", 2), point("c", 20))
    tab.open(service.url, "vans")
    (fixed,), points = tab.drawn(".fixed-center"), tab.drawn(".point")
    assert fixed.tolist() == points.max(axis=0).tolist()
    tab.sees("#centers", MARKUP)
    tab.sees("#figures", "the best anywhere")
    assert "null" not in tab.text("#centers")
    service.ok("PUT", "vans/sites", [[1, 0.1], [19, 0]])
    tab.sees("#changes", "the placement changed")
    tab.sees("#legend", "site")
    assert len(tab.drawn(".site")) == 2


def test_a_hung_service_is_soon_called_stale_and_the_lists_keep_their_rows(tab, service):
    tab.expected_failures = ["503"]
    job = {"id": "j1", "kind": "fair", "status": "queued", "created_at": 0}
    tab.page.route("**/v1/jobs", lambda route: route.fulfill(json={"jobs": [job]}))
    service.publish("hung", point("a"))
    tab.page.clock.install()
    tab.open(service.url, "hung")
    tab.sees("#centers", "a")
    tab.sees("#jobs", "j1")
    held = []
    tab.page.route("**/sample?*", lambda route: held.append(route))
    tab.page.route("**/v1/jobs", lambda route: route.fulfill(status=503, json={"detail": "busy"}))
    tab.until(lambda: held)
    tab.page.clock.run_for(3100)
    assert tab.text("#status") == "Stale"
    assert re.search(r"stale since \d\d:\d\d:\d\d: the service is not answ", tab.text("#notice"))
    tab.sees("#jobs-trouble", "busy")
    assert "j1" in tab.text("#jobs")
    held[0].continue_()
    tab.page.unroute("**/sample?*")
    tab.sees("#status", "Live")


def test_a_service_that_rejects_everything_says_so_and_shows_each_event_whole(tab, tmp_path):
    bad = [point("a", stream="vans", ttl=-1, note="word " * 150 + "END")]
    bad += [point("b", stream="bikes", ttl="soon", note="x" * 2000)]
    write_unchecked(tmp_path, *bad)
    with running_service(data_dir=tmp_path) as service:
        tab.open(service.url)
        tab.sees("#welcome", "Every event so far was rejected")
        assert tab.text("#status") == "Rejecting events"
        tab.sees("#rejected", "first 1,000 bytes")
        event = tab.page.locator("#rejected code").filter(has_text="END")
        assert event.evaluate("node => node.scrollHeight <= node.clientHeight")
        tab.page.click("#rejected a:text('vans')")
        tab.sees("#welcome", "Every event for vans was rejected")
        tab.sees("#welcome-cause", "ttl")
        service.publish("vans", point("good"))
        tab.sees("#centers", "good")
        tab.sees("#status", "Live")
        tab.sees("#rejected a", "bikes")
        tab.page.close()


def test_a_change_says_that_it_was_the_old_centre_that_expired(tab, service):
    service.ok("PUT", "turns", {"k": 1, "clock": "event", "timezone": "Asia/Tokyo"})
    service.publish("turns", point("old", timestamp="2016-01-05T12:00:00Z"))
    with tab.page.expect_response("**/changes"):
        tab.open(service.url, "turns")
    tab.sees("#replay", "5 Jan 2016, 21:00:00")
    service.publish("turns", point("new", 3, timestamp="2016-01-06T12:00:00Z"))
    tab.sees("#changes", "Moved 3 to new")
    tab.sees("#changes", re.compile("6 Jan 2016.*the old centre, old, expired"))


def test_a_link_shows_the_stream_that_it_names_or_none(tab, service):
    service.publish("a-b", point("mine"))
    tab.open(service.url, "a%2Db")
    tab.sees("#centers", "mine")
    for link in ("a-b/", "_a", "%E0%A4", "a" * 129):
        tab.open(service.url, link)
        tab.sees("#welcome-cause", f"“{link}”")
        assert tab.page.locator("#picture").is_hidden()
        assert tab.page.input_value("#streams") == ""


def test_the_suggested_command_works_for_every_kind_of_stream(tab, service):
    kinds = {
        "replay": {"clock": "event", "time_unit": "ms"},
        "embeddings": {"dimension": 384, "metric": "cosine"},
        "rome": {"metric": "haversine", "bounds": [12, 41, 13, 42]},
        "box": {"bounds": [5, 5, 5, 6, 6, 6]},
        "line": {"dimension": 1, "mode": "compact", "clock": "event"},
    }
    for name, settings in kinds.items():
        service.ok("PUT", name, settings)
    for name in kinds:
        tab.open(service.url, name)
        tab.sees("#welcome", f"{name} has no live points")
        subprocess.run(["sh", "-c", tab.text("#first-event")], check=True, capture_output=True)
        assert [center["id"] for center in service.centers(name)["centers"]] == ["a"]
    service.publish("replay", {"id": "b", "lon": 0, "lat": 0, "ttl": 9, "timestamp": "1990-01-01"})
    assert service.live_ids("replay") == {"b"}


def test_rounding_keeps_the_radius_and_the_bound_true(tab, service):
    def with_awkward_figures(route):
        body = route.fetch().json()
        body["answer"] |= {"radius": 2.461, "lower_bound": 2.459}
        route.fulfill(json=body)

    service.publish("round", point("a"))
    tab.page.route("**/sample?*", with_awkward_figures)
    tab.open(service.url, "round")
    tab.sees("#figures", "≥ 2.45")
    tab.sees("#figures .value", "2.47")
    trend = tab.page.evaluate("document.getElementById('radius').data.map(({text}) => text[0])")
    assert trend == ["2.45", "2.47"]
    tab.page.unroute_all(behavior="wait")


def test_each_kind_of_finished_job_shows_its_result(tab, tmp_path):
    orders = [
        {"id": f"p{n}", "lon": 10 + n / 100, "lat": 45, "ttl": 600, "group": "ab"[n % 2]}
        for n in range(40)
    ]
    with running_service(data_dir=tmp_path) as service:
        service.publish("s", *orders)
        tasks = {"solve": {"k": 3}, "fair": {"k": 2}, "kernel": {"n_clusters": 2}}
        jobs = {kind: service.submit(kind=kind, stream="s", **tasks[kind]) for kind in tasks}
        solve, fair, kernel = map(service.result, jobs.values())
        tab.open(service.url)
        tab.sees("#jobs .result", "2 clusters of 40 points")
        tab.sees("#jobs .result li", f"{kernel['sizes'][0]} points")
        tab.page.click("#jobs .choice:has-text('fair on s')")
        tab.sees("#jobs .result", f"by group: a {fair['counts']['a']}, b {fair['counts']['b']}")
        tab.page.click("#jobs .choice:has-text('solve on s')")
        tab.sees("#jobs .result", f"Radius {np.ceil(solve['radius'] / 10) / 100:g} km")
        for center in solve["centers"]:
            row = f"{center['id']}45.0000°N, {center['coords'][0]:.4f}°E{center['size']} points"
            tab.sees("#jobs .result li", row)
        tab.page.close()


def test_a_new_result_opens_after_the_one_that_was_being_read_is_deleted(tab, tmp_path):
    with running_service(data_dir=tmp_path) as service:

        def finished_job(count):
            job = service.submit(kind="solve", k=count, points=[[x] for x in range(9)])
            service.ended(job)
            return job

        first = finished_job(1)
        finished_job(2)
        tab.open(service.url)
        tab.until(lambda: tab.page.locator("#jobs .result li").count() == 2)
        tab.page.click(f"#jobs .choice:has-text('{first.rpartition('/')[2]}')")
        tab.until(lambda: tab.page.locator("#jobs .result li").count() == 1)
        service.delete(first).raise_for_status()
        finished_job(3)
        tab.until(lambda: tab.page.locator("#jobs .result li").count() == 3)
        tab.page.close()


def test_a_feed_that_fails_alone_is_reported_until_it_works(tab, service):
    tab.expected_failures = ["502"]
    service.publish("proxied", point("a"))
    tab.page.route("**/changes", lambda route: route.fulfill(status=502, body="Bad gateway"))
    tab.open(service.url, "proxied")
    tab.sees("#changes-trouble", "Changes are not arriving: the service answered 502")
    tab.page.unroute("**/changes")
    tab.until(lambda: tab.page.locator("#changes-trouble").is_hidden())


def test_a_job_for_a_radius_says_whether_its_centres_are_the_fewest(tab, tmp_path):
    def with_a_weaker_proof(route):
        route.fulfill(json=route.fetch().json() | {"least_k": 2})

    with running_service(data_dir=tmp_path) as service:
        job = service.submit(kind="solve", radius=1.5, points=[[x] for x in range(9)])
        assert service.ended(job)["asked_radius"] == 1.5
        tab.open(service.url)
        found = "3 centres for 9 points. Radius 1."
        claim = "the fewest centres on points for a radius of 1.5"
        assert tab.text("#jobs .result p") == f"{found} Proven {claim}."
        tab.page.route("**/result", with_a_weaker_proof)
        tab.page.reload()
        assert tab.text("#jobs .result p") == f"{found} Not proven {claim}: it takes at least 2."
        tab.page.close()


def test_only_a_compact_streams_memory_has_a_yardstick(tab, service):
    def last_plotted():
        return tab.page.evaluate("document.getElementById('memory').data.map(({y}) => y.at(-1))")

    for mode in ("compact", "full"):
        service.ok("PUT", mode, {"mode": mode, "k": 2})
        service.publish(mode, *events([x, 0] for x in range(9)))
    memory = service.ok("GET", "compact/sample")["memory"]
    tab.open(service.url, "compact")
    tab.sees("#yardstick-note", f"k = 2, with {memory['levels']} guess")
    tab.sees("#yardstick-note", "H, about 0, is how far out of order points expire")
    assert tab.page.locator("#yardstick-key").is_visible()
    assert last_plotted() == [2 * memory["levels"], memory["stored_points"]]

    tab.page.select_option("#streams", "full")
    tab.sees("#memory-note", re.compile(r"^9 points stored, in [\d.]+ KiB\. Expired points count"))
    assert tab.page.locator("#yardstick-key").is_hidden()
    assert tab.page.locator("#yardstick-note").is_hidden()
    assert last_plotted() == [None, 9]
