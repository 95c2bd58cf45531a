"""Runs a job on a file, with no server."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from tqdm import tqdm

from kcenter.compiled import on_first_compilation
from kcenter_service.cli.columns import column_choice, print_columns, reading
from kcenter_service.cli.errors import CommandError
from kcenter_service.config.flags import given_flags
from kcenter_service.files import write_csv
from kcenter_service.jobs.data import Data
from kcenter_service.jobs.fair import Fair
from kcenter_service.jobs.kernel import Kernel
from kcenter_service.jobs.submission import read_file

Task = TypeVar("Task", Fair, Kernel)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CommandError(str(error)) from None


def load(kind: type[Task], arguments: argparse.Namespace) -> tuple[Task, Data]:
    """The task that the flags describe, and the file's points, checked against it."""
    if (output := arguments.output) is not None:
        if output.exists() and arguments.file.exists() and output.samefile(arguments.file):
            raise CommandError("--output names the input, which it would overwrite")
        if output.suffix.lower() not in ("", ".csv", ".txt"):
            raise CommandError(f"--output writes CSV, not {output.suffix}; name it OUT.csv")
    with _refusing():
        task = msgspec.convert(given_flags(kind, arguments), kind)
        with reading(arguments.file):
            data, columns = read_file(task, arguments.file, column_choice(arguments))
        print_columns(columns)
        task.check(data)
    return task, data


@contextmanager
def showing_progress() -> Iterator[Callable[[float], object]]:
    notice = "compiling the kernels; this happens once and takes up to half a minute"
    layout = "{percentage:3.0f}%|{bar}| {elapsed}"
    with (
        _refusing(),
        tqdm(total=1.0, bar_format=layout, disable=None, leave=False) as bar,
        on_first_compilation(lambda: tqdm.write(notice, file=sys.stderr)),
    ):
        yield lambda fraction: bar.update(fraction - bar.n)


def write_rows(path: Path | None, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    try:
        if path is not None:
            with path.open("w", newline="", encoding="utf-8") as out:
                write_csv(out, header, rows)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
