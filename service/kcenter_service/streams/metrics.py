"""The Prometheus metrics."""

from collections import Counter as Tally
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from kcenter import DynamicKCenter, Solution
from kcenter.model import StreamingKCenter

_GAUGES = {
    "live_points": "Points that have not expired.",
    "stored_points": "Points in memory, including expired ones that are not yet cleared away.",
    "unflushed_points": "A compact stream's latest arrivals, which its levels have yet to see.",
    "state_bytes": "Memory in the stream's arrays.",
    "levels": "Guesses whose state machine is in memory.",
    "k": "The most centres that an answer may have.",
    "disorder": "H: the largest arrival gap at which a live point outlives a later one.",
    "memory_ratio": "Stored points ÷ (levels × (k+H)).",
    "radius": "No live point is farther than this from a centre.",
    "lower_bound": "No k centres have a smaller radius than this.",
}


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
        self._gauges = {
            name: Gauge(f"kcenter_{name}", text, ["stream"], registry=self.registry)
            for name, text in _GAUGES.items()
        }
        self._events = self._counter("events", "Events read from the log.", "outcome")
        self._center_changes = self._counter("center_changes", "Centres new to an answer.")
        self._reclusterings = self._counter("reclusterings", "Times that a level reclustered.")
        self._update_seconds = self._histogram(
            "update_seconds", "Time per event to apply it and bring the answer up to date.", -8
        )
        self.query_seconds = self._histogram(
            "query_seconds", "Time to answer a query for centres, with its wait.", -5
        )
        self.consumer_lag = Gauge(
            "kcenter_consumer_lag",
            "Records not yet applied.",
            ["partition"],
            registry=self.registry,
        )
        self.log_reachable = Gauge(
            "kcenter_log_reachable", "1 if the log has answered lately.", registry=self.registry
        )
        self._since: dict[str, _SinceLastAnswer] = {}

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"kcenter_{name}", text, ["stream", *labels], registry=self.registry)

    def _histogram(self, name: str, text: str, least_power: int) -> Histogram:
        buckets = [float(f"{m}e{least_power + p}") for p in range(6) for m in (1, 2.5, 5)]
        return Histogram(
            f"kcenter_{name}", text, ["stream"], buckets=buckets, registry=self.registry
        )

    def count(self, stream: str, outcomes: Tally[str]) -> None:
        for outcome, count in outcomes.items():
            self._events.labels(stream, outcome).inc(count)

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

    def forget(self, stream: str) -> None:
        self._since.pop(stream, None)
        counters = self._events, self._center_changes, self._reclusterings
        for metric in (*self._gauges.values(), *counters, self._update_seconds, self.query_seconds):
            metric.remove_by_labels({"stream": stream})
