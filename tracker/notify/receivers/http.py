"""What the receivers that take JSON over HTTP share."""

import os
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from tracker.notify.receivers.base import Receiver, Refused, Unavailable
from tracker.notify.routes import Target

_TIMEOUT_SECONDS = 10
# Answers that can be about one message. Any other is about the receiver or our credentials.
_ABOUT_THE_MESSAGE = {400, 404, 409, 413, 422, 500}


def _parse_url(text: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("the address must look like http://HOST or https://HOST")
    return url


class HttpReceiver(Receiver):
    def __init__(self, target: Target) -> None:
        self.url = _parse_url(target.url)
        self._headers = {"Content-Type": "application/json", **target.headers}
        self._session: aiohttp.ClientSession | None = None

    async def post(self, url: URL, body: Any, headers: Mapping[str, str]) -> None:
        if self._session is None:
            timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
            self._session = aiohttp.ClientSession(headers=self._headers, timeout=timeout, trust_env=True)
        data = msgspec.json.encode(body)
        try:
            # A redirect would turn the POST into a GET, whose 200 would pass for a delivery.
            async with self._session.post(url, data=data, headers=headers, allow_redirects=False) as response:
                status = response.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Unavailable(_without_address(error)) from None
        if status // 100 != 2:
            raise (Refused if status in _ABOUT_THE_MESSAGE else Unavailable)(f"it answered {status}")

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _without_address(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_TIMEOUT_SECONDS} s"
    if type(error) in (aiohttp.ClientConnectorError, aiohttp.ClientOSError):
        code = getattr(error, "errno", None)
        if code and code > 0:
            return os.strerror(code)
    return type(error).__name__
