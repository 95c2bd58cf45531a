"""The Prometheus metrics."""

import threading
from collections import Counter as Tally
from collections.abc import Iterable
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from kcenter import Solution
from kcenter.partitioned import PartitionedKCenter, PartitionedModel
from kcenter_service.events.schema import Event, Fault

OTHER_STREAMS = "(other)"  # the label of all those that have none of their own

_SUMMED_GAUGES = {
    "live_points": "Points that have not expired.",
    "stored_points": "Points in memory, including expired ones that are not yet cleared away.",
    "unflushed_points": "A compact stream's latest arrivals, which its levels have yet to see.",
    "state_bytes": "Memory in the stream's arrays and payloads.",
}
_OWN_GAUGES = {
    "levels": "Guesses whose state machine is in memory.",
    "k": "The most centres that an answer may have.",
    "disorder": "H, within a factor 2: how far out of order any partition's points expire.",
    "memory_ratio": "Stored points ÷ (levels × (k+H)).",
    "radius": "No live point is farther than this from a centre.",
    "lower_bound": "No k centres in the stream's placement have a smaller radius than this.",
}
_PARTITION = "topic", "partition"


class Metrics:
    """The registry of one replica. Only so many streams get series of their own."""

    def __init__(self, max_stream_series: int = 200) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._max_stream_series = max_stream_series
        self._labelled: set[str] = set()
        self._labelling = threading.Lock()

        gauges = _SUMMED_GAUGES | _OWN_GAUGES
        self.gauges = {name: self._gauge(name, text, "stream") for name, text in gauges.items()}
        self.events = self._counter("events", "Events read from the log.", "stream", "outcome")
        self.rejections = self._counter(
            "rejections", "Rejected events, by the field at fault.", "stream", "field"
        )
        self.center_changes = self._counter("center_changes", "Centres new to an answer.", "stream")
        self.travel = self._counter(
            "travel", "Distance that the centres have moved; metres on a map.", "stream"
        )
        self.reclusterings = self._counter(
            "reclusterings", "Times that a level reclustered.", "stream"
        )
        self.update_seconds = self._histogram(
            "update_seconds", "Time per event to apply it and update the answer.", -8, "stream"
        )
        self.query_seconds = self._histogram(
            "query_seconds", "Time to answer a query for centres, with its wait.", -5, "stream"
        )
        self.suspended_streams = self._gauge("suspended_streams", "Streams that do not answer.")
        self.uncopied_rejections = self._counter(
            "uncopied_rejections", "Rejected events that the rejected topic would not take."
        )
        self.published_records = self._counter("published_records", "Written to the centres topic.")
        self.stuck_publishers = self._gauge(
            "stuck_publishers", "Partitions whose centres cannot be published."
        )

        self.consumer_lag = self._gauge("consumer_lag", "Records not yet read.", *_PARTITION)
        self.applied_offset = self._gauge("applied_offset", "The next to read.", *_PARTITION)
        self.partition_halted = self._gauge(
            "partition_halted", "1 while the partition cannot be read.", *_PARTITION
        )
        self.skipped_records = self._counter(
            "skipped_records", "Records lost from the log, and waived.", *_PARTITION
        )
        self.partitions = self._gauge("partitions", "All of them, whoever reads them.", "topic")
        self.log_reachable = self._gauge(
            "log_reachable", "1 if the log has answered lately.", "topic"
        )
        self.unreachable_peers = self._gauge("unreachable_peers", "Owners that do not answer us.")

        self.checkpoints = self._counter("checkpoints", "Checkpoints, by outcome.", "outcome")
        for outcome in ("written", "failed", "restored", "corrupt"):
            self.checkpoints.labels(outcome)
        self.checkpoint_time = self._gauge(
            "checkpoint_timestamp_seconds", "When the store was last up to date.", *_PARTITION
        )
        self.checkpoint_bytes = self._gauge("checkpoint_bytes", "The latest's size.", *_PARTITION)
        self.checkpoint_seconds = self._histogram(
            "checkpoint_seconds", "Time to make and store a checkpoint.", -3
        )
        self.memory_used = self._gauge("memory_used_bytes", "What counts towards the budget.")
        self.memory_budget = self._gauge("memory_budget_bytes", "The memory budget.")

        self.jobs = self._gauge("jobs", "Unfinished jobs.", "status")
        self.jobs_finished = self._counter("jobs_finished", "Jobs that ended.", "kind", "status")
        kinds = "solve", "fair", "kernel"
        for labels in product(kinds, ("succeeded", "failed", "cancelled")):
            self.jobs_finished.labels(*labels)
        self.job_seconds = self._histogram("job_seconds", "Time to run a job.", -2, "kind")
        for kind in kinds:
            self.job_seconds.labels(kind)
        # Names that were only ever rejected get no series of their own: they have no bound.
        self.of_unknown_streams = StreamMetrics(self, "")

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"kcenter_{name}", text, labels, registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"kcenter_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, least_power: int, *labels: str) -> Histogram:
        buckets = [float(f"{m}e{least_power + p}") for p in range(6) for m in (1, 2.5, 5)]
        return Histogram(f"kcenter_{name}", text, labels, buckets=buckets, registry=self.registry)

    def of(self, stream: str) -> StreamMetrics:
        with self._labelling:
            if stream in self._labelled or len(self._labelled) >= self._max_stream_series:
                return StreamMetrics(self, OTHER_STREAMS)
            self._labelled.add(stream)
        return StreamMetrics(self, stream)

    def forget_stream(self, stream: str) -> None:
        for gauge in self.gauges.values():
            gauge.remove(stream)
        counters = self.events, self.rejections, self.center_changes, self.reclusterings
        for metric in (*counters, self.travel, self.update_seconds, self.query_seconds):
            metric.remove_by_labels({"stream": stream})
        self._labelled.discard(stream)

    def forget_partitions(self, topic: str) -> None:
        checkpoints = self.checkpoint_time, self.checkpoint_bytes
        for gauge in (self.consumer_lag, self.applied_offset, self.partition_halted, *checkpoints):
            gauge.remove_by_labels({"topic": topic})


