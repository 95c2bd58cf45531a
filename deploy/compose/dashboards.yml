apiVersion: 1
providers:
  - name: kcenter
    type: file
    options:
      path: /etc/grafana/dashboards
