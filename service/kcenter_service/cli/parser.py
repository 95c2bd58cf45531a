"""The command line's grammar."""

import argparse
import contextlib
import math
import os
from pathlib import Path

from kcenter_service.cli.columns import add_column_flags, add_file_argument
from kcenter_service.cli.job_grammar import METRICS, add_fair, add_kernel


def _add_url(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--url", help="the service (default: KCENTER_URL, or port 8000 here)")


def _add_topic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topic", help="the events topic (default: kcenter.events)")
    parser.add_argument(
        "--config",
        type=Path,
        default=os.environ.get("KCENTER_CONFIG") or None,
        metavar="FILE",
        help="settings in TOML; flags and KCENTER_* variables override them",
    )


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _add_stream_settings(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    stream = parser.add_argument_group("the stream's settings")
    stream.add_argument("-k", type=int, help="the number of centres")
    stream.add_argument("--epsilon", type=float, help="the slack in the guarantee")
    stream.add_argument("--outliers", type=int, help="how many far points the radius may ignore")
    stream.add_argument("--mode", choices=["full", "compact"], help="compact keeps only a sketch")
    stream.add_argument("--metric", choices=METRICS)
    stream.add_argument("--ttl", type=float, metavar="SECONDS", help="for rows with no expiry")
    stream.add_argument("--timezone", metavar="ZONE", help="for times without a zone")
    return stream


def _add_publish(publish: argparse.ArgumentParser) -> None:
    add_file_argument(publish)
    publish.add_argument("--stream", required=True, metavar="NAME")
    target = publish.add_mutually_exclusive_group()
    _add_url(target)
    target.add_argument("--kafka", metavar="HOST:PORT", help="produce to Kafka instead")
    _add_topic(publish)
    add_column_flags(publish, events=True)
    timing = _add_stream_settings(publish).add_mutually_exclusive_group()
    timing.add_argument(
        "--clock",
        choices=["wall", "event"],
        help="default for a new stream: event if the file begins in the past, else wall",
    )
    timing.add_argument(
        "--speed",
        type=_positive,
        metavar="FACTOR",
        help="send the rows as if they happened now, this many times as fast",
    )


def _add_replay(replay: argparse.ArgumentParser) -> None:
    add_file_argument(replay)
    replay.add_argument("--stream", metavar="NAME", help="which, if the file holds several")
    moments = replay.add_mutually_exclusive_group()
    moments.add_argument(
        "--steps", type=int, metavar="N", help="how many answers (default: 20; for a plot, 400)"
    )
    moments.add_argument("--every", type=_positive, metavar="SECONDS", help="between answers")
    replay.add_argument("--json", action="store_true", help="print each answer as a line of JSON")
    replay.add_argument("--plot", type=Path, metavar="OUT.png", help="draw the answers")
    add_column_flags(replay, events=True)
    _add_stream_settings(replay)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kcenter", description="Keeps k good centres over a stream of points that expire."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="run the service on simulated city orders")
    demo.add_argument("--port", type=int, help="default: 8000")
    demo.add_argument("-k", type=int, default=10, help="the number of vehicles (default: 10)")
    demo.add_argument("--mode", choices=["full", "compact"], default="full", help="default: full")
    demo.add_argument("--seconds", type=float, help="stop after this long (default: at Ctrl-C)")

    serve = commands.add_parser("serve", help="run the service")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 8000")
    serve.add_argument(
        "--data-dir", type=Path, metavar="DIR", help="for stored data (default: kcenter-data)"
    )
    serve.add_argument(
        "--store", metavar="DIR|URL", help="keep checkpoints here instead, such as s3://BUCKET/PATH"
    )
    serve.add_argument(
        "--memory-budget", metavar="SIZE", help="such as 4GiB (default: half of all)"
    )
    serve.add_argument("--log-format", choices=["text", "json"], help="default: text")
    serve.add_argument(
        "--allow-anonymous",
        action="store_const",
        const=True,
        help="listen beyond loopback although KCENTER_TOKEN is not set",
    )
    serve.add_argument("--kafka", metavar="HOST:PORT", help="use Kafka, not the embedded log")
    _add_topic(serve)
    serve.add_argument("--partitions", type=int, help="of a topic that is created (default: 4)")
    serve.add_argument("--advertise", metavar="URL", help="where other replicas find this one")
    serve.add_argument(
        "--peers", metavar="LIST", help="their networks or host names (default: loopback)"
    )
    serve.add_argument(
        "--skip-lost-records",
        action="store_const",
        const=True,
        help="go on even though the log has lost records that no checkpoint covers",
    )

    _add_publish(commands.add_parser("publish", help="send a file's rows to a stream"))
    _add_replay(commands.add_parser("replay", help="cluster a file over its own time, no server"))
    add_fair(commands.add_parser("fair", help="choose centres from a file, with quotas by group"))
    add_kernel(commands.add_parser("kernel", help="find clusters of any shape in a file"))

    check = commands.add_parser("check", help="show how a bound topic's records would be read")
    check.add_argument("--kafka", metavar="HOST:PORT", help="default: from the config file")
    check.add_argument("--records", type=int, default=5, metavar="N", help="default: the latest 5")
    _add_topic(check)

    centers = commands.add_parser("centers", help="print a stream's centres")
    centers.add_argument("stream", metavar="NAME")
    _add_url(centers)
    centers.add_argument(
        "--effort",
        type=float,
        default=0,
        metavar="SECONDS",
        help="search this long for a better answer",
    )
    centers.add_argument("--json", action="store_true", help="print the service's answer as it is")
    return parser
