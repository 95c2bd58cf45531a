"""What the commands that read a file share: its columns, and its faults."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kcenter_service.cli.errors import CommandError
from kcenter_service.config.flags import given_flags
from kcenter_service.files import ColumnChoice, FileError

_SHOWN_NAMES = 8


def column_choice(arguments: argparse.Namespace) -> ColumnChoice:
    return ColumnChoice(**given_flags(ColumnChoice, arguments)).split_at_commas()


def print_columns(columns: Mapping[str, Sequence[str]]) -> None:
    """On standard error, which leaves standard output to the result."""
    taken = (f"{role} = {_listed(names)}" for role, names in columns.items() if names)
    print("columns: " + "; ".join(taken), file=sys.stderr)


def _listed(names: Sequence[str]) -> str:
    if len(names) > _SHOWN_NAMES:
        return f"{_listed(names[:3])}, … {names[-1]!r} ({len(names)} columns)"
    return ", ".join(map(repr, names))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a fault of the file into the command's last line."""
    try:
        yield
    except FileError as error:
        raise CommandError(f"{'standard input' if str(path) == '-' else path}: {error}") from None
