"""One POST per alert record, as a CloudEvent in binary mode."""

from urllib.parse import quote

from tracker.model.times import format_time
from tracker.notify.ledger import Message
from tracker.notify.receivers.http import HttpReceiver
from tracker.notify.routes import Target


class Webhook(HttpReceiver):
    def __init__(self, target: Target, app_id: str) -> None:
        super().__init__(target)
        self._source = f"/freshness/{app_id}"

    async def send(self, messages: list[Message]) -> None:
        for alert, *_ in messages:
            attributes = {
                "specversion": "1.0",
                "id": alert.id,
                "source": self._source,
                "type": f"freshness.{alert.type}.{alert.state}",
                "subject": alert.pipeline,
                "time": format_time(alert.at_ms),
            }
            headers = {f"ce-{name}": quote(value, safe="/:") for name, value in attributes.items()}
            await self.post(self.url, alert, headers)
