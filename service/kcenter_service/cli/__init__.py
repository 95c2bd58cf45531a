"""The `kcenter` command. Each subcommand imports what it needs, so the light ones start fast."""

import importlib
import sys

from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.logs import set_up_logging
from kcenter_service.cli.output import printing
from kcenter_service.cli.parser import parse


def main(argv: list[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    set_up_logging()
    try:
        with printing():
            importlib.import_module(f"{__name__}.{arguments.command}").run(arguments)
    except CommandError as error:
        print(f"kcenter: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
