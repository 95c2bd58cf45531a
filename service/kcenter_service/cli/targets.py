"""Where `kcenter publish` sends events: a running service, or its Kafka topic."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

import msgspec

from kcenter_service.cli.client import Refused, StreamClient
from kcenter_service.cli.configuration import usable_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.config.server import Settings
from kcenter_service.events.columns import EventList
from kcenter_service.events.control import Control
from kcenter_service.events.faults import Fault
from kcenter_service.events.routing import pack, route, to_records
from kcenter_service.files import Batch
from kcenter_service.log.base import LogBroken, LogUnavailable

_REQUEST_BYTES = 8 << 20

Result = TypeVar("Result")


class HttpTarget:
    def __init__(self, url: str | None, stream: str, token: str | None) -> None:
        self._client = StreamClient(url, stream, token)
        self.sent = self.expired = 0

    def prepare(self, given: dict[str, Any], if_new: dict[str, Any]) -> bool:
        """Apply settings. False if the stream is known to exist already."""
        new = False
        try:
            self._client.request("GET")
        except Refused as refusal:
            if refusal.problem["status"] != 404:
                raise
            given, new = if_new | given, True
        if given:
            self._client.request("PUT", body=msgspec.json.encode(given))
        return new

    def send(self, batch: Batch) -> None:
        named, before = all(event.id is not None for event in batch.events), self.sent
        for body in pack(EventList(batch.events), _REQUEST_BYTES):
            try:
                counts = self._client.request("POST", "/points", body, repeatable=named).json()
            except Refused as refusal:
                if (row := refusal.problem.get("row")) is None:
                    raise
                fault = Fault(refusal.problem.get("field"), refusal.problem["reason"])
                raise batch.error(self.sent - before + row, fault) from None
            self.sent += counts["accepted"]
            self.expired += counts["expired_on_arrival"]

    def close(self) -> None:
        self._client.close()


class KafkaTarget:
    def __init__(self, settings: Settings, stream: str) -> None:
        self._stream = stream
        self._runner = asyncio.Runner()
        with usable_settings():
            self._writer = settings.writer()
        self._run(self._writer.open())
        self._partitions = self._run(self._writer.partitions())
        self._record_bytes = self._writer.max_record_bytes
        self.sent = self.expired = 0

    def _run(self, step: Coroutine[Any, Any, Result]) -> Result:
        try:
            return self._runner.run(step)
        except (LogUnavailable, LogBroken) as error:
            raise CommandError(str(error)) from None

    def prepare(self, given: dict[str, Any], if_new: dict[str, Any]) -> bool:
        controls = [Control("create", self._stream, if_new | given, revision=1)]
        if given:
            controls.append(Control("configure", self._stream, given, time.time_ns()))
        for control in controls:
            self._run(self._writer.send(self._writer.topic, control.records(self._partitions)))
        return True

    def send(self, batch: Batch) -> None:
        routed = route(EventList(batch.events), self._partitions, {})
        records = to_records(routed, self._stream, self._record_bytes)
        if any(len(record.value or b"") > self._record_bytes for record in records):
            sizes = [len(msgspec.json.encode([event])) for event in batch.events]
            reason = f"takes {max(sizes):,} bytes, but the topic allows {self._record_bytes:,}"
            raise batch.error(sizes.index(max(sizes)), Fault(None, reason))
        self._run(self._writer.send(self._writer.topic, records))
        self.sent += len(batch.events)

    def close(self) -> None:
        self._run(self._writer.close())
        self._runner.close()
