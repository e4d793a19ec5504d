# Written by `python -m topics.generate`.
runs:
  partitions: 4
  config:
    cleanup.policy: delete
    message.timestamp.type: LogAppendTime
    retention.ms: '7776000000'
landings:
  partitions: 4
  config:
    cleanup.policy: delete
    message.timestamp.type: LogAppendTime
    retention.ms: '7776000000'
lineage:
  partitions: 4
  config:
    cleanup.policy: delete
    message.timestamp.type: LogAppendTime
    retention.ms: '7776000000'
    max.message.bytes: '16777216'
commands:
  partitions: 1
  config:
    cleanup.policy: delete
    message.timestamp.type: LogAppendTime
    retention.ms: '7776000000'
    max.message.bytes: '16777216'
alerts:
  partitions: 4
  config:
    cleanup.policy: delete
    retention.ms: '7776000000'
    max.message.bytes: '16777216'
rejected:
  partitions: 1
  config:
    cleanup.policy: delete
    retention.ms: '2592000000'
    max.message.bytes: '16777216'
changelog:
  partitions: 4
  config:
    cleanup.policy: compact
    delete.retention.ms: '604800000'
    segment.bytes: '67108864'
    segment.ms: '86400000'
    max.message.bytes: '16777216'
