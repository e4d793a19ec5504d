"""Values that know their file, line and key, so that every complaint can name them.

Scalars stay text until a reader asks for a type. That keeps decimals exact, and keeps YAML 1.1 from turning
18:30 into 1110 or Norway's NO into false.
"""

import re
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from fractions import Fraction
from functools import lru_cache
from typing import TypeVar

from msgspec import Struct

from tracker.model.errors import UserError
from tracker.model.limits import MAX_NAME_LENGTH
from tracker.model.times import parse_duration

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d{0,18})?|\.\d{1,18})([eE][+-]?\d{1,2})?", re.ASCII)
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_parse_duration = lru_cache(4096)(parse_duration)


class Node(Struct, gc=False):
    """`value` is None for an explicit null, and the empty string for a key with nothing after it."""

    value: "str | list[Node] | dict[str, Node] | None"
    file: str
    line: int
    key: str = ""

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, problem: str) -> UserError:
        key = f" {shortened(self.key)}:" if self.key else ""
        return UserError(f"{self.where}:{key} {problem}")

    def entries(self) -> "dict[str, Node]":
        """A mapping whose keys the user chooses. Do not change the result."""
        if isinstance(self.value, dict):
            return self.value
        if not self.value:
            return {}
        raise self._expected("keys and values")

    def fields(self, valid: Collection[str]) -> "Fields":
        """A mapping with no key outside `valid`. A key set to null counts as absent."""
        found = {}
        for key, node in self.entries().items():
            if key not in valid:
                raise UnknownKey(node, valid)
            if node.value is not None:
                found[key] = node
        return Fields(self, found)

    def child(self, *keys: str) -> "Node | None":
        """The node at that path, if there is one."""
        node: Node | None = self
        for key in keys:
            node = node.value.get(key) if node and isinstance(node.value, dict) else None
        return node

    def text_at(self, *keys: str) -> str | None:
        """The text at that path, or None if anything else is there. For other tools' files."""
        node = self.child(*keys)
        return node.value.strip() or None if node and isinstance(node.value, str) else None

    def items_at(self, *keys: str) -> "list[Node]":
        node = self.child(*keys)
        return node.items() if node else []

    def holding(self, value: "str | dict[str, Node]") -> "Node":
        """Another value at this place."""
        return Node(value, self.file, self.line, self.key)

    def items(self) -> "list[Node]":
        """A list; a single value stands for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [self] if self.value else []

    def text(self) -> str:
        if isinstance(self.value, str) and (text := self.value.strip()):
            return text
        raise self._expected("a single value")

    def prose(self) -> str | None:
        """Text for people, which may be left blank."""
        return self.text() if self.value else None

    def name(self) -> str:
        text = self.text()
        if len(text) > MAX_NAME_LENGTH:
            raise self.error(f"the name is longer than the limit of {MAX_NAME_LENGTH} characters")
        if not text.isprintable():
            raise self.error(
                f"the name {shortened(text)!r} holds an invisible character, so nothing would match it"
            )
        return text

    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item.name() for item in self.items()))

    def choice(self, valid: Sequence[Word]) -> Word:
        text = self.text().lower()
        for word in valid:
            if word == text:
                return word
        raise self.error(f"{shortened(self.text())!r} is not valid; {suggestion(text, valid)}")

    def flag(self) -> bool:
        flag = _FLAGS.get(self.text().lower())
        if flag is None:
            raise self._expected("true or false")
        return flag

    def is_number(self) -> bool:
        return isinstance(self.value, str) and _fraction(self.value) is not None

    def number(self) -> Fraction:
        number = _fraction(self.text())
        if number is None:
            raise self._expected("a number")
        return number

    def integer(self, least: int = 0, most: int = 2**63 - 1) -> int:
        number = _fraction(self.text())
        if number is None or number.denominator != 1:
            raise self._expected("a whole number")
        if not least <= number.numerator <= most:
            raise self._expected(f"at least {least}" if number < least else f"at most the limit of {most}")
        return number.numerator

    def duration(self, *, zero: bool = False) -> int:
        """Milliseconds, above zero unless `zero` allows it."""
        text = self.text()
        try:
            ms = _parse_duration(shortened(text))
        except ValueError as error:
            if self.is_number():
                raise self.error(f"{text} has no unit: write {text}s, {text}m, {text}h or {text}d") from None
            raise self.error(str(error)) from None
        if not ms and not zero:
            raise self._expected("a duration above zero")
        return ms

    def _expected(self, wanted: str) -> UserError:
        if isinstance(self.value, str) and self.value.strip():
            found = repr(shortened(self.value))
        elif isinstance(self.value, dict | list):
            found = "a list" if isinstance(self.value, list) else "keys and values"
        else:
            found = "nothing"
        return self.error(f"expected {wanted}, found {found}")


class Fields(Struct, gc=False):
    """The checked keys of one mapping, as in `fields.get("warn", Node.duration)`."""

    node: Node
    found: dict[str, Node]

    def __contains__(self, key: str) -> bool:
        return key in self.found

    def __getitem__(self, key: str) -> Node:
        """A required key."""
        if key not in self.found:
            raise self.node.error(f"the key {key!r} is required")
        return self.found[key]

    def get(self, key: str, read: Callable[[Node], T]) -> T | None:
        node = self.found.get(key)
        return None if node is None else read(node)

    def read(self, key: str, read: Callable[[Node], T], default: T) -> T:
        node = self.found.get(key)
        return default if node is None else read(node)

    def refuse_both(self, first: str, second: str) -> None:
        if first in self.found and second in self.found:
            raise self.found[second].error(f"set either {first} or {second}, not both")


class UnknownKey(UserError):
    def __init__(self, node: Node, valid: Collection[str]) -> None:
        super().__init__(f"{node.where}: unknown key {shortened(node.key)!r}; {suggestion(node.key, valid)}")
        self.node = node
        self.valid = valid


def nearest(word: str, valid: Collection[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(shortened(word).lower(), valid, n=1, cutoff=cutoff)), None)


def suggestion(word: str, valid: Collection[str]) -> str:
    match = nearest(word, valid)
    return f"did you mean {match!r}?" if match else f"choose from {', '.join(valid)}"


def shortened(text: str) -> str:
    return text if len(text) <= 100 else text[:100] + "..."


@lru_cache(4096)
def _fraction(text: str) -> Fraction | None:
    digits = text.strip().replace("_", "")
    return Fraction(digits) if _NUMBER.fullmatch(digits) else None
