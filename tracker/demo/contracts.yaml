# The demo's pipelines. Their limits are seconds long, so that there is something to see at once.
defaults: {owner: data-platform}

pipelines:
  fraud_scoring:
    owner: risk
    downstream: [{name: checkout}]
    service_levels:
      freshness:
        threshold: 4s
        description: Checkout lets orders through unscored while the scores are stale.

  ml_features:
    owner: ml-platform
    service_levels:
      freshness: {threshold: 30s, warn: 25s}

  inventory_sync:
    owner: fulfilment
    service_levels:
      freshness: 15s

  support_routing:
    owner: support-tools
    service_levels:
      freshness: 1m

  raw_clicks:
    service_levels:
      freshness: 5s

  sessions:
    owner: analytics
    upstream: [raw_clicks]
    service_levels:
      freshness: 7s

  exec_dashboard:
    owner: analytics
    upstream: [sessions]
    downstream: [{name: morning briefing}]
    service_levels:
      freshness: 9s

  # The Harborlight month, moved to the last thirty days.
  orders:
    downstream: [{name: settlement report}]
    service_levels:
      freshness: 2h
      partitions:
        description: Settlement can read each hour of orders, reconciled and with all three shards, by the end of that hour.
        every: hour
        shards: 3
        min_volume_ratio: 0.9
        target: 0.97
