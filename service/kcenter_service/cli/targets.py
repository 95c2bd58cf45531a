"""Where `kcenter publish` sends events: a running service, or its Kafka topic."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from kcenter_service.cli.client import Refused, StreamClient
from kcenter_service.cli.configuration import usable_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.config.server import Settings
from kcenter_service.config.stream import HOW_TO_EMPTY
from kcenter_service.events.places import PlaceKind, PlaceList, StreamPlaces
from kcenter_service.events.records import Configure, encode, split_to_fit
from kcenter_service.events.schema import Fault
from kcenter_service.files import Batch, Skipped
from kcenter_service.formats.arrow_ipc import as_arrow_stream
from kcenter_service.formats.decoder import STREAM_HEADER
from kcenter_service.log.base import LogBroken, LogUnavailable, Outgoing
from kcenter_service.log.cluster import Cluster
from kcenter_service.log.kafka import ensure_log_topic, stream_log_name

_REQUEST_BYTES = 8 << 20
_VECTOR_COLUMNS = {"coords_start", "coords_length", "id", "payload"}


def _as_json(batch: Batch, most_bytes: int) -> Iterator[tuple[range, Outgoing]]:
    def array_of(rows: range) -> Outgoing:
        return Outgoing(None, msgspec.json.encode(batch.events[rows.start : rows.stop]))

    return split_to_fit(range(len(batch.events)), array_of, most_bytes)


def _as_arrow(batch: Batch) -> bytes | None:
    """For vectors with at most an id and a payload. As JSON, each number would cost far more."""
    if batch.coords is None or any(event.stream for event in batch.bare_events):
        return None
    events = batch.table()
    if not events.columns.keys() <= _VECTOR_COLUMNS or events.nbytes > _REQUEST_BYTES:
        return None
    ids = events["id"]
    if ids.dtype == object and int in set(map(type, ids)):  # Arrow has one type for a column
        return None
    numbers, lengths = batch.coords
    offsets = np.append(0, lengths.cumsum())
    columns: dict[str, Any] = {
        "coords": pa.LargeListArray.from_arrays(pa.array(offsets), pa.array(numbers))
    }
    if "id" in events:
        columns["id"] = pa.array(ids, pa.string() if ids.dtype == object else pa.int64())
    if "payload" in events:
        columns["payload"] = pa.array(events["payload"], pa.string())
    return as_arrow_stream(pa.table(columns))


def _request_bodies(batch: Batch) -> Iterable[tuple[range, bytes | None]]:
    if (arrow := _as_arrow(batch)) is not None:
        return [(range(len(batch.rows)), arrow)]
    return ((rows, record.value) for rows, record in _as_json(batch, _REQUEST_BYTES))


class HttpTarget:
    """Posts events to a service, which checks them."""

    def __init__(
        self, url: str | None, stream: str, token: str | None, skipped: Skipped | None = None
    ) -> None:
        """`skipped` counts the rows that the stream rejects, if it allows them to be left out."""
        self._skipped = skipped or Skipped(allowed=False)
        self._client = StreamClient(url, stream, token)
        self.sent = self.expired = 0
        self.existing: dict[str, Any] | None = None  # the stream, as `prepare` found it

    def prepare(self, given: dict[str, Any], if_new: dict[str, Any], places: StreamPlaces) -> bool:
        """Apply settings and places. False if the stream is known to exist already."""
        try:
            self.existing = self._client.request("GET").json()
        except Refused as refusal:
            if refusal.problem["status"] != 404:
                raise
            given = if_new | given
        # Places must suit the metric, and these two settings may need the sites.
        later = ("placement", "slack") if "sites" in places else ()
        self._configure({name: value for name, value in given.items() if name not in later})
        for kind, each in places.items():
            self._place(kind, each)
        self._configure({name: value for name, value in given.items() if name in later})
        return self.existing is None

    def _configure(self, settings: dict[str, Any]) -> None:
        if not settings:
            return
        try:
            self._client.request("PUT", body=msgspec.json.encode(settings))
        except Refused as refusal:
            empty_it = f"delete it with `curl -X DELETE {self._client.stream_url}`"
            raise CommandError(str(refusal).replace(HOW_TO_EMPTY, empty_it)) from None

    def _place(self, kind: PlaceKind, places: PlaceList) -> None:
        self._client.request("PUT", f"/{kind}", msgspec.json.encode(places.as_events()))

    def send(self, batch: Batch) -> None:
        named = all(event.id is not None for event in batch.bare_events)
        for rows, body in _request_bodies(batch):
            try:
                counts = self._client.request("POST", "/points", body, repeatable=named).json()
            except Refused as refusal:
                if (row := refusal.problem.get("row")) is None:
                    raise
                fault = Fault(refusal.problem.get("field"), refusal.problem["reason"])
                error = batch.error(rows[row], fault)
                if not self._skipped.allowed:
                    raise error from None
                path = "/points?skip_rejected=true"
                counts = self._client.request("POST", path, body, repeatable=named).json()
                self._skipped.count += counts["skipped"]
                self._skipped.example = self._skipped.example or error.problem
            self.sent += counts["accepted"]
            self.expired += counts["expired_on_arrival"]

    def close(self) -> None:
        self._client.close()


class KafkaTarget:
    """Produces events to the events topic, and a stream's settings to the stream log.

    Records are keyed by the stream's name, so that a file's rows stay in their order.
    """

    def __init__(self, settings: Settings, stream: str) -> None:
        self.sent = self.expired = 0
        self.existing: dict[str, Any] | None = None  # only the service could tell
        self._settings = settings
        self._stream = stream
        self._runner = asyncio.Runner()
        self._resources = contextlib.AsyncExitStack()
        with usable_settings():
            self._cluster = Cluster(settings)
        self._run(self._open())

    async def _open(self) -> None:
        await self._resources.enter_async_context(self._cluster)
        await ensure_log_topic(self._cluster, self._settings.topic, self._settings.partitions)
        self._producer = await self._cluster.producer(self._settings.topic)

    def _run[Result](self, step: Coroutine[Any, Any, Result]) -> Result:
        try:
            return self._runner.run(step)
        except (LogUnavailable, LogBroken) as error:
            raise CommandError(str(error)) from None

    def prepare(self, given: dict[str, Any], if_new: dict[str, Any], places: StreamPlaces) -> bool:
        if given or if_new or places:
            change = Configure(self._stream, given, if_new=if_new, places={**places})
            self._run(self._configure(change))
        return True

    async def _configure(self, change: Configure) -> None:
        """On every partition, since only the service knows how many the log was made with."""
        log = stream_log_name(self._settings.topic)
        await ensure_log_topic(self._cluster, log, self._settings.partitions)
        partitions = range(await self._cluster.topic(log).partition_count())
        producer = await self._cluster.producer(log)
        await producer.send([encode(change, number) for number in partitions])

    def send(self, batch: Batch) -> None:
        limit = self._producer.size_limit
        name = self._stream.encode()
        records = []
        for rows, record in _as_json(batch, limit):
            if record.size > limit:
                reason = f"takes {record.size:,} bytes, but the topic allows {limit:,}"
                raise batch.error(rows[0], Fault(None, reason))
            records.append(record._replace(headers=[(STREAM_HEADER, name)], key=name))
        self._run(self._producer.send(records))
        self.sent += len(batch.events)

    def close(self) -> None:
        self._run(self._resources.aclose())
        self._runner.close()
