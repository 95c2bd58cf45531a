"""`kcenter serve` as a process of its own, so that its CPU time is all its own."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

import httpx
import psutil

KCENTER = [sys.executable, "-m", "kcenter_service"]

Server = tuple[psutil.Process, httpx.Client]


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


@contextlib.contextmanager
def running(*command: str) -> Iterator[Server]:
    """A server that logs its address once it is ready."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(filter(None, map(re.compile(r"http://\S+").search, process.stderr)))[0]
            # The rest of its log is read too, or a full pipe would stop it.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            with httpx.Client(base_url=f"{url}/v1/streams/", timeout=60) as client:
                yield psutil.Process(process.pid), client
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        command = *KCENTER, "serve", "--port", "0", "--data-dir", folder, *arguments
        with running(*command) as server:
            yield server


def serving_kafka(
    servers: str, topic: str, *arguments: str
) -> contextlib.AbstractContextManager[Server]:
    """With a session long enough that it keeps its partitions while it is frozen."""
    os.environ["KCENTER_SESSION_TIMEOUT"] = "300"
    return serving("--kafka", servers, "--topic", topic, *arguments)


@contextlib.contextmanager
def frozen(process: psutil.Process) -> Iterator[None]:
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def url_of(client: httpx.Client) -> str:
    return str(client.base_url).removesuffix("/v1/streams/")


def run_job(client: httpx.Client, query: str, body: bytes) -> None:
    url = f"{url_of(client)}/v1/jobs"
    job = client.post(f"{url}?{query}", content=body).raise_for_status().json()["id"]
    while not client.get(f"{url}/{job}").json()["finished_at"]:
        time.sleep(0.05)
    client.get(f"{url}/{job}/result").raise_for_status()


def wait_for_offsets(client: httpx.Client, stream: str, total: int) -> None:
    """Ask for the centres ten times a second, as a busy user would, until they cover the log."""
    while sum(client.get(f"{stream}/centers").json().get("offsets", {}).values()) < total:
        time.sleep(0.1)
