# Every key of the native format, apart from probes and tracers.
defaults:
  owner: data-platform
  labels: {tier: one}
pipelines:
  fraud_scoring:
    service_levels: {freshness: 5m}
  "raw_*":
    service_levels:
      freshness: {max_age_minutes: 90}
  daily_totals:
    service_levels:
      partitions: {every: day, due_at: "07:00", due_day: 1, min_bad: 2}
  orders:
    description: One row for each order.
    aliases: [analytics.public.orders]
    labels: {team: settlement}
    severity: {silent_success: page}
    runbook: https://wiki.example.com/orders
    timezone: Europe/Berlin
    calendar: {days: [mon, tue, wed, thu, fri], holidays: DE-BY}
    upstream: [raw_orders]
    downstream: [{name: settlement report, sla: 4h}, audit]
    maintenance: [{cron: "0 2 * * sun", for: 3h, reason: vacuum}]
    learn: {anomaly: true, at_risk: true}
    service_levels:
      freshness:
        threshold: 2h
        warn: 90m
        field: updated_at
        watermark: highest
        due: "0 9 * * *"
        measure: data
        description: Settlement waits for this.
      availability: 0.999
      row_count: {min_rows: 1000, max_rows: 5000000, check_field: order_date, skip_reprocess_days: 2, allow_empty: false}
      partitions:
        description: Each hour, whole and on time.
        every: hour
        grace: 10m
        report_delay: 30s
        shards: 3
        min_volume_ratio: 0.9
        since: "2026-09-01"
        target: 97
        window: 28d
        burn: {windows: [{partitions: 6, factor: 14.4, short: 1}], min_bad: 2, resolve_after: 24}
