import os
import uuid
from pathlib import Path

import pytest

from tests.broker.kafka import missing_tool, running_broker
from tests.harness import Clock
from tests.object_store import missing_server, running_object_store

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


@pytest.fixture(scope="session")
def broker():
    need(not (reason := missing_tool()), reason)
    with running_broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def object_store():
    need(not (reason := missing_server()), reason)
    with running_object_store() as variables:
        yield variables


@pytest.fixture
def bucket(object_store, monkeypatch):
    """A place of the test's own, with its credentials in the environment."""
    for name, value in object_store.items():
        monkeypatch.setenv(name, value)
    return f"s3://kcenter/{uuid.uuid4().hex}"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def kafka(broker, tmp_path):
    """Settings for a topic of the test's own."""
    topic = f"test-{uuid.uuid4().hex}"
    return {"kafka": broker.servers, "topic": topic, "data_dir": tmp_path, "session_timeout": 3}


@pytest.fixture(params=["sqlite", "kafka"])
def log(request, tmp_path):
    """Settings for each of the two logs."""
    return {"data_dir": tmp_path} if request.param == "sqlite" else request.getfixturevalue("kafka")
