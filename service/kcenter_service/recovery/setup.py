"""How the replicas agree on the `Setup`: the settings that decide what the stream log means.

The first setup is the first one written to partition 0 of the log, so replicas that start together
get the same. A replica that starts with other settings makes a new revision. Revisions are kept in
the store, and owners and routers write the latest to the log before they rely on it.
"""

import contextlib
import hashlib
import time
from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from kcenter_service.config.bindings import fingerprint
from kcenter_service.config.server import Settings
from kcenter_service.events.records import InputSetup, Setup, decode, encode
from kcenter_service.log.base import LogBroken, StreamLog
from kcenter_service.recovery.bound_places import places_of
from kcenter_service.storage import Storage

FORMAT_VERSION = 3
_READABLE_VERSIONS = (1, 2, FORMAT_VERSION)  # each only adds fields and settings
_EVENTS_GENERATION = "events"  # the events topic has no bindings, and so only this one


class _StoredSetup(msgspec.Struct):
    """A revision's file."""

    format: int
    setup: msgspec.Raw


class SetupStore:
    """Finds the setup that is in force, and revises it if this replica's settings differ."""

    def __init__(self, storage: Storage, log: StreamLog, settings: Settings) -> None:
        self._folder = f"checkpoints/{log.name}/setup"
        self._storage = storage
        self._log = log
        self._settings = settings
        self._places = places_of(settings.bindings)  # by each binding's `stream`

    async def agree(self, add_cut: Callable[[Setup], Awaitable[Setup]]) -> Setup:
        """`add_cut` completes the first setup with where an earlier release stopped, if one ran."""
        stored = await self.latest()
        earlier = stored or await self._first(add_cut)
        setup = self._revised(earlier)
        if setup != stored:
            content = _StoredSetup(FORMAT_VERSION, msgspec.Raw(msgspec.json.encode(setup)))
            key = f"{self._folder}/{setup.revision:020}.json"
            await self._storage.put(key, msgspec.json.encode(content))
        return setup

    async def latest(self) -> Setup | None:
        for key in (await self._storage.keys(self._folder))[-1:]:
            try:
                stored = msgspec.json.decode(await self._storage.get(key) or b"", type=_StoredSetup)
                if stored.format not in _READABLE_VERSIONS:
                    raise LogBroken(f"{key} has format {stored.format}; upgrade kcenter")
                return msgspec.json.decode(stored.setup, type=Setup)
            except msgspec.MsgspecError as error:
                raise LogBroken(f"{key} is damaged ({error}); restore it or remove it") from None
        return None

    async def _first(self, add_cut: Callable[[Setup], Awaitable[Setup]]) -> Setup:
        proposal = self._revised(Setup(0, 0, await self._log.partition_count(), {}, 0))
        proposal = replace(proposal, first_revision=proposal.revision)
        if (await self._log.extent(0)).start > self._log.first_offset:
            return proposal  # the log has lost its start, which the takeover will report
        while (logged := await self._first_logged()) is None:
            await self._log.append([encode(await add_cut(proposal), 0)])
        return logged

    async def _first_logged(self) -> Setup | None:
        offset = self._log.first_offset
        end = (await self._log.extent(0)).stop
        while offset < end:
            batch = await self._log.fetch(0, offset)
            offset = batch.stop
            for record in batch.records:
                with contextlib.suppress(ValueError):
                    if isinstance(content := decode(record), Setup):
                        return content
        return None

    def _revised(self, earlier: Setup) -> Setup:
        """The earlier one itself, if it has this replica's settings."""
        settings = self._settings
        topic = None if settings.kafka is None else settings.topic
        inputs = {}
        if topic is not None:
            inputs[topic] = earlier.inputs.get(topic) or InputSetup(_EVENTS_GENERATION)
        for bindings in settings.bindings_by_topic:
            known = earlier.inputs.get(bindings[0].topic)
            if known is None or known.fingerprint != fingerprint(bindings):
                # Replicas that make the same change at once get the same generation.
                seed = f"{earlier.revision} {bindings[0].topic} {fingerprint(bindings)}"
                generation = hashlib.sha256(seed.encode()).hexdigest()[:12]
                known = InputSetup(generation, fingerprint(bindings))
            streams = {each.stream: each.settings for each in bindings if each.prefix is None}
            families = {each.prefix: each.settings for each in bindings if each.prefix is not None}
            placed = [each for each in bindings if each.stream in self._places]
            inputs[bindings[0].topic] = replace(
                known,
                streams=streams,
                families=families,
                places={b.stream: self._places[b.stream] for b in placed if b.prefix is None},
                family_places={b.prefix: self._places[b.stream] for b in placed if b.prefix},
            )
        setup = replace(
            earlier,
            defaults=settings.defaults.model_dump(),
            max_streams=settings.max_streams,
            topic=topic,
            inputs=inputs,
        )
        if setup == earlier:
            return earlier
        return replace(setup, revision=max(time.time_ns(), earlier.revision + 1))
