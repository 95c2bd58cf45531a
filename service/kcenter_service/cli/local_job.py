"""`kcenter solve`, `fair` and `kernel`: a job on a file, with no server."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
from tqdm import tqdm

from kcenter.compiled import on_first_compilation
from kcenter_service.cli.columns import column_choice, print_columns, reading, warn_of
from kcenter_service.cli.errors import CommandError, check_can_plot
from kcenter_service.cli.places import given_places
from kcenter_service.cli.quotas import given_quotas, quota_rows
from kcenter_service.cli.solved import solved_report
from kcenter_service.cli.tables import aligned, counted, position, printable, proof
from kcenter_service.config.flags import given_flags
from kcenter_service.files import ColumnChoice, Dataset, write_csv
from kcenter_service.files.ids import read_ids
from kcenter_service.files.table import with_kinds
from kcenter_service.jobs.data import Data, rows_of
from kcenter_service.jobs.fair import Fair, FairResult
from kcenter_service.jobs.kernel import Kernel, KernelResult
from kcenter_service.jobs.solve import Solve, SolveResult
from kcenter_service.jobs.submission import read_cost_file, read_file, with_places
from kcenter_service.jobs.worker import Task
lazy from kcenter_service.cli.plot import draw_clusters

_SHOWN_KERNELS = 3
_INPUTS = ("file", "costs", "sites", "fixed")
_OUTPUTS = ("output", "chosen")


class _Runnable[Result](Protocol):
    """A task, with the type of its result."""

    def check(self, data: Data) -> None: ...

    def run(self, data: Data, progress: Callable[[float], object]) -> Result: ...


def run(arguments: argparse.Namespace) -> None:
    outputs = {name: path for name in _OUTPUTS if (path := vars(arguments).get(name))}
    for name, output in outputs.items():
        inputs = filter(None, map(vars(arguments).get, _INPUTS))
        if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
            raise CommandError(f"--{name} names the input, which it would overwrite")
        if output.suffix.lower() not in ("", ".csv", ".txt"):
            raise CommandError(f"--{name} writes CSV, not {output.suffix}; name it OUT.csv")
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise CommandError("--output and --chosen name the same file")
    run_job = {"solve": _run_solve, "fair": _run_fair, "kernel": _run_kernel}[arguments.command]
    try:
        run_job(arguments)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _run_solve(arguments: argparse.Namespace) -> None:
    task = msgspec.convert(given_flags(Solve, arguments), Solve)
    if (task.k is None) == (task.radius is None):
        raise CommandError("give either -k or --radius")
    if arguments.costs is not None:
        data = _cost_data(arguments)
    elif arguments.file is not None:
        data = with_places(task, _file_data(task, arguments), given_places(arguments))
    else:
        raise CommandError("give a FILE of points, or --costs")
    result = _result(task, data)
    _write_rows(arguments.output, ["id", "center", "fixed", "distance", "outlier"], _served(result))
    solved = msgspec.to_builtins(result)
    report = solved_report(solved, counted(len(data), "point"), task.metric, task.radius)
    _print(result, report, arguments.json)


def _cost_data(arguments: argparse.Namespace) -> Data:
    """The other files choose among the costs by id."""
    with reading(arguments.costs):
        data = read_cost_file(arguments.costs)

    def ids_in(
        path: Path | None, known: list[int | str], choice: ColumnChoice | None = None
    ) -> list[int | str] | None:
        if path is None:
            return None
        with reading(path):
            return read_ids(path, known, choice)

    data = data.narrowed(
        ids_in(arguments.file, data.names, column_choice(arguments)),
        ids_in(arguments.sites, data.site_names),
        ids_in(arguments.fixed, data.site_names),
    )
    data.check_labels()
    size = f"from {counted(len(data), 'point')} to {counted(len(data.site_names), 'site')}"
    no_way = int(np.isinf(np.asarray(data.costs)).sum())
    print(
        f"costs: {size}" + f"; no way for {counted(no_way, 'pair')}" * bool(no_way), file=sys.stderr
    )
    return data


def _served(result: SolveResult) -> Iterator[list[object]]:
    """A centre that stands anywhere goes by its number."""
    serving = result.centers + result.fixed
    names = [number if center.id is None else center.id for number, center in enumerate(serving)]
    outliers = {outlier.id for outlier in result.outliers}
    for id, label, distance in zip(result.ids, result.labels, result.distances, strict=True):
        is_fixed = label is not None and label >= len(result.centers)
        yield [id, None if label is None else names[label], is_fixed, distance, id in outliers]


def _run_fair(arguments: argparse.Namespace) -> None:
    columns = column_choice(arguments).group or []
    quotas = {"quotas": given_quotas(arguments.quota, columns)} if arguments.quota else {}
    task = msgspec.convert(given_flags(Fair, arguments) | quotas, Fair)
    data, dataset = _read(task, arguments, keep_rows=arguments.chosen is not None)
    result = _result(task, data)
    if dataset.rows is not None:
        chosen = rows_of([center.id for center in result.centers], result.ids, "point")
        _write_rows(arguments.chosen, dataset.rows.header, dataset.rows.take(chosen))
    centers = (result.centers[label].id for label in result.labels)
    rows = zip(result.ids, data.groups or [], centers, strict=True)
    _write_rows(arguments.output, ["id", "group", "center"], rows)
    for note in result.notes:
        print(note, file=sys.stderr)
    _print(result, _fair_report(task, result), arguments.json)


def _run_kernel(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        check_can_plot()
    task = msgspec.convert(given_flags(Kernel, arguments), Kernel)
    result = _result(task, data := _file_data(task, arguments))
    _write_rows(arguments.output, ["id", "cluster"], zip(result.ids, result.labels, strict=True))
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    _print(result, _kernel_report(result), arguments.json)
    if arguments.plot and data.points is not None:
        draw_clusters(data.points, result.labels, task.metric, arguments.plot)


def _file_data(task: Task, arguments: argparse.Namespace) -> Data:
    return _read(task, arguments)[0]


def _read(
    task: Task, arguments: argparse.Namespace, keep_rows: bool = False
) -> tuple[Data, Dataset]:
    with reading(arguments.file):
        data, dataset = read_file(task, arguments.file, column_choice(arguments), keep_rows)
    print_columns(with_kinds(dataset.columns, dataset.table))
    warn_of(dataset.skipped)
    return data, dataset


def _result[Result](task: _Runnable[Result], data: Data) -> Result:
    """Shows the progress."""
    task.check(data)
    notice = "compiling the kernels; this happens once and takes about a minute"
    layout = "{percentage:3.0f}%|{bar}| {elapsed}"
    with (
        tqdm(total=1.0, bar_format=layout, disable=None, leave=False) as bar,
        on_first_compilation(lambda: tqdm.write(notice, file=sys.stderr)),
    ):
        return task.run(data, lambda fraction: bar.update(fraction - bar.n))


def _write_rows(path: Path | None, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    try:
        if path is not None:
            with path.open("w", newline="", encoding="utf-8") as out:
                write_csv(out, header, rows)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def _print(result: msgspec.Struct, report: str, as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        print(report)


def _fair_report(task: Fair, result: FairResult) -> str:
    centers = [["id", "group", "size", "coords" if result.centers[0].coords else ""]]
    for center in result.centers:
        names = printable(center.id), printable(center.group)
        centers.append([*names, str(center.size), position(center.coords or [])])
    groups = [["group", "centres", "quota"], *quota_rows(result.quotas, result.counts)]
    scaled = " in scaled units" if task.scale else ""
    quality = proof(result.radius, result.lower_bound, task.metric, "on points, with these quotas")
    line = f"{len(result.ids):,} points, {quality}"
    return f"{aligned(centers)}\n\n{aligned(groups)}\n\n{line}{scaled}"


def _kernel_report(result: KernelResult) -> str:
    sizes = [["cluster", "size"], *([str(n), f"{size:,}"] for n, size in enumerate(result.sizes))]
    line = f"{len(result.ids):,} points in {len(result.balls)} balls"
    if weights := sorted(result.kernel_weights.items(), key=lambda item: -item[1]):
        line += f"; {'converged' if result.converged else 'not converged'} after "
        line += f"{result.iterations} iterations\nheaviest kernels: "
        line += "; ".join(f"{name}: {weight:.2f}" for name, weight in weights[:_SHOWN_KERNELS])
    return f"{aligned(sizes)}\n\n{line}"
