"""The Prometheus metrics."""

from collections import Counter as Tally
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from kcenter import DynamicKCenter, Solution
from kcenter.model import StreamingKCenter
from kcenter_service.events.faults import Fault
from kcenter_service.events.schema import Event

_GAUGES = {
    "live_points": "Points that have not expired.",
    "stored_points": "Points in memory, including expired ones that are not yet cleared away.",
    "unflushed_points": "A compact stream's latest arrivals, which its levels have yet to see.",
    "state_bytes": "Memory in the stream's arrays and payloads.",
    "levels": "Guesses whose state machine is in memory.",
    "k": "The most centres that an answer may have.",
    "disorder": "H: the largest arrival gap at which a live point outlives a later one.",
    "memory_ratio": "Stored points ÷ (levels × (k+H)).",
    "radius": "No live point is farther than this from a centre.",
    "lower_bound": "No k centres have a smaller radius than this.",
}
_PARTITION = "topic", "partition"


@dataclass
class _SinceLastAnswer:
    seconds: float = 0.0
    events: int = 0
    reclusterings: int = 0
    centers: set[str] = field(default_factory=set)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._gauges = {name: self._gauge(name, text, "stream") for name, text in _GAUGES.items()}
        self._events = self._counter("events", "Events read from the log.", "stream", "outcome")
        self._center_changes = self._counter(
            "center_changes", "Centres new to an answer.", "stream"
        )
        self._reclusterings = self._counter(
            "reclusterings", "Times that a level reclustered.", "stream"
        )
        self._update_seconds = self._histogram(
            "update_seconds",
            "Time per event to apply it and bring the answer up to date.",
            -8,
            "stream",
        )
        self.query_seconds = self._histogram(
            "query_seconds", "Time to answer a query for centres, with its wait.", -5, "stream"
        )
        self.consumer_lag = self._gauge("consumer_lag", "Records not yet applied.", *_PARTITION)
        self.applied_offset = self._gauge("applied_offset", "The next to apply.", *_PARTITION)
        self.partitions = self._gauge("partitions", "All of them, whoever owns them.", "topic")
        self._rejections = self._counter(
            "rejections", "Rejected events, by the field at fault.", "stream", "field"
        )
        self.partition_halted = self._gauge(
            "partition_halted", "1 while the partition cannot be taken over.", *_PARTITION
        )
        self.skipped_records = self._counter(
            "skipped_records", "Records lost from the log, and waived.", *_PARTITION
        )
        self.checkpoints = self._counter("checkpoints", "Checkpoints, by outcome.", "outcome")
        for outcome in ("written", "failed", "restored", "corrupt"):
            self.checkpoints.labels(outcome)
        self.checkpoint_time = self._gauge(
            "checkpoint_timestamp_seconds", "When the store was last up to date.", *_PARTITION
        )
        self._checkpoint_bytes = self._gauge("checkpoint_bytes", "The latest's size.", *_PARTITION)
        self._checkpoint_seconds = self._histogram(
            "checkpoint_seconds", "Time to make and store a checkpoint.", -3
        )
        self.log_reachable = self._gauge(
            "log_reachable", "1 if the log has answered lately.", "topic"
        )
        self.memory_used = self._gauge("memory_used_bytes", "What counts towards the budget.")
        self.memory_budget = self._gauge("memory_budget_bytes", "The memory budget.")
        self.jobs = self._gauge("jobs", "Unfinished jobs.", "status")
        self.jobs_finished = self._counter("jobs_finished", "Jobs that ended.", "kind", "status")
        for labels in product(("fair", "kernel"), ("succeeded", "failed", "cancelled")):
            self.jobs_finished.labels(*labels)
        self.job_seconds = self._histogram("job_seconds", "Time to run a job.", -2, "kind")
        for kind in ("fair", "kernel"):
            self.job_seconds.labels(kind)
        self._since: dict[str, _SinceLastAnswer] = {}

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"kcenter_{name}", text, labels, registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"kcenter_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, least_power: int, *labels: str) -> Histogram:
        buckets = [float(f"{m}e{least_power + p}") for p in range(6) for m in (1, 2.5, 5)]
        return Histogram(f"kcenter_{name}", text, labels, buckets=buckets, registry=self.registry)

    def checkpointed(self, topic: str, partition: int, size: int, seconds: float) -> None:
        self.checkpoints.labels("written").inc()
        self._checkpoint_bytes.labels(topic, partition).set(size)
        self._checkpoint_seconds.observe(seconds)

    def count(self, stream: str, outcomes: dict[str, int]) -> None:
        for outcome, count in outcomes.items():
            self._events.labels(stream, outcome).inc(count)

    def rejected(self, stream: str, faults: Iterable[Fault]) -> None:
        """By field, since a reason may quote the event, and so has no bound."""
        fields = Tally(f.field if f.field in Event.__struct_fields__ else "record" for f in faults)
        for name, count in fields.items():
            self._rejections.labels(stream, name).inc(count)

    def applied(self, stream: str, events: int, seconds: float) -> None:
        since = self._since.setdefault(stream, _SinceLastAnswer())
        since.events += events
        since.seconds += seconds

    def answered(
        self, stream: str, model: StreamingKCenter, solution: Solution, seconds: float
    ) -> None:
        stats, centers = model.stats(), set(map(str, solution.ids.tolist()))
        since = self._since.get(stream, _SinceLastAnswer())
        self._since[stream] = _SinceLastAnswer(reclusterings=stats.reclusterings, centers=centers)
        if since.events:
            self._update_seconds.labels(stream).observe((since.seconds + seconds) / since.events)
        self._center_changes.labels(stream).inc(len(centers - since.centers))
        self._reclusterings.labels(stream).inc(max(0, stats.reclusterings - since.reclusterings))
        values = stats._asdict() | {
            "disorder": (disorder := model.disorder),
            "memory_ratio": stats.stored_points / (max(1, stats.levels) * (model.k + disorder)),
            "k": model.k,
            "radius": solution.radius,
            "lower_bound": solution.lower_bound,
        }
        if isinstance(model, DynamicKCenter):
            values["live_points"] = len(model)
        for name in values.keys() & self._gauges.keys():
            self._gauges[name].labels(stream).set(values[name])

    def forget_answers(self, stream: str) -> None:
        """Only a stream's home exports them."""
        for gauge in self._gauges.values():
            gauge.remove(stream)

    def forget(self, stream: str) -> None:
        self._since.pop(stream, None)
        self.forget_answers(stream)
        counters = self._events, self._rejections, self._center_changes, self._reclusterings
        for metric in (*counters, self._update_seconds, self.query_seconds):
            metric.remove_by_labels({"stream": stream})

    def forget_partitions(self, topic: str) -> None:
        times = self.checkpoint_time, self._checkpoint_bytes
        for gauge in (self.consumer_lag, self.applied_offset, self.partition_halted, *times):
            gauge.remove_by_labels({"topic": topic})
