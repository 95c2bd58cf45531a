"""`kcenter publish`."""

import argparse
import sys
import time
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from pydantic import ValidationError
from tqdm import tqdm

from kcenter_service.cli.columns import column_choice, print_columns, reading
from kcenter_service.cli.configuration import load_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.targets import HttpTarget, KafkaTarget
from kcenter_service.events.event_clock import REPLAY_LAG_S
from kcenter_service.events.faults import Faults
from kcenter_service.events.schema import STREAM_NAME_RULE, Event, is_stream_name
from kcenter_service.events.settings import StreamSettings, explain
from kcenter_service.events.times import read_times
from kcenter_service.files import EventFile, FileError
from kcenter_service.settings import revealed

_STREAM_FLAGS = ("k", "epsilon", "outliers", "mode", "metric", "clock", "ttl", "timezone")


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in _STREAM_FLAGS if (value := vars(arguments)[name]) is not None}
    try:
        StreamSettings.model_validate(given)
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    if not is_stream_name(arguments.stream):
        raise CommandError(f"--stream {STREAM_NAME_RULE}")
    return given


def _is_history(events: list[Event], ttl: float | None) -> bool:
    """Whether these rows expired over a day ago, so that the wall clock would show none."""
    settings, ignored = StreamSettings(clock="event"), Faults()
    timestamps = read_times([event.timestamp for event in events], "timestamp", settings, ignored)
    expiries = read_times([event.expires_at for event in events], "expires_at", settings, ignored)
    lifetimes = np.array([event.ttl or ttl or 0 for event in events])
    ends = np.where(np.isnan(expiries), timestamps + lifetimes, expiries)
    return not np.isnan(timestamps).any() and bool((ends < time.time() - REPLAY_LAG_S).all())


def _target(arguments: argparse.Namespace) -> HttpTarget | KafkaTarget:
    settings = load_settings(arguments)
    if arguments.url is None and settings.kafka is not None:
        return KafkaTarget(settings, arguments.stream)
    return HttpTarget(arguments.url, arguments.stream, revealed(settings.token))


def _send(file: EventFile, target: HttpTarget | KafkaTarget, given: dict[str, Any]) -> None:
    batches = (batch.events for batch in file.batches())
    if (first := next(batches, None)) is None:
        raise CommandError("the file has a header but no rows")
    history = "clock" not in given and _is_history(first, given.get("ttl"))
    if target.prepare(given, {"clock": "event"} if history else {}) and history:
        _note("the file begins in the past, so the stream, if it is new, follows its timestamps")
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        for events in chain([first], batches):
            target.send(events)
            bar.set_postfix_str(f"{target.sent:,} rows", refresh=False)
            bar.update(file.fraction_read - bar.n)


def run(arguments: argparse.Namespace) -> None:
    given = _given_settings(arguments)
    with reading(arguments.file):
        file = EventFile(arguments.file, column_choice(arguments))
    print_columns(file.columns)
    with file, closing(_target(arguments)) as target:
        try:
            _send(file, target, given)
        except (FileError, CommandError) as error:
            progress = f"the first {target.sent:,} rows were" if target.sent else "nothing was"
            raise CommandError(f"{arguments.file}: {error} ({progress} published)") from None
    where = arguments.stream
    if "stream" in file.columns:
        where = f"the streams in the column {file.columns['stream'][0]!r}, else {where}"
    print(f"published {target.sent:,} events to {where}")
    if isinstance(target, KafkaTarget):
        _note(f"the service checks them as it reads; see /v1/streams/{arguments.stream}/rejected")
    if target.expired:
        _note(
            f"{target.expired:,} had expired on arrival; to replay the file, publish it to a new "
            "stream with --clock event"
        )
