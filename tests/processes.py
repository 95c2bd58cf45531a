"""`kcenter serve` as a process that can be killed and frozen."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

import httpx

from tests.broker.kafka import free_port
from tests.harness import Service, eventually


class Process(Service):
    """Keeps its port and its output when it is started again."""

    def __init__(self, **settings):
        port = free_port()
        super().__init__(f"http://127.0.0.1:{port}")
        variables = {f"KCENTER_{name.upper()}": str(value) for name, value in settings.items()}
        self.environment = os.environ | variables | {"KCENTER_PORT": str(port)}
        self._output = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115

    def start(self):
        command = [sys.executable, "-m", "kcenter_service", "serve"]
        self.process = subprocess.Popen(command, env=self.environment, stderr=self._output)

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def is_ready(self):
        assert self.process.poll() is None, self.output
        with contextlib.suppress(httpx.TransportError):
            return self.get(f"{self.url}/readyz").is_success
        return False

    def wait_until_ready(self):
        eventually(self.is_ready, seconds=120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def running_process(**settings):
    with Process(**settings) as process:
        process.start()
        try:
            process.wait_until_ready()
            yield process
        finally:
            process.kill()
