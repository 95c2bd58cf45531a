"""The `kcenter` command. Each subcommand imports what it needs, so the light ones start fast."""

import gc
import importlib
import io
import os
import sys

from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.logs import set_up_logging
from kcenter_service.cli.parser import parse

# A batch is thousands of short-lived records. At its default threshold the collector
# would scan each of them several times, and find nothing.
_GC_THRESHOLD = 50_000


def main(argv: list[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    set_up_logging()
    gc.set_threshold(_GC_THRESHOLD)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may be narrow
    try:
        importlib.import_module(f"{__name__}.{arguments.module}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has left, and Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except CommandError as error:
        print(f"kcenter: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
