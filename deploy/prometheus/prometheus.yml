global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

# rules.yml depends on these job names.
scrape_configs:
  # List every worker: each exports only the pipelines that it owns.
  - job_name: freshness-tracker
    static_configs:
      - targets: ["tracker:6066"]
  - job_name: freshness-notify
    static_configs:
      - targets: ["notify:6067"]
