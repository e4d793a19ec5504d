asyncapi: 3.0.0
info:
  title: freshness-tracker
  version: 0.1.0
  description: >-
    The tracker's Kafka topics. Their names begin with the app id, which is `freshness` unless `--app-id` says
    otherwise. settings.yaml has their configuration.
defaultContentType: application/json

servers:
  local:
    host: 127.0.0.1:9092
    protocol: kafka

channels:
  runs:
    address: freshness.runs
    description: Finished runs and probes' observations. Any key and any partition will do.
    messages:
      run: {payload: {$ref: schemas/run.json}}
      observation: {payload: {$ref: schemas/observation.json}}
  landings:
    address: freshness.landings
    description: Partitions that have landed. Any key and any partition will do.
    messages:
      landing: {payload: {$ref: schemas/landing.json}}
  lineage:
    address: freshness.lineage
    description: OpenLineage events, as its Kafka transport writes them.
    messages:
      lineage: {payload: {$ref: schemas/lineage.json}}
  commands:
    address: freshness.commands
    description: Snoozes, retirements and the history of renamed pipelines. Every worker reads all of it.
    messages:
      command: {payload: {$ref: schemas/command.json}}
  alerts:
    address: freshness.alerts
    description: >-
      Alert records, keyed by pipeline and written in transactions: read with `isolation.level=read_committed`.
      `--route TYPE=TOPIC` gives a type a topic of its own, with the same records.
    messages:
      alert:
        payload: {$ref: schemas/alert.json}
        headers:
          description: CloudEvents, in binary mode.
          type: object
          required: [ce_specversion, ce_id, ce_source, ce_type, ce_subject, ce_time, content-type]
          properties:
            ce_specversion: {const: "1.0"}
            ce_id: {type: string, description: The record's id.}
            ce_source: {type: string, pattern: ^/freshness/.+, description: Ends in the app id.}
            ce_type: {type: string, pattern: '^freshness\.[a-z_]+\.(firing|resolved)$'}
            ce_subject: {type: string, description: The pipeline.}
            ce_time: {type: string, format: date-time}
            content-type: {const: application/json}
  rejected:
    address: freshness.rejected
    description: Input that was refused, with its bytes, its origin and the reason. Read it as `read_committed`.
    messages:
      refusal: {payload: {$ref: schemas/refusal.json}}
  changelog:
    address: freshness.changelog
    description: >-
      The tracker's state, one partition per shard. It is internal: only workers may write it, and its format
      can change between releases. Keys are bytes whose first one gives the kind (tracker/core/keys.py). Values
      are MessagePack, or null for a deletion.
    messages:
      position:
        description: Under the key `#`, the last record of each checkpoint. It holds the format's version.
        contentType: application/vnd.msgpack
        payload: {$ref: schemas/position.json}
      state:
        description: Every other key.
        contentType: application/vnd.msgpack

operations:
  readRuns: {action: receive, channel: {$ref: "#/channels/runs"}}
  readLandings: {action: receive, channel: {$ref: "#/channels/landings"}}
  readLineage: {action: receive, channel: {$ref: "#/channels/lineage"}}
  readCommands: {action: receive, channel: {$ref: "#/channels/commands"}}
  writeCommands: {action: send, channel: {$ref: "#/channels/commands"}}
  writeAlerts: {action: send, channel: {$ref: "#/channels/alerts"}}
  writeRefusals: {action: send, channel: {$ref: "#/channels/rejected"}}
  writeState: {action: send, channel: {$ref: "#/channels/changelog"}}
  readState: {action: receive, channel: {$ref: "#/channels/changelog"}}
