"""The service as a whole. The stream selector narrows the panels under Streams."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import JOB, board, figure, graph, quantiles, rate

_STREAMS = '{job="$job", stream=~"$stream"}'
_REJECTED = '{job="$job", stream=~"$stream", outcome="rejected"}'
_LAG = f"max by (topic, partition) (kcenter_consumer_lag{JOB})"

_FIGURES = [
    figure("Replicas", "none", "Those that Prometheus can scrape.", f"sum(up{JOB})"),
    figure(
        "Partitions not served",
        "none",
        "Halted, or without an owner. Above zero for more than a handover, queries get 503.",
        f"sum(max by (topic) (kcenter_partitions{JOB}))"
        f" - (count(max by (topic, partition) (kcenter_partition_halted{JOB}) == 0) or vector(0))",
        bad_from=1,
    ),
    figure("Lag now", "short", "Records not yet applied, over all partitions.", f"sum({_LAG})"),
    figure(
        "Alerts firing",
        "none",
        "Grafana's Alerting page lists them, each with what to do.",
        'count(ALERTS{job="$job", alertstate="firing"}) or vector(0)',
        bad_from=1,
    ),
]

_STREAM_PANELS = [
    graph(
        "Events",
        "suffix:/s",
        "Events read from the log, by outcome. Many that are expired on arrival mean lag, or a "
        "producer with a wrong clock.",
        {"{{outcome}}": rate(f"kcenter_events_total{_STREAMS}", by="outcome")},
        span=12,
    ),
    graph(
        "Query latency",
        "s",
        "Time to answer a query for centres on the stream's home replica. It includes the wait "
        "for the batch in progress and for the other replicas.",
        quantiles("kcenter_query_seconds", _STREAMS),
        span=12,
    ),
    graph(
        "Rejections",
        "suffix:/s",
        "Bad events on Kafka, which are skipped. A line without a name is of events for streams "
        "that do not exist.",
        {"stream {{stream}}": rate(f"kcenter_events_total{_REJECTED}", by="stream")},
        span=12,
    ),
    graph(
        "Rejections by reason",
        "suffix:/s",
        "By the field at fault; `record` could not be read at all. "
        "GET /v1/streams/NAME/rejected shows the events and their reasons.",
        {"{{field}}": rate(f"kcenter_rejections_total{_STREAMS}", by="field")},
        span=12,
    ),
]

_REPLICA_PANELS = [
    graph(
        "Lag",
        "short",
        "Records not yet applied; one may hold many events. If it keeps rising, add replicas.",
        {"{{topic}} {{partition}}": _LAG},
    ),
    graph(
        "Partitions per replica",
        "none",
        "They should be shared evenly. Frequent changes mean that a replica keeps dropping out.",
        {"{{instance}}": f"count by (instance) (kcenter_consumer_lag{JOB})"},
    ),
    graph(
        "Log reachable",
        "bool_yes_no",
        "Whether the broker has answered each replica lately. If not, answers may be stale.",
        {"{{instance}}": f"kcenter_log_reachable{JOB}"},
    ),
    graph(
        "Memory budget used",
        "percentunit",
        "From 90% on any replica, requests may add no points. From 100%, reading Kafka waits.",
        {"{{instance}}": f"kcenter_memory_used_bytes{JOB} / kcenter_memory_budget_bytes{JOB}"},
    ),
    graph(
        "Process memory",
        "bytes",
        "Resident size, without the processes of jobs. Keep it well below the container's limit.",
        {"{{instance}}": f"process_resident_memory_bytes{JOB}"},
    ),
    graph(
        "CPU",
        "percentunit",
        "Of one core. One thread applies events, so a replica that stays near 100% is saturated.",
        {"{{instance}}": rate(f"process_cpu_seconds_total{JOB}", by="instance")},
    ),
]

_CHECKPOINT_PANELS = [
    graph(
        "Checkpoint age",
        "s",
        "Since the store was last up to date: a saw-tooth as high as checkpoint_interval. After "
        "a crash, this much is read again.",
        {
            "{{topic}} {{partition}}": "time() - max by (topic, partition) "
            f"(kcenter_checkpoint_timestamp_seconds{JOB})"
        },
        span=6,
    ),
    graph(
        "Checkpoints",
        "suffix:/min",
        "Restores follow handovers. None should fail or be corrupt.",
        {"{{outcome}}": "60 * " + rate(f"kcenter_checkpoints_total{JOB}", by="outcome")},
        span=6,
    ),
    graph(
        "Checkpoint duration",
        "s",
        "To make and store one. A handover waits 20 s for all of a replica's.",
        quantiles("kcenter_checkpoint_seconds", JOB),
        span=6,
    ),
    graph(
        "Checkpoint size",
        "bytes",
        "Each partition's latest. The store keeps three.",
        {"{{topic}} {{partition}}": f"max by (topic, partition) (kcenter_checkpoint_bytes{JOB})"},
        span=6,
    ),
]

_JOB_PANELS = [
    graph(
        "Jobs in progress",
        "none",
        "A queue that keeps growing means that jobs come faster than they finish.",
        {"{{status}}": f"sum by (status) (kcenter_jobs{JOB})"},
    ),
    graph(
        "Jobs finished",
        "suffix:/min",
        "GET /v1/jobs/ID says why one failed.",
        {
            "{{kind}} {{status}}": "60 * "
            + rate(f"kcenter_jobs_finished_total{JOB}", by="kind, status")
        },
    ),
    graph(
        "Job duration",
        "s",
        "The mean of the jobs that succeeded. There is no line while none does.",
        {
            "{{kind}}": rate(f"kcenter_job_seconds_sum{JOB}", by="kind")
            + " / "
            + rate(f"kcenter_job_seconds_count{JOB}", by="kind")
        },
    ),
]


def operations() -> Dashboard:
    sections = {
        "Streams": _STREAM_PANELS,
        "Replicas": _REPLICA_PANELS,
        "Checkpoints": _CHECKPOINT_PANELS,
        "Jobs": _JOB_PANELS,
    }
    return board("operations", _FIGURES, sections, several_streams=True)