class StreamMetrics:
    """What one stream adds to the metrics, under its own label or that of the other streams."""

    def __init__(self, metrics: Metrics, label: str) -> None:
        self._metrics = metrics
        self._label = label
        self._closed = False
        self._summed = dict.fromkeys(_SUMMED_GAUGES, 0)
        # As of the last answer, and since.
        self._centers: set[int] = set()
        self._reclusterings = 0
        self._events = 0
        self._seconds = 0.0

    def applied(self, outcomes: dict[str, int], faults: Iterable[Fault], seconds: float) -> None:
        if self._closed:
            return
        for outcome, count in outcomes.items():
            self._metrics.events.labels(self._label, outcome).inc(count)
        # By field, since a reason may quote the event, and so has no bound.
        for field, count in Tally(fault.field for fault in faults).items():
            known = field in Event.__struct_fields__
            self._metrics.rejections.labels(self._label, field if known else "record").inc(count)
        self._events += sum(outcomes.values())
        self._seconds += seconds

    def queried(self, seconds: float) -> None:
        if not self._closed:
            self._metrics.query_seconds.labels(self._label).observe(seconds)

    def answered(
        self,
        model: PartitionedModel,
        solution: Solution,
        bounds: tuple[float, float],
        seconds: float,
        travelled: float,
    ) -> None:
        if self._closed:
            return
        metrics = self._metrics
        stats = model.stats()
        named = zip(map(str, solution.ids.tolist()), map(bytes, solution.centers), strict=True)
        centers = set(map(hash, named))
        if self._events:
            per_event = (self._seconds + seconds) / self._events
            metrics.update_seconds.labels(self._label).observe(per_event)
        metrics.center_changes.labels(self._label).inc(len(centers - self._centers))
        metrics.travel.labels(self._label).inc(travelled)
        reclusterings = max(0, stats.reclusterings - self._reclusterings)
        metrics.reclusterings.labels(self._label).inc(reclusterings)
        self._centers = centers
        self._reclusterings = stats.reclusterings
        self._events = 0
        self._seconds = 0.0

        values = stats._asdict()
        if isinstance(model, PartitionedKCenter):
            values["live_points"] = len(model)
        for name in _SUMMED_GAUGES.keys() & values.keys():
            metrics.gauges[name].labels(self._label).inc(values[name] - self._summed[name])
            self._summed[name] = values[name]
        if self._label != OTHER_STREAMS:
            values["disorder"] = disorder = model.disorder
            values["memory_ratio"] = (
                stats.stored_points / max(1, stats.levels) / (model.k + disorder)
            )
            values["k"] = model.k
            values["lower_bound"], values["radius"] = bounds
            for name in _OWN_GAUGES:
                metrics.gauges[name].labels(self._label).set(values[name])

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._label != OTHER_STREAMS:
            self._metrics.forget_stream(self._label)
            return
        for name, value in self._summed.items():
            self._metrics.gauges[name].labels(self._label).dec(value)
