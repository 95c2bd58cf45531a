"""The picture in Chromium: what it fits, how it is moved, and what is drawn on it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from tests.web.tab import events, point

CITY = np.array([-73.95, 40.74])
# In one step, so that no new sample comes between.
ZOOM_IN_AND_COUNT = """() => {
    for (let times = 0; times < 3; times++) document.getElementById("zoom-in").click();
    const paths = [...document.querySelectorAll("#scatter .point")];
    return paths.map(path => path.getAttribute("d")).join().split("M").length - 1;
}"""


def test_outliers_sites_and_idle_centres_far_away_do_not_shrink_the_city(tab, service):
    city = CITY + np.random.default_rng(0).uniform(-0.05, 0.05, (200, 2))
    service.ok("PUT", "city", {"metric": "haversine", "k": 3, "outliers": 1})
    service.ok("PUT", "city/sites", [*city[:20].tolist(), [100, 0]])
    service.ok("PUT", "city/fixed", [{"id": "depot", "coords": [-120, 40]}])
    service.publish("city", *events([*city, [0, 0]]))
    tab.open(service.url, "city")
    points = tab.drawn(".point")
    box = tab.page.locator("#scatter").bounding_box()
    assert len(points) == 200
    assert np.ptp(points[:, 1]) > 0.7 * box["height"]
    west, east = sorted(tab.drawn("g:has(> .stray)").tolist())
    assert (west[0], east[0]) == pytest.approx((14, box["width"] - 14), abs=1)
    tab.point_at(east)
    tab.sees("#pointed", "outlier · 200 · 0.0000°N, 0.0000°E")
    tab.page.click("#centers .choice:has-text('depot')")
    assert len(tab.drawn(".fixed-center.selected")) == 1


def test_one_of_many_centres_is_found_from_the_list_and_from_the_picture(tab, service):
    service.ok("PUT", "many", {"k": 150})
    service.publish("many", *(point(f"van-{n}", n % 15, n // 15) for n in range(150)))
    by_slot = {center["slot"]: center for center in service.centers("many")["centers"]}
    tab.open(service.url, "many")
    pins = tab.drawn(".center")
    tab.page.fill("#find", by_slot[140]["id"].upper())
    tab.sees("#centers", "({:g}, {:g})".format(*by_slot[140]["coords"]))
    tab.page.click("#centers .choice")
    assert tab.page.locator("#scatter .selected text").text_content() == "140"
    assert tab.drawn(".center.selected").tolist() == [pins[140].tolist()]
    tab.page.fill("#find", "")
    for slot in (120, 90):  # one beyond the rows that are listed, and one far down them
        tab.page.mouse.click(*tab.on_screen(pins[slot]))
        tab.sees("#centers [aria-pressed=true]", by_slot[slot]["id"])
        row = tab.page.locator("#centers [aria-pressed=true]").bounding_box()
        rows = tab.page.locator("#centers").bounding_box()
        assert rows["y"] - 1 <= row["y"] <= rows["y"] + rows["height"] - row["height"] + 1


def test_the_wheel_keys_fingers_and_buttons_zoom_and_move(tab, service):
    service.publish("zoom", *events([[-9, -9], [9, 9], [0, 0], [0.5, 0]]))
    tab.open(service.url, "zoom")
    whole = tab.drawn(".center")
    middle = whole[np.argsort(whole[:, 0])[1]]

    def zoom():
        return pytest.approx(pdist(tab.drawn(".center")).min() / pdist(whole).min(), rel=0.03)

    tab.point_at(middle)
    tab.page.mouse.wheel(0, -240)
    tab.until(lambda: zoom() == 2)
    tab.page.press("#scatter", "+")
    assert zoom() == 4
    before = tab.drawn(".center")
    tab.page.press("#scatter", "ArrowLeft")
    tab.page.mouse.down()
    tab.point_at(middle + np.array([0, 30]))
    tab.page.mouse.up()
    assert tab.drawn(".center") - before == pytest.approx(np.array([[60, 30]] * 2), abs=1)
    tab.page.press("#scatter", "0")
    assert zoom() == 1

    x, y = tab.on_screen(middle)
    touch = tab.page.context.new_cdp_session(tab.page)
    for kind, gap in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        fingers = [{"x": x + side * gap, "y": y, "id": side + 1} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    tab.until(lambda: zoom() == 3)
    tab.page.click("#zoom-out")
    service.ok("DELETE", "zoom/points/0")
    tab.sees("#scatter-note", "3 live points")
    assert zoom() == 1.5

    service.ok("DELETE", "zoom")
    service.publish("zoom", *events([[1000, 1000], [1001, 1001]]))
    tab.sees("#scatter-note", "2 live points")
    assert len(tab.drawn(".center")) == 2  # a stream that is made again starts with a new view
    assert tab.page.locator("#fit").is_hidden()
    assert len(tab.drawn("g:has(> .move)")) == 0


@pytest.mark.parametrize(
    ("metric", "dimension"), [("haversine", 2), ("euclidean", 2), ("cosine", 40)]
)
def test_zooming_in_shows_more_points(tab, service, metric, dimension):
    name = f"dense-{metric}"
    points = np.ones((8000, dimension))
    corner = [0, 0] if metric == "cosine" else [30, 50]
    points[:, :2] = corner + np.random.default_rng(0).uniform(0, 0.1, (8000, 2))
    service.ok("PUT", name, {"metric": metric, "k": 2})
    service.publish(name, *events(points))
    tab.open(service.url, name)
    tab.drawn(".point")
    at_first = tab.page.evaluate(ZOOM_IN_AND_COUNT)
    assert at_first > 20
    tab.until(lambda: len(tab.drawn(".point")) > 3 * at_first)


def test_a_move_is_an_arrow_and_adds_to_the_distance_travelled(tab, service):
    service.ok("PUT", "van", {"k": 1, "placement": "anywhere", "metric": "euclidean"})
    service.ok("PUT", "van/fixed", [{"id": "depot", "coords": [0, 50]}])
    service.publish("van", point("a", 0), point("at the depot", 0, 50))
    tab.open(service.url, "van")
    tab.sees("#centers", "(0, 0)")
    service.publish("van", point("a", 20))
    tab.sees("#legend", "recent move")
    tab.sees("#figures .card:has-text('Travelled')", "20")
    (pin,), (tail,) = tab.drawn(".center"), tab.drawn("g:has(> .move)")
    assert tail == pytest.approx([tab.drawn(".fixed-center")[0, 0], pin[1]], abs=0.2)
    assert tab.drawn(".move")[1, 0] == pytest.approx(pin[0] - tail[0] - 14, abs=0.3)


@pytest.mark.parametrize("dimension", [2, 100])
def test_the_witnesses_and_another_k_are_drawn_on_their_points(tab, service, dimension):
    name = f"proved-{dimension}"
    service.ok("PUT", name, {"k": 3})
    service.publish(name, *events(np.random.default_rng(0).normal(size=(30, dimension))))
    before = service.centers(name)["centers"]
    tab.open(service.url, name)
    tab.page.check("#proof")
    tab.sees("#proof-note", "cannot be served by 3 centres")
    witnesses = tab.drawn(".witness")
    assert len(witnesses) > 3
    assert cdist(witnesses, tab.drawn(".point")).min(axis=1).max() < 0.2

    tab.page.fill("#what-if-k", "6")
    with tab.page.expect_response("**/plan?*") as asked:
        tab.page.keyboard.press("Enter")
    option = next(each for each in asked.value.json()["options"] if each["k"] == 6)
    tab.sees("#options [aria-pressed=true]", "k = 6")
    assert 1 <= float(tab.text("#options [aria-pressed=true] .reach")) / option["radius"] < 1.01
    proposed = tab.drawn(".proposed")
    assert len(proposed) == len(option["centers"])
    assert cdist(proposed, tab.drawn(".point")).min(axis=1).max() < 0.2
    tab.page.click("#options [aria-pressed=true]")
    tab.page.uncheck("#proof")
    assert len(tab.drawn(".proposed")) == len(tab.drawn(".witness")) == 0
    assert service.centers(name)["centers"] == before


def test_enter_in_the_search_box_selects_the_first_match(tab, service):
    service.ok("PUT", "search", {"k": 4})
    service.publish("search", *(point(f"van-3{n}", n) for n in range(4)))
    tab.open(service.url, "search")
    for text in ("", "no such van"):
        tab.page.fill("#find", text)
        tab.page.press("#find", "Enter")
        assert len(tab.drawn(".center.selected")) == 0
    tab.page.fill("#find", "3")  # every id has it, but the slot comes first
    for _ in range(2):
        tab.page.press("#find", "Enter")
        assert tab.page.locator("#scatter .selected text").text_content() == "3"
        assert tab.text("#centers [aria-pressed=true] .slot") == "3"


def test_the_keys_work_after_a_click_on_a_zoom_button(tab, service):
    service.publish("keys", *events([[0, 0], [1, 1]]))
    tab.open(service.url, "keys")
    whole = tab.drawn(".center")
    tab.page.click("#zoom-in")
    tab.page.keyboard.press("0")
    assert tab.drawn(".center").tolist() == whole.tolist()
    tab.page.click("#zoom-out")
    tab.page.click("#fit")
    tab.page.keyboard.press("-")
    assert pdist(tab.drawn(".center")) == pytest.approx(pdist(whole) / 2, abs=0.3)


def test_a_window_with_no_room_for_the_picture_logs_no_error(tab, service):
    service.ok("PUT", "squeezed", {"metric": "haversine"})
    service.publish("squeezed", *events([CITY, CITY + 0.1]))
    tab.open(service.url, "squeezed")
    before, size = tab.drawn(".ruler"), tab.page.viewport_size
    tab.page.set_viewport_size({"width": 1, "height": 1})
    assert tab.page.evaluate("frame.clientWidth > 0 && frame.clientHeight === 0")
    tab.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    tab.page.set_viewport_size(size)
    tab.until(lambda: tab.drawn(".ruler").tolist() == before.tolist())
    assert tab.errors == []
