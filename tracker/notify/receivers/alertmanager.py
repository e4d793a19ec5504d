"""Alertmanager's API v2."""

import re
import time
from typing import Any

import msgspec

from tracker.model.alerts import Alert
from tracker.model.times import HOUR, format_time
from tracker.notify.ledger import Message
from tracker.notify.receivers.http import HttpReceiver

# Alertmanager announces a recovery when this runs out. Prometheus allows four minutes, but we deliver every
# resolution ourselves, so a notifier that is down for a while need not cause a false one.
LEASE_MS = HOUR
_PATH = "/api/v2/alerts"


class Alertmanager(HttpReceiver):
    batch_size = 64
    needs_reminders = True

    async def send(self, messages: list[Message]) -> None:
        url = self.url.with_path(self.url.path.rstrip("/").removesuffix(_PATH) + _PATH, keep_query=True)
        now_ms = int(time.time() * 1000)
        await self.post(url, [postable(message, now_ms) for message in messages], {})


def postable(message: Message, now_ms: int) -> dict[str, Any]:
    alert, opening = message.alert, message.opening
    # Alertmanager refuses an end before the start, and goes on firing until an end that lies ahead.
    start_ms = min(opening.at_ms, now_ms)
    end_ms = now_ms + LEASE_MS if alert.state == "firing" else max(start_ms, min(alert.at_ms, now_ms))
    annotations = {
        "summary": alert.summary,
        "description": alert.description,
        "runbook_url": alert.runbook,
        "cause": alert.cause,
        "details": msgspec.json.encode(alert.details).decode(),
    }
    return {
        "labels": _labels(opening),
        "annotations": {name: value for name, value in annotations.items() if value},
        "startsAt": format_time(start_ms),
        "endsAt": format_time(end_ms),
    }


def _labels(opening: Alert) -> dict[str, str]:
    """The alert's identity, so always from the record that opened it: a contract may change meanwhile."""
    labels = {
        "alertname": "Freshness" + opening.type.title().replace("_", ""),
        "pipeline": opening.pipeline,
        "type": opening.type,
        "severity": opening.severity,
        "owner": opening.owner,
        "episode": opening.episode,
    }
    for written, value in opening.labels.items():
        name = re.sub(r"\W", "_", written, flags=re.ASCII)
        while labels.get(name) or not name[:1].isalpha():
            name = f"label_{name}"
        labels[name] = value
    return {name: value for name, value in labels.items() if value}
