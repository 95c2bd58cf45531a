"""`kcenter check`: how the latest records of each bound topic would be understood."""

import argparse
import asyncio
import time

import numpy as np

from kcenter.partitioned import Op
from kcenter_service.cli.configuration import load_settings, usable_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.tables import moment
from kcenter_service.config.bindings import Binding
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.schema import Faults
from kcenter_service.events.validate import Valid, validate
from kcenter_service.formats.bindings import BoundDecoder, absent_paths
from kcenter_service.log.base import LogBroken, LogUnavailable, Record
from kcenter_service.log.cluster import Cluster

_SHOWN_CHARACTERS = 200


def _shown(text: bytes | None) -> str:
    """Escaped, or a record could drive the terminal."""
    if text is None:
        return "a tombstone"
    return repr(text.decode(errors="replace")[:_SHOWN_CHARACTERS])[1:-1]


def _describe(valid: Valid, i: int) -> str:
    events = valid.events
    op = Op(events["op"][i])
    id = valid.ids.item(i)
    words = [op.name.lower(), "(named by its offset)" if id is None else repr(id)]
    if op == Op.INSERT:
        position = np.array2string(valid.points[i], threshold=6, separator=", ")
        words += [f"at {position}, from {moment(valid.timestamps[i])}"]
        words += [f"until {moment(valid.expires_at[i])}"]
        now = time.time() if valid.event_times is None else valid.event_times[i]
        words += ["(expired by now)"] * bool(valid.expires_at[i] <= now)
        words += [f"in group {events['group'].item(i)!r}"] if "group" in events else []
        if (payload := events["payload"][i]) is not None:
            words += [f"with payload {_shown(payload)}"]
    return " ".join(words)


def _verdicts(binding: Binding, record: Record, faults: Faults) -> list[str]:
    events = BoundDecoder([binding]).decode([record])
    verdicts: dict[int, str] = {}
    for valid in validate(events, StreamSettings.model_validate(binding.settings), {}, faults):
        verdicts |= {int(index): _describe(valid, i) for i, index in enumerate(valid.indices)}
    verdicts |= {index: f"REJECTED, {fault}" for index, fault in faults.items()}
    return [verdicts[index] for index in sorted(verdicts)] or ["not for this stream"]


def _report(bindings: list[Binding], records: list[tuple[int, Record]]) -> int:
    """Returns how many events would be rejected."""
    rejected = 0
    for partition, record in records:
        print(f"\npartition {partition}, offset {record.offset}: {_shown(record.value)}")
        for binding in bindings:
            faults = Faults()
            for verdict in _verdicts(binding, record, faults):
                print(f"  {binding.stream}: {verdict}")
            rejected += len(faults)
    values = [record.value for _, record in records if record.value]
    for binding in bindings if values else ():
        for path in absent_paths(binding, values):
            print(f"\nwarning for {binding.stream}: none of these records has {path!r}")
    return rejected


async def _latest_records(cluster: Cluster, name: str, count: int) -> list[tuple[int, Record]]:
    """Each with its partition, the oldest first. It joins no group, and writes nothing."""
    found: list[tuple[int, Record]] = []
    async with cluster:
        await cluster.check_exists(name)
        topic = cluster.topic(name)
        for partition in range(await topic.partition_count()):
            extent = await topic.extent(partition)
            offset = max(extent.start, extent.stop - 2 * count)  # transaction markers take some
            while offset < extent.stop:
                batch = await topic.fetch(partition, offset)
                found += ((partition, record) for record in batch.records)
                offset = batch.stop
    return sorted(found, key=lambda item: item[1].timestamp)[-count:]


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    if not settings.bindings:
        raise CommandError("there are no [[bindings]] to check; name a config file with --config")
    if arguments.records < 1:
        raise CommandError("--records must be at least 1")
    rejected = 0
    for bindings in settings.bindings_by_topic:
        topic = bindings[0].topic
        with usable_settings():
            cluster = Cluster(settings)
        try:
            records = asyncio.run(_latest_records(cluster, topic, arguments.records))
        except (LogBroken, LogUnavailable) as error:
            raise CommandError(str(error)) from None
        print(f"topic {topic}: " + (f"the latest {len(records)} records" if records else "empty"))
        rejected += _report(bindings, records)
    if rejected:
        raise CommandError(f"{rejected} of these events would be rejected")
