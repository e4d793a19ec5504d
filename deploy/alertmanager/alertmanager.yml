# Pipelines' alerts come from `freshness notify`, and alerts about the tracker itself from Prometheus.
route:
  receiver: tickets
  group_by: [alertname, owner]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['severity="page"']
      receiver: pager
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 4h

# Until you add your pagerduty_configs, slack_configs or the like, alerts show only on Alertmanager's page.
receivers:
  - name: pager
  - name: tickets

inhibit_rules:
  - source_matchers: ['alertname="FreshnessBreach"']
    target_matchers: ['alertname="FreshnessWarning"']
    equal: [pipeline]
  # The first of each pair is the cause of the second.
  - source_matchers: ['alertname="FreshnessTrackerDown"']
    target_matchers: ['alertname=~"FreshnessWorkerDown|FreshnessNotifierNotReading"']
  - source_matchers: ['alertname="FreshnessInputStalled"']
    target_matchers: ['alertname="FreshnessTrackerBehind"']
    equal: [instance]
