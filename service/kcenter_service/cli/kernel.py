"""`kcenter kernel`."""

import argparse
import sys

import msgspec

from kcenter_service.cli.errors import check_can_plot
from kcenter_service.cli.local_job import load, showing_progress, write_rows
from kcenter_service.cli.tables import aligned
from kcenter_service.jobs.kernel import Kernel, KernelResult

_SHOWN_KERNELS = 3


def _report(result: KernelResult) -> str:
    sizes = [["cluster", "size"], *([str(n), f"{size:,}"] for n, size in enumerate(result.sizes))]
    line = f"{len(result.ids):,} points in {len(result.balls)} balls"
    if weights := sorted(result.kernel_weights.items(), key=lambda item: -item[1]):
        line += f"; {'converged' if result.converged else 'not converged'} after "
        line += f"{result.iterations} iterations\nheaviest kernels: "
        line += "; ".join(f"{name}: {weight:.2f}" for name, weight in weights[:_SHOWN_KERNELS])
    return f"{aligned(sizes)}\n\n{line}"


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        check_can_plot()
    task, data = load(Kernel, arguments)
    with showing_progress() as progress:
        result = task.run(data, progress)
    write_rows(arguments.output, ["id", "cluster"], zip(result.ids, result.labels, strict=True))
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if arguments.json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        print(_report(result))
    if arguments.plot and data.points is not None:
        from kcenter_service.cli.plot import draw_clusters

        draw_clusters(data.points, result.labels, task.metric, arguments.plot)
