"""Builds the parts of a service from its settings."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from kcenter_service.checkpoints.shelf import Shelf
from kcenter_service.cluster.mirror import Mirror
from kcenter_service.cluster.peers import Peers
from kcenter_service.cluster.replica import Replica
from kcenter_service.config.server import Settings, revealed
from kcenter_service.formats.bindings import Bindings
from kcenter_service.jobs.archive import Archive
from kcenter_service.jobs.attempt import Allowance
from kcenter_service.jobs.runner import JobLimits, Runner
from kcenter_service.log.base import Log
from kcenter_service.log.kafka import KafkaLog
from kcenter_service.log.kafka_group import Membership
from kcenter_service.log.sqlite import SqliteLog
from kcenter_service.metrics import Metrics
from kcenter_service.storage import storage_at
from kcenter_service.streams.checkpointer import Checkpointer
from kcenter_service.streams.memory import Memory
from kcenter_service.streams.ownership import Ownership
from kcenter_service.streams.pipeline import Pipeline
from kcenter_service.streams.state import Defaults, Shared, State


class Assembly:
    def __init__(
        self, settings: Settings, url: str, wall: Callable[[], float], writer: ThreadPoolExecutor
    ) -> None:
        self._settings, self._url, self._writer = settings, url, writer
        self._storage = storage_at(settings.store or str(settings.data_dir))
        defaults = Defaults(settings.defaults, settings.max_streams)
        bound = frozenset(binding.stream for binding in settings.bindings)
        self._shared = Shared(defaults, wall, Memory(settings.memory_budget), Metrics(), bound)

    def _log(self, bindings: Bindings | None) -> Log:
        settings = self._settings
        if settings.kafka is None:
            return SqliteLog(settings.data_dir, self._shared.wall)
        group = topic = name = settings.topic
        if bindings is not None:
            group, topic = f"{group}.{bindings.topic}", bindings.topic
            name = f"{group}/{bindings.fingerprint}"
        membership = Membership(group, topic, self._url, settings.session_timeout)
        return KafkaLog(settings.writer(), membership, name)

    def replica(self, bindings: Bindings | None = None) -> Replica:
        """Of a bound topic, or else of the service's own log."""
        settings, log = self._settings, self._log(bindings)
        pipeline = Pipeline(log, State(self._shared, bindings), self._writer)
        shelf = Shelf(self._storage, log.name)
        checkpointer = Checkpointer(pipeline, shelf, settings.checkpoint_interval)
        ownership = Ownership(pipeline, checkpointer, settings.skip_lost_records)
        token, trust = revealed(settings.token), settings.trust()
        peers = Peers(pipeline, ownership, settings.allowed_peers, token, trust)
        return Replica(pipeline, ownership, peers, Mirror(pipeline, ownership, peers))

    def jobs(self, own: Replica) -> Runner:
        settings, shared = self._settings, self._shared
        each = Allowance(settings.job_timeout, settings.job_memory)
        limits = JobLimits(settings.job_workers, each, settings.job_ttl)
        archive = Archive(self._storage, own.pipeline.log.name)
        return Runner(archive, own.ownership, shared.metrics, limits, shared.wall)
