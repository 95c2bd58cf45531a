"""What a reader must be able to see and tell apart, on a desktop and on a phone."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from tests.web.tab import events, point

CITY = np.array([-73.95, 40.74])
BOXES = """nodes => nodes.map(node => node.getBoundingClientRect())
    .filter(box => box.width).map(box => [box.left, box.top, box.right, box.bottom])"""
IS_ON_TOP = """node => {
    const {x, y, width, height} = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


@pytest.fixture(params=[1366, 375])
def width(request, tab):
    tab.page.set_viewport_size({"width": request.param, "height": 800})
    return request.param


def boxes(tab, selector):
    return tab.page.locator(selector).evaluate_all(BOXES)


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def test_a_centres_last_move_is_shown_whole(tab, service, width):
    name = f"moved-{width}"
    service.ok("PUT", name, {"metric": "haversine", "k": 1})
    service.ok("PUT", f"{name}/sites", [{"id": f"station-{n}", "coords": [n, 0]} for n in (0, 0.1)])
    service.publish(name, point("order", 0))
    service.centers(name)
    service.publish(name, point("order", 0.1))
    tab.open(service.url, name)
    tab.sees("#centers .last-move", "last move 11.1 km")
    (move,), (row,) = boxes(tab, "#centers .last-move"), boxes(tab, "#centers li")
    assert row[0] < move[0] < move[2] <= row[2] + 0.5
    is_cut = "nodes => nodes.some(node => node.scrollWidth > node.clientWidth)"
    assert not tab.page.locator("#centers .line, #centers .last-move").evaluate_all(is_cut)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_twenty_slots_have_colours_of_their_own(tab, service, scheme):
    service.ok("PUT", "twenty", {"k": 20})
    service.publish("twenty", *events([n % 5, n // 5] for n in range(20)))
    tab.page.emulate_media(color_scheme=scheme)
    tab.open(service.url, "twenty")
    tab.drawn(".center")
    fills = "nodes => nodes.map(node => getComputedStyle(node).fill)"
    colours = tab.page.locator(".pin rect").evaluate_all(fills)
    channels = np.array([re.findall(r"\d+", colour) for colour in colours], float)
    assert len(channels) == 20
    assert pdist(channels).min() > 35


def test_a_what_if_centre_goes_round_the_number_of_a_real_one(tab, service):
    service.ok("PUT", "shared", {"k": 3})
    service.publish("shared", *events([[0, 0], [1, 0], [0, 1]]))
    tab.open(service.url, "shared")
    tab.page.click("#what-if button")
    tab.sees("#legend", "what-if centre")
    assert cdist(tab.drawn(".center"), tab.drawn(".proposed")).min(axis=1).max() == 0
    tab.page.locator("#scatter").scroll_into_view_if_needed()
    assert all(pin.evaluate(IS_ON_TOP) for pin in tab.page.locator(".pin").all())
    (rings,), pins = boxes(tab, "#scatter .proposed"), np.array(boxes(tab, ".pin"))
    assert rings[0] < pins[:, 0].min() - 2


def test_edge_triangles_keep_clear_of_the_ruler_and_the_buttons(tab, service, width):
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    ring = CITY + 0.05 * np.column_stack((np.cos(angles), np.sin(angles)))
    service.ok("PUT", "ring", {"metric": "haversine", "k": 96})
    service.publish("ring", *events(ring))
    tab.open(service.url, "ring")
    tab.page.click("#zoom-in")
    for _ in range(4):  # the ruler has another length each time
        tab.page.click("#zoom-in")
        strays = boxes(tab, "#scatter .stray, .stray-count")
        others = boxes(tab, ".ruler, .ruler + .tick, #zoom")
        assert len(strays) >= 48
        assert not [stray for stray in strays for other in others if overlap(stray, other)]


def test_the_stale_notice_moves_nothing_and_leaves_the_header_free(tab, service, width):
    tab.expected_failures = ["503"]
    service.publish("steady", point("a"))
    tab.open(service.url, "steady")
    tab.sees("#centers", "a")
    before = boxes(tab, "header, #figures, #frame")
    busy = {"status": 503, "json": {"detail": "the streams are being rebuilt"}}
    tab.page.route("**/sample?*", lambda route: route.fulfill(**busy))
    tab.sees("#notice", "being rebuilt")
    assert boxes(tab, "header, #figures, #frame") == before
    assert not overlap(*boxes(tab, "header, #notice"))
    assert tab.page.locator("#notice").evaluate(IS_ON_TOP)
    tab.page.evaluate("scrollTo(0, document.body.scrollHeight)")
    assert not overlap(*boxes(tab, "main, #notice"))
