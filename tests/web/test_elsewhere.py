"""What the pages load from other hosts: map tiles if they are set, and otherwise nothing."""

import io
import math
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from PIL import Image
from pydantic import ValidationError

from kcenter_service.config.server import Settings
from tests.harness import running_service
from tests.web.tab import events

TOKEN = "write-0123456789ab"
CREDIT = "© <b>Our</b> maps"


@pytest.fixture
def tile_server():
    Image.new("RGB", (256, 256), "beige").save(tile := io.BytesIO(), "PNG")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.headers)
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(tile.getvalue() * (server.status == 200))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status = [], 200
        Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def policy_of(service):
    return service.get(service.url).headers["content-security-policy"]


def test_centres_stand_where_they_belong_on_the_tiles(tab, service, tile_server, tmp_path):
    origin = f"http://127.0.0.1:{tile_server.server_port}"
    tiles = {"map_tiles": origin + "/{z}/{x}/{y}.png?key=1", "map_attribution": CREDIT}
    maps = {"rome": [[12.4, 41.8], [12.6, 42]], "fiji": [[179.9, -17], [-179.9, -16.9]]}
    tab.origins.append(f"{origin}/")
    with running_service(data_dir=tmp_path, **tiles) as tiled:
        widened = policy_of(service).replace("img-src 'self'", f"img-src 'self' {origin}")
        assert policy_of(tiled) == widened
        for name, places in (maps | {"pole": [[0, 89]]}).items():
            tiled.ok("PUT", name, {"metric": "haversine"})
            tiled.publish(name, *events(places))
        for name, places in maps.items():
            tab.open(tiled.url, name)
            tab.sees("#centers", f"{places[0][0]:.4f}°E")
            tab.sees("#attribution", CREDIT)
            pins = sorted(tab.drawn(".center").tolist())
            z = int(tab.page.locator("#tiles img").first.get_attribute("src").split("/")[3])
            for (lon, lat), pin in zip(places, pins, strict=True):
                x = 2**z * (lon + 180) / 360
                y = 2**z * (1 - math.log(math.tan(math.radians(45 + lat / 2))) / math.pi) / 2
                image = tab.page.locator(f"#tiles img[src*='/{z}/{int(x)}/{int(y)}.png']")
                on_screen = tab.on_screen(pin)
                box = image.bounding_box()
                spot = box["x"] + x % 1 * box["width"], box["y"] + y % 1 * box["height"]
                assert on_screen == pytest.approx(spot, abs=1.5)
        tab.until(lambda: image.evaluate("image => image.naturalWidth") == 256)
        assert {headers["referer"] for headers in tile_server.asked} == {f"{tiled.url}/"}

        tab.expected_failures, tile_server.status = ["404"], 404
        tab.page.click("#zoom-in")
        tab.sees("#attribution", "did not load")
        tab.open(tiled.url, "pole")
        tab.sees("#scatter-note", "Drawn around 89.00°N")
        assert tab.page.locator("#tiles img").count() == 0
        tab.page.close()


@pytest.mark.parametrize(
    "url",
    [
        "https://tiles.example.com/1/2/3.png",
        "https://{s}.example.com/{z}/{x}/{y}.png",
        "https://*.example.com/{z}/{x}/{y}.png",
        "https://me:secret@example.com/{z}/{x}/{y}.png",
        "https://example.com;script-src/{z}/{x}/{y}.png",
        "https://example.com/{z}/{x}/{y}{r}.png",
        "example.com/{z}/{x}/{y}.png",
    ],
)
def test_a_tile_url_has_one_plain_host_and_the_three_numbers(url):
    with pytest.raises(ValidationError, match="takes a URL such as"):
        Settings(map_tiles=url)


def test_the_api_page_works_behind_a_prefix_with_other_hosts_blocked(tab, tmp_path):
    with running_service(data_dir=tmp_path, token=TOKEN) as service:
        tab.origins += [f"{service.url}/prefix/", "data:"]

        def only_the_service(route):
            if route.request.url.startswith(tab.origins[0]):
                route.continue_(url=route.request.url.replace("/prefix/", "/"))
            else:
                route.abort()

        tab.page.route("**/*", only_the_service)
        tab.page.goto(f"{service.url}/prefix/docs")
        tab.page.click("button.authorize")
        tab.page.fill(".modal-ux input", TOKEN)
        tab.page.click(".modal-ux button.authorize")
        tab.page.click(".modal-ux .btn-done")
        tab.page.click("[id$=-list_streams] .opblock-summary-control")
        tab.page.click(".try-out__btn")
        tab.page.click("button.execute")
        tab.sees(".live-responses-table", re.compile(r'"streams": \[\]'))
        assert service.get(f"{service.url}/v1/map").status_code == 401
        service.headers["authorization"] = f"Bearer {TOKEN}"
        assert service.get(f"{service.url}/redoc").status_code == 404
