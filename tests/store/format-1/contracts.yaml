pipelines:
  source:
    service_levels: {freshness: 3h, availability: 0.9}
  reader:
    upstream: [source]
    learn: {anomaly: true}
    service_levels: {freshness: 4h}
  daily:
    timezone: Europe/Berlin
    service_levels:
      partitions: {every: day, due_at: "07:00", due_day: 1, shards: 2, target: 0.9}
  backup:
    service_levels: {freshness: 400d}
    probe:
      restore: {command: [restore-test], every: 1d}
