"""The live page in a browser tab, with a record of its requests and errors."""

import numpy as np

_TRACES = """name => document.getElementById("scatter").data
    .filter(trace => trace.name === name)
    .map(({x, y}) => x.map((value, i) => [value, y[i]]).filter(([value]) => value !== null))"""


def events(points):
    return [{"id": id, "coords": list(point), "ttl": 600} for id, point in enumerate(points)]


class Tab:
    def __init__(self, page):
        self.page, self.base = page, None
        self.requests, self.errors = [], []
        self.expected_failures = []  # Chromium logs each failed request as an error
        self.jobs = {"json": {"jobs": []}}
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._log)
        page.route("**/v1/jobs", lambda route: route.fulfill(**self.jobs))

    def _log(self, message):
        expected = any(failure in message.text for failure in self.expected_failures)
        if message.type in ("error", "warning") and not expected:
            self.errors.append(message.text)

    def open(self, url, stream=None):
        self.base = f"{url}/"
        self.page.goto(self.base + (f"#{stream}" if stream else ""))

    def sees(self, selector, text):
        """Waits until the text is on show there."""
        self.page.locator(selector).filter(has_text=text).first.wait_for()

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def drawn(self, name):
        """The x and y of each of the scatter plot's traces with that name."""
        self.page.locator("#scatter .scatterlayer .point").first.wait_for()
        return [np.reshape(xys, (-1, 2)) for xys in self.page.evaluate(_TRACES, name)]

    def pixels_per_unit(self):
        return self.page.evaluate(
            """() => ["xaxis", "yaxis"].map(name => {
                const axis = document.getElementById("scatter")._fullLayout[name];
                return Math.abs(axis.l2p(1) - axis.l2p(0));
            })"""
        )

    def point_at_center(self):
        box = self.page.locator("#scatter .scatterlayer .point").last.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def scrolls_sideways(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
