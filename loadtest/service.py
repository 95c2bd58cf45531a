"""`kcenter serve` as a process of its own, so that its CPU time is all its own."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import httpx
import psutil

KCENTER = [sys.executable, "-m", "kcenter_service"]


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


@contextlib.contextmanager
def running(*command: str) -> Iterator[tuple[psutil.Process, httpx.Client]]:
    """A server that logs its address once it is ready."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(filter(None, map(re.compile(r"http://\S+").search, process.stderr)))[0]
            with httpx.Client(base_url=f"{url}/v1/streams/", timeout=60) as client:
                yield psutil.Process(process.pid), client
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[tuple[psutil.Process, httpx.Client]]:
    with tempfile.TemporaryDirectory() as folder:
        command = *KCENTER, "serve", "--port", "0", "--data-dir", folder, *arguments
        with running(*command) as server:
            yield server


def wait_for_offsets(client: httpx.Client, stream: str, total: int) -> None:
    """Ask for the centres ten times a second, as a busy user would, until they cover the log."""
    while sum(client.get(f"{stream}/centers").json().get("offsets", {}).values()) < total:
        time.sleep(0.1)
