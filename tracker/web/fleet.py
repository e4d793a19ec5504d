"""Answers for the whole fleet from any worker, by asking the workers that own the other shards."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import orjson
from aiohttp import web
from yarl import URL

from tracker.core.roster import home_shard
from tracker.live.session import Session, encode_json
from tracker.live.shell import Shell, UnavailableError

# On a request from another worker: the shards that it expects this one to answer for.
_SHARDS_HEADER = "X-Freshness-Shards"
_PEER_TIMEOUT = aiohttp.ClientTimeout(total=20, sock_connect=3)


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=encode_json(value), status=status, content_type="application/json")


class Fleet:
    def __init__(self, shell: Shell, token: str | None) -> None:
        self.shell = shell
        self._authorization = {"Authorization": f"Bearer {token}"} if token else {}

    def local(self, request: web.Request) -> Session:
        session, expected = self.shell.session, request.headers.get(_SHARDS_HEADER)
        if session is None or expected not in (None, _list(session.stores)):
            raise UnavailableError("this worker is recovering its state")
        return session

    async def gather(self, request: web.Request, own: Callable[[Session], Awaitable[list[Any]]]) -> list[Any]:
        """The rows of every worker: `own` here, and the same request there. Never a part of the fleet.

        Other workers' rows come as plain JSON values.
        """
        peers = {} if _SHARDS_HEADER in request.headers else self.shell.peers()
        theirs = sum(map(len, peers.values()))
        session = self.local(request) if theirs < self.shell.shard_count else None
        owned = len(session.stores) if session else 0
        if _SHARDS_HEADER not in request.headers and owned + theirs != self.shell.shard_count:
            raise UnavailableError("the workers are sharing out their shards")
        answers = asyncio.gather(*(self._ask(request, url, shards) for url, shards in peers.items()))
        try:
            rows = await own(session) if session else []
        except BaseException:
            answers.cancel()
            raise
        for answer in await answers:
            if answer.status != 200:
                raise UnavailableError(f"another worker answered {answer.status}: {answer.text}")
            rows += orjson.loads(answer.text or "")
        return rows

    async def elsewhere(self, request: web.Request, name: str) -> web.Response | None:
        """The owner's answer to this request, or None if the pipeline is this worker's."""
        shard = home_shard(self.shell.contracts.current.canonical(name), self.shell.shard_count)
        if _SHARDS_HEADER not in request.headers:
            for url, shards in self.shell.peers().items():
                if shard in shards:
                    return await self._ask(request, url, shards)
        if shard not in self.local(request).stores:
            raise UnavailableError("the workers are sharing out their shards")
        return None

    async def _ask(self, request: web.Request, url: str, shards: list[int]) -> web.Response:
        address = URL(url.rstrip("/") + request.raw_path, encoded=True)
        headers = {**self._authorization, _SHARDS_HEADER: _list(shards)}
        try:
            async with aiohttp.request(
                "GET", address, headers=headers, timeout=_PEER_TIMEOUT, allow_redirects=False
            ) as answer:
                body = await answer.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UnavailableError(
                f"the worker at {url} does not answer (see --advertise): {error}"
            ) from None
        return web.Response(
            body=body, status=answer.status, content_type=answer.content_type, charset="utf-8"
        )


def _list(shards: Any) -> str:
    return ",".join(map(str, sorted(shards)))
