"""Chat, mail and whatever else apprise reaches."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from tracker.model.alerts import Alert
from tracker.model.errors import UserError
from tracker.model.times import format_time
from tracker.notify.ledger import Message
from tracker.notify.receivers.base import Receiver, Unavailable
from tracker.notify.routes import Target

_FIELD_LENGTH = 500
# No escape is understood by every service, and several read markup even in what apprise sends as plain
# text. So markup characters become look-alikes, and a zero-width space breaks up mentions and links.
_LOOK_ALIKES = str.maketrans("<>*`~|", "\u2039\u203a\u2217\u02cb\u223c\u00a6")
_BREAK_POINTS = re.compile(r"(?<=@)|(?<=\])(?=[(\[:])|(?<=&)(?=#?\w+;)")


def _load_service(url: str) -> Any:
    try:
        import apprise
    except ImportError:
        raise UserError("chat and mail need the notify extra: install 'freshness-tracker[notify]'") from None
    # Their warnings quote addresses, which hold the credentials.
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).handlers = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    service = apprise.Apprise()
    if not service.add(url) or len(service) != 1:
        raise ValueError(
            "the address must be one apprise URL, such as slack://A/B/C or mailtos://USER:KEY@HOST"
        )
    return service


class Chat(Receiver):
    def __init__(self, target: Target) -> None:
        self._service = _load_service(target.url)
        # Its own thread: in a shared pool, a few hanging services would hold up the rest.
        self._thread = ThreadPoolExecutor(1)

    async def send(self, messages: list[Message]) -> None:
        for alert, *_ in messages:
            if not await asyncio.get_running_loop().run_in_executor(self._thread, self._notify, alert):
                raise Unavailable("apprise failed; `apprise -vv -b test URL` shows why")

    def _notify(self, alert: Alert) -> bool:
        tones = {"page": "failure", "ticket": "warning", "info": "info"}
        tone = "success" if alert.state == "resolved" else tones[alert.severity]
        title, body = compose(alert)
        return bool(self._service.notify(body, title, notify_type=tone, body_format="text"))

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def compose(alert: Alert) -> tuple[str, str]:
    """The title and the body. Each line opens with our words, so users' text starts no heading or list."""
    word = "Resolved" if alert.state == "resolved" else alert.severity.capitalize()
    fields = {
        "Summary": inert(alert.summary),
        "Ended" if alert.state == "resolved" else "Since": format_time(alert.at_ms),
        "Owner": inert(alert.owner or ""),
        "About": inert(alert.description or ""),
        "Runbook": _link(alert.runbook or ""),
    }
    body = "\n".join(f"{name}: {text}" for name, text in fields.items() if text)
    return f"{word}: {alert.type.replace('_', ' ')} in {inert(alert.pipeline)}", body


def inert(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if len(line) > _FIELD_LENGTH:
        line = line[:_FIELD_LENGTH] + "\u2026"
    return _BREAK_POINTS.sub("\u200b", line.translate(_LOOK_ALIKES))


def _link(text: str) -> str:
    if text.startswith(("http://", "https://")) and len(text) <= _FIELD_LENGTH:
        return quote(text, safe=":/?#&=%+,")
    return inert(text)
