"""The command line's grammar.

Most flags come from the fields of models that are slow to import, so only the chosen command's
flags are built.
"""

import argparse
import contextlib
import math
import os
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from kcenter_service.config.flags import add_flags
lazy from kcenter_service.config.columns import POINT_ROLES, ColumnChoice
lazy from kcenter_service.config.server import Settings
lazy from kcenter_service.config.stream import Placement, StreamSettings
lazy from kcenter_service.jobs.fair import Fair
lazy from kcenter_service.jobs.kernel import Kernel
lazy from kcenter_service.jobs.solve import Solve


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _seats(text: str) -> float:
    """A count, or a share: 0.4 or 40%."""
    if text.endswith("%"):
        return float(text[:-1]) / 100
    return float(text) if "." in text else int(text)


def _quota(text: str) -> tuple[str, object]:
    with contextlib.suppress(ValueError):
        group, amount = text.rsplit("=", 1)
        if ":" not in amount:
            return group, amount if amount == "proportional" else _seats(amount)
        least, most = (_seats(end) if end else None for end in amount.split(":"))
        return group, [least, most]
    raise argparse.ArgumentTypeError("write GROUP=COUNT, GROUP=40% or GROUP=LEAST:MOST")


def _add_url(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--url", help="The service. Default: KCENTER_URL, or port 8000 here.")


def _add_settings(parser: ArgumentParser, only: list[str] | None = None) -> None:
    add_flags(parser, Settings, only)
    about = "Settings in TOML. Flags and KCENTER_* variables override them."
    default = os.environ.get("KCENTER_CONFIG") or None
    parser.add_argument("--config", type=Path, default=default, metavar="FILE", help=about)


def _add_file(parser: ArgumentParser, points_only: bool = False, optional: bool = False) -> None:
    about = "CSV, JSON, GeoJSON, Parquet or .npy, which may be gzipped. - is standard input."
    nargs = "?" if optional else None
    parser.add_argument("file", type=Path, nargs=nargs, metavar="FILE", help=about)
    only = {*POINT_ROLES, "ignore"} if points_only else None
    group = parser.add_argument_group("how to read the file")
    add_flags(group, ColumnChoice, only)


def _add_places(parser: argparse._ActionsContainer) -> None:
    about = "The only places where centres may stand, such as stations."
    parser.add_argument("--sites", type=Path, metavar="FILE", help=about)
    about = "Centres that serve too, never move, and come on top of k, such as depots."
    parser.add_argument("--fixed", type=Path, metavar="FILE", help=about)


def _add_job(parser: ArgumentParser, task: type, file_is_optional: bool = False) -> None:
    _add_file(parser, points_only=True, optional=file_is_optional)
    add_flags(parser, task)
    parser.set_defaults(module="local_job")
    parser.add_argument("--output", type=Path, metavar="OUT.csv", help="Write each row's cluster.")
    parser.add_argument("--json", action="store_true", help="Print the whole result, as a job's.")


def _demo(parser: ArgumentParser) -> None:
    stream_defaults = StreamSettings().model_dump(include={"k", "mode"})
    add_flags(parser, Settings, only=["port", "map_tiles", "map_attribution"])
    add_flags(parser, StreamSettings, only=stream_defaults)
    parser.set_defaults(**stream_defaults)
    about = "Where the vehicles stand. Default: anywhere."
    parser.add_argument("--placement", choices=get_args(Placement), help=about)
    add_flags(parser, StreamSettings, only=["slack"])
    _add_places(parser)
    parser.add_argument("--seconds", type=float, help="Stop after this long, not at Ctrl-C.")


def _generate(parser: ArgumentParser) -> None:
    about = (
        "Eight hours of the demo's orders, or stations across its city, as CSV; or two days of "
        "articles with embeddings, as JSON Lines."
    )
    parser.add_argument("kind", choices=["orders", "stations", "articles"], help=about)


def _publish(parser: ArgumentParser) -> None:
    _add_file(parser)
    parser.add_argument("--stream", required=True, metavar="NAME")
    target = parser.add_mutually_exclusive_group()
    _add_url(target)
    add_flags(target, Settings, only=["kafka"])
    _add_settings(parser, only=["topic"])
    note = "A new stream takes the event clock if the file begins in the past."
    stream = parser.add_argument_group("the stream's settings", note)
    add_flags(stream, StreamSettings, skip=["clock"])
    _add_places(stream)
    timing = stream.add_mutually_exclusive_group()
    add_flags(timing, StreamSettings, only=["clock"])
    about = "Send the rows as if they happened now, this many times as fast."
    timing.add_argument("--speed", type=_positive, metavar="FACTOR", help=about)


def _replay(parser: ArgumentParser) -> None:
    _add_file(parser)
    parser.add_argument("--stream", metavar="NAME", help="Which, if the file holds several.")
    moments = parser.add_mutually_exclusive_group()
    about = "How many answers. Default: 20, or 400 for a plot."
    moments.add_argument("--steps", type=int, metavar="N", help=about)
    moments.add_argument("--every", type=_positive, metavar="SECONDS", help="Between answers.")
    parser.add_argument("--json", action="store_true", help="Print each answer as a line of JSON.")
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="Draw the answers.")
    stream = parser.add_argument_group("the stream's settings")
    add_flags(stream, StreamSettings, skip=["clock"])
    _add_places(stream)


