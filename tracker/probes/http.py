"""A tracer's steps over HTTP."""

import asyncio
import ssl
from functools import cache

import aiohttp

from tracker.model.errors import UserError
from tracker.model.probes import HttpStep
from tracker.probes.checks import now_ms
from tracker.probes.secrets import CheckFailed
from tracker.probes.stamps import StampFinder, fill

MAX_RESPONSE_BYTES = 8 * 1024 * 1024


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # No limit, or targets that hang would use up the connections of those that do not.
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    )


@cache
def _trusting(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UserError(f"cannot load tls_ca: {error}") from None


class HttpEnd:
    def __init__(self, step: HttpStep, session: aiohttp.ClientSession, timeout_ms: int) -> None:
        if not step.url.lower().startswith(("http://", "https://")):
            raise UserError("the url of an http step must begin with http:// or https://")
        self._step = step
        self._session = session
        self._timeout = timeout_ms / 1000
        self._finder = StampFinder(step.location)
        self._tls = _trusting(step.tls_ca) if step.tls_ca else True
        self._headers = dict(step.headers)
        is_json = (step.body or "").startswith(("{", "[")) and not (step.body or "").startswith("{stamp")
        if is_json and "content-type" not in map(str.lower, self._headers):
            self._headers["Content-Type"] = "application/json"

    async def write(self, stamp_ms: int) -> None:
        body = self._step.body
        await self._request(fill(self._step.url, stamp_ms), body and fill(body, stamp_ms))

    async def read(self) -> int:
        stamp = self._finder.find(await self._request(self._step.url, self._step.body), now_ms())
        if stamp is None:
            raise CheckFailed("the response holds no stamp")
        return stamp

    async def _request(self, url: str, body: str | None) -> bytes:
        # A redirect would let the far end choose where the probe connects, and where its headers go.
        async with (
            asyncio.timeout(self._timeout),
            self._session.request(
                self._step.method, url, data=body, headers=self._headers, ssl=self._tls, allow_redirects=False
            ) as response,
        ):
            if response.status >= 300:
                redirect = ", and redirects are not followed" if response.status < 400 else ""
                raise CheckFailed(f"the server answered {response.status}{redirect}")
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    raise CheckFailed(f"the response is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB")
            return bytes(content)
