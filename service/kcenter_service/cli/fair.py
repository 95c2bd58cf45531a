"""`kcenter fair`."""

import argparse
import sys

import msgspec

from kcenter_service.cli.local_job import load, showing_progress, write_rows
from kcenter_service.cli.tables import aligned, position, printable, proof
from kcenter_service.jobs.fair import Fair, FairResult


def _tables(result: FairResult) -> str:
    centers = [["id", "group", "size", "coords"]]
    for center in result.centers:
        names = printable(center.id), printable(center.group)
        centers.append([*names, str(center.size), position(center.coords or [])])
    groups = [["group", "centres", "quota"]]
    for group, (least, most) in result.quotas.items():
        quota = str(least) if least == most else f"{least} to {most}"
        groups.append([printable(group), str(result.counts[group]), quota])
    return f"{aligned(centers)}\n\n{aligned(groups)}\n"


def run(arguments: argparse.Namespace) -> None:
    arguments.quotas = arguments.quota and dict(arguments.quota)
    task, data = load(Fair, arguments)
    with showing_progress() as progress:
        result = task.run(data, progress)
    centers = [center.id for center in result.centers]
    rows = zip(result.ids, data.groups or [], map(centers.__getitem__, result.labels), strict=True)
    write_rows(arguments.output, ["id", "group", "center"], rows)
    for note in result.notes:
        print(note, file=sys.stderr)
    if arguments.json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
        return
    scaled = " in scaled units" * bool(task.scale)
    print(_tables(result))
    print(f"{len(data):,} points, {proof(result.radius, result.lower_bound, task.metric)}{scaled}")
