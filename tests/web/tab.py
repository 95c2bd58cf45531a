"""The live page in a browser tab, with a record of its requests and errors."""

import re

import numpy as np

_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
_PLACES = """selector => [...document.querySelectorAll(`#scatter ${selector}`)]
    .map(shape => shape.getAttribute("d") ?? shape.getAttribute("transform"))"""


def events(points):
    return [{"id": id, "coords": list(point), "ttl": 600} for id, point in enumerate(points)]


def point(id, x=0, y=0, **fields):
    return {"id": id, "coords": [x, y], "ttl": 600, **fields}


class Tab:
    def __init__(self, page):
        self.page = page
        self.origins = []  # those that it may load from
        self.requests, self.errors = [], []
        self.expected_failures = []  # Chromium logs each failed request as an error
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._log)

    def _log(self, message):
        expected = any(failure in message.text for failure in self.expected_failures)
        if message.type in ("error", "warning") and not expected:
            self.errors.append(message.text)

    def open(self, url, stream=None):
        self.origins.append(f"{url}/")
        self.page.goto(f"{url}/" + (f"#{stream}" if stream else ""))

    def sees(self, selector, text):
        """Waits until the text is on show there."""
        self.page.locator(selector).filter(has_text=text).first.wait_for()

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def until(self, probe):
        """Waits while the browser's events are handled."""
        for _ in range(600):
            if result := probe():
                return result
            self.page.wait_for_timeout(50)
        raise AssertionError("the condition never held")

    def shapes(self, selector):
        """The pixels of each of the picture's matching shapes."""
        self.page.locator("#picture:not([hidden]) #scatter g").first.wait_for(state="attached")
        pair = rf"[ML(]({_NUMBER}),({_NUMBER})"
        found = (re.findall(pair, text) for text in self.page.evaluate(_PLACES, selector))
        return [np.array(pairs, float).reshape(-1, 2) for pairs in found]

    def drawn(self, selector):
        """The pixels of them all."""
        return np.concatenate([np.empty((0, 2)), *self.shapes(selector)])

    def on_screen(self, pixel):
        self.page.locator("#scatter").scroll_into_view_if_needed()
        box = self.page.locator("#scatter").bounding_box()
        return box["x"] + float(pixel[0]), box["y"] + float(pixel[1])

    def point_at(self, pixel):
        self.page.mouse.move(*self.on_screen(pixel))

    def scrolls_sideways(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
