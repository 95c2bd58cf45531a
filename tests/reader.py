"""Follows a page of the docs as its reader would, one shell block after another."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.broker.kafka import free_port
from tests.harness import eventually

ROOT = Path(__file__).parent.parent
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
METRES = re.compile(r"(\d[\d,]*) m\b")
PATIENCE_S = 240  # a first start compiles


def metres(text):
    return [int(number.replace(",", "")) for number in METRES.findall(text)]


def line_matches(shown, printed):
    """`…` stands for any text. Spacing is free, and distances may be off by 2%."""
    shown, printed = (" ".join(line.split()) for line in (shown, printed))
    pattern = ".*".join(map(re.escape, METRES.sub("N m", shown).split("…")))
    if not re.fullmatch(pattern, METRES.sub("N m", printed)):
        return False
    distances = metres(shown)
    return metres(printed)[: len(distances)] == pytest.approx(distances, rel=0.02)


def is_excerpt(shown, printed):
    """Whether the lines shown were all printed, in their order."""
    rest = iter(printed.splitlines())
    return all(any(line_matches(line, each) for each in rest) for line in shown.splitlines())


class Terminal:
    """A shell that runs one block."""

    def __init__(self, script, folder, environment, log):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", script],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, shown):
        def has_printed():
            assert self.process.poll() is None, self.output
            return is_excerpt(shown, self.output)

        eventually(has_printed, PATIENCE_S)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        self.process.wait(PATIENCE_S)
        assert "Traceback" not in self.output

    def close(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Reader:
    """Runs a page's blocks in order, and compares each one's output with the text block after it.

    Only the ports differ from the page. The folder is like a clone in which `make install` has
    run: its .venv has the programs of the environment that runs the tests.
    """

    def __init__(self, page, folder, kafka_port=9092):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        ports = {"8000": port, "9092": kafka_port}
        text = (ROOT / page).read_text()
        self.text = re.sub(r"(?<=:)(8000|9092)\b", lambda found: str(ports[found[0]]), text)
        self._steps = STEP.findall(self.text)
        self._terminals = []
        self._folder = folder
        for name in ("Makefile", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, folder)
        (folder / ".venv").mkdir()
        (folder / ".venv/bin").symlink_to(Path(sys.executable).parent)
        (folder / ".venv/base").touch()
        # `make test ARGS=…` would hand its arguments on to `make demo`.
        inherited = {n: v for n, v in os.environ.items() if not re.match("KCENTER_|MAKE|ARGS$", n)}
        self._environment = inherited | {
            "KCENTER_PORT": str(port),
            "PYTHONPATH": f"{ROOT / 'algorithms'}{os.pathsep}{ROOT / 'service'}",
            "TMPDIR": str(folder),
        }

    def _open_terminal(self):
        script, shown = self._steps.pop(0)
        log = self._folder / f"terminal-{len(self._terminals)}.log"
        terminal = Terminal(f". .venv/bin/activate\n{script}", self._folder, self._environment, log)
        self._terminals.append(terminal)
        return terminal, shown

    def run(self):
        """Run the next block to its end, and return what it printed."""
        terminal, shown = self._open_terminal()
        assert terminal.process.wait(PATIENCE_S) == 0, terminal.output
        assert is_excerpt(shown, terminal.output), f"{terminal.output}\nlacks\n{shown}"
        return terminal.output

    def start(self):
        """Leave the next block running, once it has printed what the page shows."""
        terminal, shown = self._open_terminal()
        terminal.wait_for(shown)
        return terminal

    def pass_over(self):
        """Return the next block without running it."""
        return self._steps.pop(0)[0]

    def close(self):
        for terminal in self._terminals:
            terminal.close()

    def is_at_the_end(self):
        return not self._steps


@contextlib.contextmanager
def following(page, folder, **options):
    with contextlib.closing(Reader(page, folder, **options)) as reader:
        yield reader
        assert reader.is_at_the_end(), "the page has more commands than the test follows"
