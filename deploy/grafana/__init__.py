"""The source of the dashboards. `python -m deploy.grafana` writes their JSON into the chart.

A stream's gauges come from its home replica and a partition's from its owner, and at a handover
Prometheus may briefly hold both the old and the new. So queries take the `max` of those gauges,
and the `sum` of counters, to which every replica adds its share.
"""
