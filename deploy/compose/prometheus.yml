global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: kcenter
    static_configs:
      - targets: ["kcenter:8000", "kcenter-2:8000"]
