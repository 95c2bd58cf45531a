"""`kcenter check`: how the latest records of each bound topic would be understood."""

import argparse
import asyncio
import time

import numpy as np

from kcenter.changes import Op
from kcenter_service.cli.configuration import load_settings, usable_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.tables import moment
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.columns import EventList
from kcenter_service.events.event_clock import EventClock
from kcenter_service.events.validate import Valid, validate_in_slices
from kcenter_service.formats.bindings import Binding, Bindings
from kcenter_service.formats.json import Decoded, take_ids_from_keys
from kcenter_service.log.base import LogBroken, LogUnavailable, Record
from kcenter_service.log.kafka_peek import latest_records

_SHOWN_CHARACTERS = 200


def _shown(text: bytes | None) -> str:
    """Escaped, or a record could drive the terminal."""
    if text is None:
        return "a tombstone"
    return repr(text.decode(errors="replace")[:_SHOWN_CHARACTERS])[1:-1]


def _describe(valid: Valid, i: int) -> str:
    op, id = Op(valid.ops[i]), valid.ids[i]
    words = [op.name.lower(), "(named by its offset)" if id is None else repr(id)]
    if op == Op.INSERT:
        position = np.array2string(valid.points[i], threshold=6, separator=", ")
        words += [f"at {position}, from {moment(valid.timestamps[i])}"]
        words += [f"until {moment(valid.expires_at[i])}"]
        words += ["(expired by now)"] * bool(valid.expired_on_arrival(time.time())[i])
        words += [f"in group {valid.groups[i]!r}"] if valid.groups is not None else []
        if valid.payloads is not None and valid.payloads[i] is not None:
            words += [f"with payload {_shown(valid.payloads[i])}"]
    return " ".join(words)


def _verdicts(binding: Binding, record: Record) -> tuple[list[str], Decoded]:
    events, faults, _, rows = decoded = Bindings([binding]).decode([record])
    assert isinstance(events, EventList)
    if binding.id_from_key:
        take_ids_from_keys(events.items, [record.key] * len(events), rows.tolist(), faults)
    times, verdicts = np.full(len(events), record.timestamp / 1000), dict[int, str]()
    settings = StreamSettings.model_validate(binding.settings)
    for valid in validate_in_slices(events, times, settings, EventClock(), faults):
        verdicts |= {int(index): _describe(valid, i) for i, index in enumerate(valid.indices)}
    verdicts |= {index: f"REJECTED, {fault}" for index, fault in faults.items()}
    return [verdicts[index] for index in sorted(verdicts)] or ["not for this stream"], decoded


def _report(bindings: list[Binding], records: list[tuple[int, Record]]) -> int:
    """Returns how many events would be rejected."""
    rejected = 0
    for partition, record in records:
        print(f"\npartition {partition}, offset {record.offset}: {_shown(record.value)}")
        for binding in bindings:
            verdicts, decoded = _verdicts(binding, record)
            rejected += len(decoded.faults)
            for verdict in verdicts:
                print(f"  {binding.stream}: {verdict}")
    values = [record.value for _, record in records if record.value]
    for binding in bindings if values else ():
        for path in binding.absent_from(values):
            print(f"\nwarning for {binding.stream}: none of these records has {path!r}")
    return rejected


def run(arguments: argparse.Namespace) -> None:
    settings, rejected = load_settings(arguments), 0
    if not settings.bindings:
        raise CommandError("there are no [[bindings]] to check; name a config file with --config")
    if arguments.records < 1:
        raise CommandError("--records must be at least 1")
    with usable_settings():
        access = settings.writer().access
    for topic in dict.fromkeys(binding.topic for binding in settings.bindings):
        try:
            records = asyncio.run(latest_records(access, topic, arguments.records))
        except (LogBroken, LogUnavailable) as error:
            raise CommandError(str(error)) from None
        print(f"topic {topic}: " + (f"the latest {len(records)} records" if records else "empty"))
        rejected += _report([b for b in settings.bindings if b.topic == topic], records)
    if rejected:
        raise CommandError(f"{rejected} of these events would be rejected")
