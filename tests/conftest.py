import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def need(present, reason):
    """Skip for want of something that a user may lack. In CI nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("KCENTER_TEST_DATA", ROOT.parent / "shared" / "data"))
    need(folder.is_dir(), "needs the real data sets: set KCENTER_TEST_DATA (docs/development.md)")
    return folder
