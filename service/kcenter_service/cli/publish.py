"""`kcenter publish`."""

import argparse
import sys
import time
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from kcenter_service.cli.area import Area
from kcenter_service.cli.columns import column_choice, print_columns, reading, warn_of
from kcenter_service.cli.configuration import given_settings, load_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.pacing import paced
from kcenter_service.cli.places import given_places, placed
from kcenter_service.cli.targets import HttpTarget, KafkaTarget
from kcenter_service.config.limits import STREAM_NAME_RULE, is_stream_name
from kcenter_service.config.server import revealed
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.places import NOUNS, StreamPlaces
from kcenter_service.events.schema import Faults
from kcenter_service.events.table import EventTable
from kcenter_service.events.times import REPLAY_LAG_S
from kcenter_service.events.validate import announced_expiries
from kcenter_service.files import EventFile, FileError, Skipped


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _is_history(events: EventTable, ttl: float | None) -> bool:
    """Whether these rows expired over a day ago, so that the wall clock would show none."""
    settings = StreamSettings(clock="event", ttl=ttl)
    timestamps = events.times("timestamp", settings, Faults())
    ends = np.fmax(announced_expiries(events, settings), timestamps)
    return not np.isnan(timestamps).any() and bool((ends < time.time() - REPLAY_LAG_S).all())


def _target(arguments: argparse.Namespace, skipped: Skipped) -> HttpTarget | KafkaTarget:
    settings = load_settings(arguments)
    if arguments.url is None and settings.kafka is not None:
        return KafkaTarget(settings, arguments.stream)
    return HttpTarget(arguments.url, arguments.stream, revealed(settings.token), skipped)


def _changes(existing: dict[str, Any], given: dict[str, Any], places: StreamPlaces) -> list[str]:
    """What the flags change in a stream that was there before."""
    changes = [
        f"{name} {value} (before: {existing[name]})"
        for name, value in given.items()
        if existing[name] != value
    ]
    return changes + [f"the given {NOUNS[kind]}" for kind in places]


def _send(
    file: EventFile,
    target: HttpTarget | KafkaTarget,
    given: dict[str, Any],
    places: StreamPlaces,
    speed: float | None,
) -> tuple[int, int]:
    """Returns how many rows were at longitude and latitude 0, and how many outside the bounds."""
    area = Area(StreamSettings(**given))
    batches = area.within(file.batches())
    if speed is not None:
        batches = paced(batches, speed, StreamSettings(**given, clock="event"))
        # The pacing has applied these two to each row.
        given = {name: value for name, value in given.items() if name not in ("ttl", "timezone")}
        given["clock"] = "wall"
    if (first := next(batches, None)) is None:
        raise CommandError(
            f"the file has a header but no rows{' within --bounds' * bool(area.outside)}"
        )
    history = "clock" not in given and _is_history(first.table(), given.get("ttl"))
    if target.prepare(given, {"clock": "event"} if history else {}, places) and history:
        _note("the file begins in the past, so the stream, if it is new, follows its timestamps")
    if target.existing is not None and (changes := _changes(target.existing, given, places)):
        _note(f"the stream exists already, and now has {', '.join(changes)}")
    if speed is not None:
        _note(f"sending each row when it is due, at {speed:g} times the file's pace; Ctrl-C stops")
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    at_origin = 0
    with tqdm(total=1.0, bar_format=layout, disable=None, leave=False, miniters=0) as bar:
        for batch in chain([first], batches):
            target.send(batch)
            at_origin += sum(event.lon == 0 == event.lat for event in batch.bare_events)
            bar.set_postfix_str(f"{target.sent:,} rows", refresh=False)
            bar.update(file.fraction_read - bar.n)
    if not target.sent:
        raise CommandError(f"every row is bad, such as {file.skipped.example}")
    return at_origin, area.outside


def run(arguments: argparse.Namespace) -> None:
    given = given_settings(arguments)
    if not is_stream_name(arguments.stream):
        raise CommandError(f"--stream {STREAM_NAME_RULE}")
    places = given_places(arguments)
    # A refusal on Kafka would come too late. Without sites, these two may suit the stream as it is.
    unknown = () if "sites" in places else ("placement", "slack")
    placed({name: value for name, value in given.items() if name not in unknown}, places)
    with reading(arguments.file), EventFile(arguments.file, column_choice(arguments)) as file:
        print_columns(file.columns)
        with closing(_target(arguments, file.skipped)) as target:
            try:
                at_origin, outside = _send(file, target, given, places, arguments.speed)
            except (FileError, CommandError) as error:
                progress = f"the first {target.sent:,} rows were" if target.sent else "nothing was"
                guess = error.guess if isinstance(error, FileError) else {}
                raise FileError(f"{error} ({progress} published)", guess=guess) from None
    warn_of(file.skipped, at_origin, outside=outside)
    where = arguments.stream
    if "stream" in file.columns:
        where = f"the streams in the column {file.columns['stream'][0]!r}, else {where}"
    print(f"published {target.sent:,} events to {where}")
    if isinstance(target, KafkaTarget):
        _note(f"the service checks them as it reads; see /v1/streams/{arguments.stream}/rejected")
    if target.expired and arguments.speed is not None:
        _note(f"{target.expired:,} had expired on arrival; sort the file by time, or lower --speed")
    elif target.expired and target.existing and target.existing["clock"] == "event":
        _note(f"{target.expired:,} had expired already: the stream's clock is past them")
    elif target.expired:
        _note(
            f"{target.expired:,} had expired on arrival; to replay the file, publish it to a new "
            "stream with --clock event"
        )
