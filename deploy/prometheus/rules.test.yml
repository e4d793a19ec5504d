# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy tracker raises nothing, even with a pipeline in breach and over a short restart
    interval: 1m
    input_series:
      - {series: 'up{job="freshness-tracker", instance="a"}', values: 1x5 0 1x20}
      - {series: 'up{job="freshness-notify", instance="n"}', values: 1x5 0 1x20}
      - {series: 'freshness_in_breach{pipeline="orders"}', values: 1x26}
      - {series: 'freshness_shards{job="freshness-tracker", instance="a"}', values: 8x26}
      - {series: 'freshness_shards_owned{job="freshness-tracker", instance="a"}', values: 8x5 0 0 8x19}
      - {series: 'freshness_clock_lag_seconds{instance="a"}', values: 0x5 600 300 0x19}
      - {series: 'freshness_input_stalled{instance="a", topic="t", partition="0"}', values: 0x26}
      - {series: 'freshness_input_lost_records_total{instance="a"}', values: 0x26}
      - {series: 'freshness_refusals_total{instance="a"}', values: 3x26}
      - {series: 'freshness_contracts_load_ok{instance="a"}', values: 1x26}
      - {series: 'freshness_notify_last_read_timestamp_seconds{instance="n"}', values: 0+60x26}
      - {series: 'freshness_notify_queue_age_seconds{receiver="chat"}', values: 0x5 60 120 0x19}
      - {series: 'freshness_notify_unrouted_total{instance="n"}', values: 0x26}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[25m])
        eval_time: 25m
        exp_samples: []

  - name: the tracker is down only when every worker is
    interval: 1m
    input_series:
      - {series: 'up{job="freshness-tracker", instance="a"}', values: 0x20}
      - {series: 'up{job="freshness-tracker", instance="b"}', values: 1x14 0x5}
    alert_rule_test:
      - {alertname: FreshnessTrackerDown, eval_time: 12m, exp_alerts: []}
      - alertname: FreshnessWorkerDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, job: freshness-tracker, instance: a}
            exp_annotations: {summary: Worker a does not answer.}
      - alertname: FreshnessTrackerDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No tracker answers, so no pipeline is watched."}

  - name: a notifier that service discovery has dropped is down
    alert_rule_test:
      - alertname: FreshnessNotifierDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "A notifier does not answer, so alerts are not delivered."}

  - name: shards are counted over all workers
    interval: 1m
    input_series:
      - {series: 'freshness_shards{job="j", instance="a"}', values: 8x20}
      - {series: 'freshness_shards{job="j", instance="b"}', values: 8x20}
      - {series: 'freshness_shards_owned{job="j", instance="a"}', values: 4x20}
      - {series: 'freshness_shards_owned{job="j", instance="b"}', values: 4x9 1x10}
    alert_rule_test:
      - {alertname: FreshnessShardsUnowned, eval_time: 9m, exp_alerts: []}
      - alertname: FreshnessShardsUnowned
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: page, job: j}
            exp_annotations: {summary: "3 shards have no worker, so their pipelines are not watched."}

  - name: a tracker that falls behind, with one alert for a stalled topic
    interval: 1m
    input_series:
      - {series: 'freshness_clock_lag_seconds{instance="a"}', values: 0+60x10}
      - {series: 'freshness_input_stalled{instance="a", topic="runs", partition="0"}', values: 1x10}
      - {series: 'freshness_input_stalled{instance="a", topic="runs", partition="1"}', values: 1x10}
    alert_rule_test:
      - alertname: FreshnessTrackerBehind
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: "a is 9m 0s behind, and its alerts are as late."}
      - alertname: FreshnessInputStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, topic: runs}
            exp_annotations:
              summary: runs cannot be read to its end, which holds the timers. /readyz names the partition.

  - name: lost input is noticed while running and on a first scrape, and is not reported for ever
    interval: 1m
    input_series:
      - {series: 'freshness_input_lost_records_total{instance="a"}', values: 0x69 5x80}
      - {series: 'freshness_input_lost_records_total{instance="b"}', values: _x70 9x80}
    alert_rule_test:
      - alertname: FreshnessInputLost
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: Events expired before a read them. Send them again.}
          - exp_labels: {severity: ticket, instance: b}
            exp_annotations: {summary: Events expired before b read them. Send them again.}
      - {alertname: FreshnessInputLost, eval_time: 140m, exp_alerts: []}

  - name: broken contracts and refused events are tickets
    interval: 1m
    input_series:
      - {series: 'freshness_contracts_load_ok{instance="a"}', values: 1 0x10}
      - {series: 'freshness_refusals_total{job="j", instance="a"}', values: 0 0 1x10}
    alert_rule_test:
      - alertname: FreshnessContractsBroken
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "a cannot load the changed contracts. `freshness check` says why."}
      - alertname: FreshnessEventsRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: ticket, job: j}
            exp_annotations: {summary: Events were refused in the last hour. Each is kept with its reason.}

  - name: a notifier that is up and delivers nothing
    interval: 1m
    input_series:
      - {series: 'freshness_notify_last_read_timestamp_seconds{instance="n"}', values: 0x10}
      - {series: 'freshness_notify_queue_age_seconds{receiver="chat"}', values: 0+60x10}
      - {series: 'freshness_notify_unrouted_total{instance="n"}', values: 0 0 1x10}
    alert_rule_test:
      - alertname: FreshnessNotifierNotReading
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page, instance: n}
            exp_annotations: {summary: n cannot read alerts. Its log says why.}
      - alertname: FreshnessDeliveryStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page, receiver: chat}
            exp_annotations: {summary: An alert has waited 7m 0s for chat.}
      - alertname: FreshnessAlertsUnrouted
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: n}
            exp_annotations: {summary: A page or ticket matched no route. The log of n names it.}
