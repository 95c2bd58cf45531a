import importlib.util
import shutil

import pytest

from tests.conftest import need
from tests.harness import running_service
from tests.web.tab import Tab

_BROWSERS = "chromium", "chromium-browser", "google-chrome"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    need(path, "needs Chromium on PATH")
    need(importlib.util.find_spec("playwright"), "needs playwright: pip install playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def tab(browser):
    """Every test also checks that the page kept to its service and logged no error."""
    with browser.new_context(has_touch=True) as context:
        tab = Tab(context.new_page())
        yield tab
    assert tab.errors == []
    assert [url for url in tab.requests if not url.startswith(tuple(tab.origins))] == []


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(data_dir=tmp_path_factory.mktemp("data")) as service:
        yield service
