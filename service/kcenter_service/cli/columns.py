"""The flags that name a file's columns. The reader is slow to import, so that waits until used."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kcenter_service.cli.errors import CommandError

if TYPE_CHECKING:
    from kcenter_service.files import ColumnChoice

_SHOWN_NAMES = 8


class _Joined(argparse.Action):
    """A flag that is given twice adds to its list."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: object, flag: object = None
    ) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, f"{earlier},{values}" if earlier else values)


def add_file_argument(parser: argparse.ArgumentParser) -> None:
    about = "CSV, TSV, JSON Lines or Parquet; may be gzipped; - is standard input"
    parser.add_argument("file", type=Path, metavar="FILE", help=about)


def add_column_flags(parser: argparse.ArgumentParser, events: bool = False) -> None:
    """`events` adds the columns that only a stream has: times and payloads."""
    flags = parser.add_argument_group("columns, where their names are not the usual ones")
    several = {
        "--coords": "the position's columns, or one column of lists",
        "--group": "several are joined into one label",
        "--ignore": "columns to leave out",
    }
    single = {"--id": "names each point", "--lon": "degrees east", "--lat": "degrees north"}
    if events:
        single["--timestamp"] = "when each row happened"
        single["--expires-at"] = "when each point expires"
        single["--payload"] = "comes back with the point"
    for flag, about in several.items():
        flags.add_argument(flag, action=_Joined, metavar="A,B,…", help=about)
    for flag, about in single.items():
        flags.add_argument(flag, metavar="NAME", help=about)
    if events:
        flags.add_argument("--ttl-column", metavar="NAME", help="each point's lifetime, in seconds")
        flags.add_argument(
            "--times",
            choices=["epoch", "spreadsheet", "day-first", "month-first"],
            help="how to read times such as 45322 or 01/02/2024",
        )


def column_choice(arguments: argparse.Namespace) -> "ColumnChoice":
    from kcenter_service.files import ColumnChoice

    return ColumnChoice.from_options(vars(arguments))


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
    from kcenter_service.files import FileError

    try:
        yield
    except FileError as error:
        raise CommandError(f"{'standard input' if str(path) == '-' else path}: {error}") from None
