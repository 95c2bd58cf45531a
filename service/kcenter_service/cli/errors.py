"""How a command gives up."""

import importlib.util


class CommandError(Exception):
    """Ends a command with one line of explanation, no traceback and the exit status 1."""


def check_can_plot() -> None:
    """Call it before the work, so that none is wasted."""
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: pip install matplotlib")
