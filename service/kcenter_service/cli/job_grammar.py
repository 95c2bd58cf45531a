"""The grammar of `kcenter fair` and `kcenter kernel`."""

import argparse
from pathlib import Path

from kcenter_service.cli.columns import add_column_flags, add_file_argument

# Spelt out, since importing the library would make `--help` slow.
METRICS = ["euclidean", "manhattan", "haversine", "cosine"]


def _quota(text: str) -> tuple[str, int | list[int | None]]:
    group, equals, amount = text.rpartition("=")
    try:
        if not equals:
            raise ValueError
        if ":" not in amount:
            return group, int(amount)
        least, most = (int(end) if end else None for end in amount.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError("write GROUP=COUNT, or GROUP=LEAST:MOST") from None
    return group, [least, most]


def _add_common(parser: argparse.ArgumentParser, metric: str) -> None:
    add_file_argument(parser)
    parser.add_argument(
        "--metric",
        choices=METRICS,
        help=f"default: haversine for lon and lat, else {metric}",
    )
    parser.add_argument("--seed", type=int, help="drives all that is random")
    parser.add_argument("--output", type=Path, metavar="OUT.csv", help="write each row's cluster")
    parser.add_argument("--json", action="store_true", help="print the whole result, as a job's")
    add_column_flags(parser)


def add_fair(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, required=True, help="the number of centres")
    parser.add_argument(
        "--quota",
        type=_quota,
        action="append",
        metavar="GROUP=N",
        help="a count, or LEAST:MOST; repeat it for each group (default: all in proportion)",
    )
    parser.add_argument("--tolerance", type=float, help="how far from proportion, from 0 to 1")
    parser.add_argument("--scale", choices=["standard", "minmax"], help="scale each column first")
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="to polish (default: 1)"
    )
    _add_common(parser, "euclidean")


def add_kernel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", "--n-clusters", type=int, required=True, metavar="N")
    parser.add_argument("--preset", choices=["default", "paper"], help="default: default")
    parser.add_argument(
        "--sample-size", type=int, metavar="ROWS", help="for kernels (default: 3000)"
    )
    for axis, about in {"columns": "z-score the columns", "rows": "give rows unit length"}.items():
        parser.add_argument(f"--scale-{axis}", action=argparse.BooleanOptionalAction, help=about)
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="draw the clusters")
    _add_common(parser, "columns are features, and are z-scored")
