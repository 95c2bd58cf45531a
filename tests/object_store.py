"""A real S3-compatible server, SeaweedFS, on loopback."""

import contextlib
import json
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.broker.kafka import free_port
from tests.harness import eventually

WEED = shutil.which("weed") or Path(__file__).parents[1] / ".cache/seaweedfs/bin/weed"


def missing_server():
    return None if Path(WEED).exists() else "needs SeaweedFS (docs/development.md)"


def _made_bucket(filer):
    with contextlib.suppress(httpx.TransportError):
        return httpx.put(f"{filer}/buckets/kcenter/first", content=bytes(100_000)).is_success
    return False


def _answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url).status_code == 403
    return False


@contextlib.contextmanager
def running_object_store():
    """Gives the variables that lead to it. It has the bucket `kcenter`."""
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {"name": "kcenter", "credentials": credentials, "actions": ["Admin"]}
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    with tempfile.TemporaryDirectory(prefix="kcenter-s3-") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [WEED, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += ["-s3.config=s3.json", "-volume.max=100", "-master.volumeSizeLimitMB=256"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.raftHashicorp"]
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        url = f"http://127.0.0.1:{ports['s3.port']}"
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                eventually(lambda: _made_bucket(f"http://127.0.0.1:{ports['filer.port']}"), 90)
                eventually(lambda: _answers(url))
                yield {
                    "AWS_ENDPOINT_URL": url,
                    "AWS_ALLOW_HTTP": "true",
                    "AWS_ACCESS_KEY_ID": key,
                    "AWS_SECRET_ACCESS_KEY": secret,
                }
            finally:
                server.kill()
