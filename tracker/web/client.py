"""The commands' way to a running tracker."""

import urllib.error
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson

from tracker.model.errors import UserError

_TIMEOUT_SECONDS = 60


class ApiError(UserError):
    """`status` is None when no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class TrackerApi:
    url: str
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise UserError("--url must look like http://HOST:PORT, without credentials")

    def get(self, path: str, **query: str | int | None) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self.request("GET", f"{path}?{urlencode(given)}" if given else path)

    def request(self, method: str, path: str, body: bytes | None = None) -> Any:
        request = urllib.request.Request(self.url.rstrip("/") + path, body, method=method)
        request.add_header("Content-Type", "application/json")
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return orjson.loads(response.read())
        except urllib.error.HTTPError as error:
            answer = error.read(2000).decode(errors="replace")
            raise ApiError(f"{self.url} answered {error.code}: {answer}", error.code) from None
        except (OSError, HTTPException, orjson.JSONDecodeError) as error:
            raise ApiError(f"no tracker answers at {self.url}: {error}") from None
