"""The source of the dashboards. `python -m deploy.grafana` writes their JSON into the chart.

The gauges of a stream or a partition come from the replica that owns it, and at a handover
Prometheus may briefly hold both the old and the new. So queries take the `max` of those gauges,
and the `sum` of counters, to which every replica adds its share.
"""