def _solve(parser: ArgumentParser) -> None:
    _add_job(parser, Solve, file_is_optional=True)
    _add_places(parser)
    about = (
        "Travel times or the like, in place of distances: a row for each point and a column for "
        "each site, or the columns from, to and cost. The other files then need only ids."
    )
    parser.add_argument("--costs", type=Path, metavar="FILE", help=about)


def _fair(parser: ArgumentParser) -> None:
    _add_job(parser, Fair)
    dates = parser.add_argument_group("how to read dates, with --metric gower")
    add_flags(dates, ColumnChoice, {"times", "time_format", "repeated_hour"})
    add_flags(dates, StreamSettings, {"timezone"})
    about = (
        "A count, a share such as 40%%, or LEAST:MOST. Repeat it for each group. With several "
        "--group columns: COLUMN=GROUP=N, or COLUMN=proportional. Default: all in proportion."
    )
    parser.add_argument("--quota", type=_quota, action="append", metavar="GROUP=N", help=about)
    about = "Write the chosen rows, with all their columns."
    parser.add_argument("--chosen", type=Path, metavar="OUT.csv", help=about)


def _kernel(parser: ArgumentParser) -> None:
    _add_job(parser, Kernel)
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="Draw the clusters.")


def _check(parser: ArgumentParser) -> None:
    _add_settings(parser, only=["kafka", "topic"])
    parser.add_argument("--records", type=int, default=5, metavar="N", help="Default: the last 5.")


def _centers(parser: ArgumentParser) -> None:
    parser.add_argument("stream", metavar="NAME")
    _add_url(parser)
    about = "Search this long for a better answer."
    parser.add_argument("--effort", type=float, default=0, metavar="SECONDS", help=about)
    parser.add_argument("--json", action="store_true", help="Print the service's answer as it is.")


def _plan(parser: ArgumentParser) -> None:
    parser.add_argument("stream", metavar="NAME")
    _add_url(parser)
    question = parser.add_mutually_exclusive_group()
    about = "So many centres, or each count in a range. Default: the stream's k."
    question.add_argument("-k", metavar="N|FIRST:LAST", help=about)
    about = "The fewest centres that reach this far. On a map, in metres."
    question.add_argument("--radius", type=float, metavar="N", help=about)
    about = "Only the points that will still be live then: +10m, or a time as in an event."
    parser.add_argument("--at", metavar="TIME", help=about)
    about = "Search this long in all. Default: 2."
    parser.add_argument("--effort", type=float, metavar="SECONDS", help=about)
    about = "Give the witnesses that prove each bound."
    parser.add_argument("--certificate", action="store_true", default=None, help=about)
    parser.add_argument("--json", action="store_true", help="Print the service's answer as it is.")


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "demo": ("run the service on simulated city orders", _demo),
    "generate": ("print a made-up file to try the other commands on", _generate),
    "serve": ("run the service", _add_settings),
    "publish": ("send a file's rows to a stream", _publish),
    "replay": ("cluster a file over its own time, no server", _replay),
    "solve": ("choose the best centres for a file, with a proof", _solve),
    "fair": ("choose centres from a file, with quotas by group", _fair),
    "kernel": ("find clusters of any shape in a file", _kernel),
    "check": ("show how a bound topic's records would be read", _check),
    "centers": ("print a stream's centres", _centers),
    "plan": ("ask what another k or a radius would mean for a stream", _plan),
}
_ALIASES = {"centers": ["centres"]}


def parse(argv: list[str]) -> argparse.Namespace:
    about = "Keeps k good centres over a stream of points that expire."
    parser = ArgumentParser(prog="kcenter", description=about)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_arguments) in _COMMANDS.items():
        aliases = _ALIASES.get(name, [])
        command = commands.add_parser(name, aliases=aliases, help=summary)
        command.set_defaults(module=name)  # the one in this package that runs it
        if argv and argv[0] in (name, *aliases):
            add_arguments(command)
    return parser.parse_args(_with_bounds_attached(argv))


def _with_bounds_attached(argv: list[str]) -> list[str]:
    """argparse would take the -74,40,-73,41 after `--bounds` for a flag."""
    attached: list[str] = []
    for argument in argv:
        attached.append(
            f"{attached.pop()}={argument}" if attached[-1:] == ["--bounds"] else argument
        )
    return attached
