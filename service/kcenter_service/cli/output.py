"""Standard output that survives a narrow encoding, and a reader such as `head`."""

import importlib.util
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kcenter_service.cli.errors import CommandError


@contextmanager
def printing() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Or Python would fail again, when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def check_can_plot() -> None:
    """Before the work, not after it."""
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: pip install matplotlib")
