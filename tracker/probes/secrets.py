"""`${VAR}` goes into settings here, and comes out of error texts here."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

from msgspec import Struct, structs

from tracker.model.errors import UserError
from tracker.model.variables import VARIABLE, expand

Settings = TypeVar("Settings")

_URL = re.compile(r"\b[a-z][a-z0-9+.-]{0,30}://[^\s'\"]+", re.IGNORECASE)
_SECRET_WORD = "password|passwd|pwd|secret|token|key|credential"
_ASSIGNED_SECRET = re.compile(rf"((?:{_SECRET_WORD})s?=)([^\s&;]+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")
_SHORT = 4
_MAX_ERROR_LENGTH = 300


class CheckFailed(Exception):
    """A failure whose message needs no class name before it."""


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._hidden: dict[str, str] = {}
        # Drivers and restore commands read variables such as PGPASSWORD that no contract mentions.
        for name, value in environment.items():
            if len(value) >= _SHORT and name not in ("PWD", "OLDPWD") and re.search(_SECRET_WORD, name, re.I):
                self._hide(name, value)

    def expand(self, settings: Settings) -> Settings:
        """A copy with each `${VAR}` filled in."""
        expanded: Any = settings
        if isinstance(settings, str):
            expanded = expand(settings, self._value)
        elif isinstance(settings, tuple):
            expanded = tuple(self.expand(each) for each in settings)
        elif isinstance(settings, Struct):
            fields = structs.asdict(settings)
            expanded = type(settings)(**{key: self.expand(each) for key, each in fields.items()})
        return cast(Settings, expanded)

    def _value(self, name: str) -> str:
        value = self.environment.get(name)
        if not value:
            raise UserError(f"the environment variable {name} is not set, or is empty")
        self._hide(name, value)
        return value

    def _hide(self, name: str, value: str) -> None:
        if value in self._hidden:
            return
        passwords = [*_URL_PASSWORD.findall(value), *(each for _, each in _ASSIGNED_SECRET.findall(value))]
        for secret in (value, *passwords):
            for spelling in (secret, secret.strip(), unquote(secret), quote(secret, safe="")):
                if spelling:
                    self._hidden[spelling] = f"${{{name}}}"

    def scrub(self, text: str) -> str:
        present = sorted((each for each in self._hidden if each in text), key=len, reverse=True)
        if present:
            # A very short value is hidden only as a whole word, or no message would stay readable.
            forms = (rf"(?<!\w){re.escape(s)}(?!\w)" if len(s) < _SHORT else re.escape(s) for s in present)
            pattern = "|".join((*forms, VARIABLE.pattern))
            text = re.sub(pattern, lambda match: self._hidden.get(match[0], match[0]), text)
        return _ASSIGNED_SECRET.sub(r"\1***", _URL.sub("<url>", text))

    def describe(self, error: BaseException) -> str:
        # SQLAlchemy wraps the driver's error, and appends the statement and its values.
        cause = getattr(error, "orig", None) or error
        plain = isinstance(cause, CheckFailed | UserError) or str(cause).startswith(type(cause).__name__)
        text = str(cause) if plain else f"{type(cause).__name__}: {cause}".removesuffix(": ")
        first_line = self.scrub(text).strip().partition("\n")[0][:_MAX_ERROR_LENGTH]
        return "".join(character if character.isprintable() else " " for character in first_line)
