# For Compose and the chart alike. `job` tells services apart, and its name must contain "kcenter".
groups:
  - name: kcenter
    rules:
      - alert: KcenterReplicaDown
        expr: up{job=~".*kcenter.*"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: >-
            Read its log: it exits if it cannot reach Kafka at the start. If it is running, check
            the token that Prometheus sends.

      - alert: KcenterPartitionUnowned
        expr: >-
          max by (job, topic) (kcenter_partitions)
          > (count by (job, topic) (max by (job, topic, partition) (kcenter_consumer_lag))
             or 0 * max by (job, topic) (kcenter_partitions))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Some partitions have no owner, so queries get 503.
          description: >-
            Look for a replica that keeps restarting or leaving the group, or that Prometheus does
            not scrape. No other consumer may use the group that is named for the topic.

      - alert: KcenterLogUnreachable
        expr: kcenter_log_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from Kafka."
          description: >-
            Check the brokers, the network and the credentials. The replica resumes by itself.

      - alert: KcenterPartitionHalted
        expr: max by (job, topic, partition) (kcenter_partition_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} cannot be taken over, so queries get 503.
          description: >-
            The owner's log and /readyz give the cause and its remedy: the store is out of reach,
            memory is full, or Kafka has lost records. Set skip_lost_records only to accept a loss.

      - alert: KcenterPartitionStalled
        expr: >-
          max by (job, topic, partition) (kcenter_consumer_lag) > 0
          and max by (job, topic, partition) (kcenter_applied_offset)
              == max by (job, topic, partition) (kcenter_applied_offset offset 1m)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} has records waiting, and applies none.
          description: >-
            Reading waits while any replica's memory budget is full. If none is, read the owner's
            log and restart it; nothing is lost.

      # In time, not in records, of which one may hold a single event or thousands.
      - alert: KcenterLagging
        expr: >-
          max by (job, topic, partition) (kcenter_applied_offset offset 1m + kcenter_consumer_lag offset 1m)
          > max by (job, topic, partition) (kcenter_applied_offset)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} is over a minute behind.
          description: >-
            Add replicas, up to one for each partition. If one stream has most of the events, raise
            its epsilon or send many events in each record.

      - alert: KcenterCheckpointsStale
        expr: time() - max by (job, topic, partition) (kcenter_checkpoint_timestamp_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} has had no checkpoint for ten minutes.
          description: >-
            Check the store's space and credentials. Until it works, Kafka must retain every record
            since the last checkpoint.

      # Not increase(), which misses what a replica counts before it is first scraped.
      - alert: KcenterCheckpointCorrupt
        expr: >-
          kcenter_checkpoints_total{outcome="corrupt"}
          > (kcenter_checkpoints_total offset 1h or 0 * kcenter_checkpoints_total)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} passed over a corrupt checkpoint."
          description: >-
            It went back to an older one, or to the log. Its log gives the partition and offset;
            check the store for damage.

      - alert: KcenterRejections
        expr: >-
          sum by (job, stream) (rate(kcenter_events_total{outcome="rejected"}[5m]))
          > 0.05 * sum by (job, stream) (rate(kcenter_events_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Over 5% of the events for {{ or $labels.stream "unknown streams" }} are rejected.
          description: >-
            GET /v1/streams/NAME/rejected gives the reasons. Mend the producer, then send the events
            again from the rejected topic.

      - alert: KcenterMemoryBudget
        expr: kcenter_memory_used_bytes / (kcenter_memory_budget_bytes > 0) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its memory budget."
          description: >-
            From 90% requests may add no points, and from 100% reading waits. Raise the memory limit
            or memory_budget, shorten lifetimes, or use compact streams.
