# These watch the watcher. Breaches have no rule: `freshness notify` delivers them, with their cause and
# their holds, and a rule on freshness_in_breach would page a second time and straight through a snooze.
groups:
  - name: freshness-tracker
    rules:
      - alert: FreshnessTrackerDown
        expr: absent(up{job="freshness-tracker"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No tracker answers, so no pipeline is watched.

      - alert: FreshnessWorkerDown
        expr: up{job="freshness-tracker"} == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Worker {{ $labels.instance }} does not answer."

      - alert: FreshnessShardsUnowned
        expr: max by (job) (freshness_shards) - sum by (job) (freshness_shards_owned) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} shards have no worker, so their pipelines are not watched."

      - alert: FreshnessTrackerBehind
        expr: freshness_clock_lag_seconds > 120
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind, and its alerts are as late."

      - alert: FreshnessInputStalled
        expr: max by (job, instance, topic) (freshness_input_stalled) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.topic }} cannot be read to its end, which holds the timers. /readyz names the partition."

      # Loss is mostly found at a start after a long stop, when there is no earlier sample to increase from.
      - alert: FreshnessInputLost
        expr: >-
          increase(freshness_input_lost_records_total[1h]) > 0
          or (freshness_input_lost_records_total > 0 unless freshness_input_lost_records_total offset 1h)
        labels: {severity: ticket}
        annotations:
          summary: "Events expired before {{ $labels.instance }} read them. Send them again."

      - alert: FreshnessContractsBroken
        expr: freshness_contracts_load_ok == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot load the changed contracts. `freshness check` says why."

      - alert: FreshnessEventsRefused
        expr: sum by (job) (increase(freshness_refusals_total[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Events were refused in the last hour. Each is kept with its reason.

  - name: freshness-notify
    rules:
      - alert: FreshnessNotifierDown
        expr: absent(up{job="freshness-notify"} == 1) or up{job="freshness-notify"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A notifier does not answer, so alerts are not delivered.

      - alert: FreshnessNotifierNotReading
        expr: time() - freshness_notify_last_read_timestamp_seconds > 120
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot read alerts. Its log says why."

      - alert: FreshnessDeliveryStuck
        expr: freshness_notify_queue_age_seconds > 300
        labels: {severity: page}
        annotations:
          summary: "An alert has waited {{ $value | humanizeDuration }} for {{ $labels.receiver }}."

      - alert: FreshnessAlertsUnrouted
        expr: increase(freshness_notify_unrouted_total[1h]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A page or ticket matched no route. The log of {{ $labels.instance }} names it."
