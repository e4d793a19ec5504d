"""The topics' settings, and creating and checking them on a cluster."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import NoError, TopicAlreadyExistsError, for_code

from tracker.model.errors import UserError
from tracker.model.limits import MAX_KAFKA_RECORD_BYTES
from tracker.model.times import DAY
from tracker.stream.cluster import Cluster, Topics

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 4
# A data folder that is older than this may have missed deletions, and is rebuilt.
TOMBSTONE_RETENTION_MS = 7 * DAY

_LARGE = {"max.message.bytes": str(MAX_KAFKA_RECORD_BYTES)}
# The broker's time, since the tracker's clock follows it through a backlog. Long enough for a replay.
_INPUT = {
    "cleanup.policy": "delete",
    "message.timestamp.type": "LogAppendTime",
    "retention.ms": str(90 * DAY),
}
_OUTPUT = {"cleanup.policy": "delete", "retention.ms": str(90 * DAY), **_LARGE}

SETTINGS: dict[str, dict[str, str]] = {
    "runs": _INPUT,
    "landings": _INPUT,
    "lineage": _INPUT | _LARGE,
    "commands": _INPUT | _LARGE,
    "alerts": _OUTPUT,
    "rejected": _OUTPUT | {"retention.ms": str(30 * DAY)},
    "changelog": {
        "cleanup.policy": "compact",
        "delete.retention.ms": str(TOMBSTONE_RETENTION_MS),
        # The segment being written is never compacted, and a rebuild has to read all of it.
        "segment.bytes": str(64 * 1024 * 1024),
        "segment.ms": str(DAY),
        **_LARGE,
    },
}
# Order matters across the whole topic, or its traffic is too small to share out.
SINGLE_PARTITION = ("commands", "rejected")


@dataclass
class Finding:
    topic: str
    role: str
    partitions: int | None = None
    replicas: int | None = None
    # The tracker cannot work like this.
    problem: str | None = None
    advice: str | None = None


def roles_of(topics: Topics) -> dict[str, str]:
    """By topic name."""
    routed = dict.fromkeys(topics.routes.values(), "alerts")
    return routed | {getattr(topics, role): role for role in reversed(SETTINGS)}


def replication_for(brokers: int) -> tuple[int, int]:
    """Replicas, and how many of them a write needs. With three, one broker can be lost at no cost."""
    return (3, 2) if brokers >= 3 else (brokers, 1)


@asynccontextmanager
async def _admin(cluster: Cluster) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**cluster.client_options(), request_timeout_ms=20_000)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


async def _partitions(admin: Any) -> dict[str, list[Any]]:
    # All topics: asking for one by name would have many brokers create it, with their own settings.
    return {each["topic"]: each["partitions"] for each in await admin.describe_topics() if each["partitions"]}


async def ensure_topics(cluster: Cluster, topics: Topics, partitions: int = DEFAULT_PARTITIONS) -> list[str]:
    """Create the missing ones, and give their names."""
    async with _admin(cluster) as admin:
        existing, roles = await _partitions(admin), roles_of(topics)
        missing = [name for name in roles if name not in existing]
        if not missing:
            return []
        replicas, in_sync = replication_for(len((await admin.describe_cluster())["brokers"]))
        safety = {"min.insync.replicas": str(in_sync), "unclean.leader.election.enable": "false"}
        wanted = [
            NewTopic(
                name,
                1 if roles[name] in SINGLE_PARTITION else partitions,
                replicas,
                topic_configs=SETTINGS[roles[name]] | safety,
            )
            for name in missing
        ]
        for name, code, *message in (await admin.create_topics(wanted)).topic_errors:
            if for_code(code) not in (NoError, TopicAlreadyExistsError):
                raise UserError(f"cannot create topic {name}: {for_code(code).__name__} {message[0] or ''}")
        async with asyncio.timeout(30):
            while not set(missing) <= (await _partitions(admin)).keys():
                await asyncio.sleep(0.05)
        log.info("created topics %s", ", ".join(missing))
        return missing


async def check_topics(cluster: Cluster, topics: Topics) -> list[Finding]:
    async with _admin(cluster) as admin:
        existing, roles = await _partitions(admin), roles_of(topics)
        wanted_replicas, _ = replication_for(len((await admin.describe_cluster())["brokers"]))
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in roles if name in existing]
        configs = {
            name: {entry[0]: entry[1] for entry in entries}
            for response in (await admin.describe_configs(resources) if resources else ())
            for _, _, _, name, entries in response.resources
        }
    findings = []
    for name, role in sorted(roles.items(), key=lambda each: list(SETTINGS).index(each[1])):
        if name not in existing:
            findings.append(Finding(name, role, problem="it does not exist"))
            continue
        replicas = min(len(partition["replicas"]) for partition in existing[name])
        finding = Finding(name, role, len(existing[name]), replicas)
        _judge(finding, configs.get(name, {}), wanted_replicas)
        findings.append(finding)
    return findings


def _judge(finding: Finding, config: dict[str, str], wanted_replicas: int) -> None:
    """A setting that the cluster does not show is taken to be right."""
    settings = SETTINGS[finding.role]
    actual = settings | config
    advice = []
    if actual["cleanup.policy"] != settings["cleanup.policy"]:
        finding.problem = f"cleanup.policy must be {settings['cleanup.policy']}, or records would be lost"
    if actual.get("message.timestamp.type") != "LogAppendTime" and "message.timestamp.type" in settings:
        advice.append("with message.timestamp.type=LogAppendTime, producers' clocks would not matter")
    if "max.message.bytes" in settings and int(actual["max.message.bytes"]) < MAX_KAFKA_RECORD_BYTES:
        advice.append(f"raise max.message.bytes to {MAX_KAFKA_RECORD_BYTES}")
    if finding.role == "changelog" and int(actual["delete.retention.ms"]) < TOMBSTONE_RETENTION_MS:
        advice.append(f"raise delete.retention.ms to {TOMBSTONE_RETENTION_MS}")
    if (finding.replicas or 0) < wanted_replicas:
        advice.append(f"the cluster could keep {wanted_replicas} replicas")
    finding.advice = "; ".join(advice) or None
