"""YAML text as located nodes.

Built from the parser's events, because PyYAML's own composer recurses without a limit, accepts a repeated key
and holds two marks for every value.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from tracker.formats.contracts.nodes import Node
from tracker.model.errors import UserError
from tracker.model.limits import MAX_NESTING, MAX_YAML_NODES

_NULLS = frozenset(("~", "null", "Null", "NULL"))
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"
_TRAPS = {
    rb"^ *\t": "indent with spaces, not tabs",
    rb"\xc2\xa0": "replace the no-break space with an ordinary one",
    rb"(^|:) *\*": "put quotes around text that starts with *",
    rb"^```": "remove the Markdown fence",
}
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_documents(source: bytes, file: str) -> list[Node]:
    """The file's documents, without the empty ones."""
    try:
        return [document for document in _Composer(source, file).documents() if document.value]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # Newer builds of libyaml read ahead, and meet a far higher limit of their own first.
        if "nesting depth" in (error.problem or ""):
            raise UserError(f"{file}:{line}: {_TOO_DEEP}") from None
        context = f" {error.context}" if error.context else ""
        nearby = b"\n".join(source.split(b"\n", line)[max(line - 2, 0) : line])
        hint = "".join(
            f"; {advice}" for trap, advice in _TRAPS.items() if re.search(trap, nearby, re.MULTILINE)
        )
        raise UserError(f"{file}:{line}: not valid YAML: {error.problem}{context}{hint}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        reason = getattr(error, "reason", error)
        raise UserError(f"{file}: not valid YAML: {reason}; save it as UTF-8 text") from None


class _Composer:
    def __init__(self, source: bytes, file: str) -> None:
        self.next_event: Any = _Parser(source).get_event
        self.file = file
        # An alias counts as the nodes and the levels that it stands for.
        self.count = 0
        self.deepest = 0
        self.anchors: dict[str, tuple[Node, int, int]] = {}

    def documents(self) -> Iterator[Node]:
        while (event := self.next_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                first = self.next_event()
                yield self._node(first, "", first.start_mark.line + 1, 1)

    def _node(self, event: Any, key: str, line: int, depth: int) -> Node:
        node = Node(None, self.file, line, key)
        if event.anchor is None:
            self._fill(node, event, depth)
        elif type(event) is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise node.error(f"*{event.anchor} names no earlier anchor; put quotes around a pattern")
            anchored, size, height = self.anchors[event.anchor]
            self._grow(node, size, depth + height)
            node.value = anchored.value
        else:
            count, deepest, self.deepest = self.count, self.deepest, depth
            self._fill(node, event, depth)
            self.anchors[event.anchor] = node, self.count - count, self.deepest - depth
            self.deepest = max(deepest, self.deepest)
        return node

    def _grow(self, node: Node, size: int, depth: int) -> None:
        self.count += size
        if self.count > MAX_YAML_NODES:
            raise node.error(
                f"with aliases expanded, the file is past the limit of {MAX_YAML_NODES:,} values"
            )
        if depth > self.deepest:
            self.deepest = depth
            if depth > MAX_NESTING:
                raise node.error(_TOO_DEEP)

    def _fill(self, node: Node, event: Any, depth: int) -> None:
        self._grow(node, 1, depth)
        if type(event) is yaml.ScalarEvent:
            node.value = None if event.value in _NULLS and not event.style else event.value
        elif type(event) is yaml.MappingStartEvent:
            node.value = self._mapping(depth + 1)
        else:
            node.value = items = []
            while type(event := self.next_event()) is not yaml.SequenceEndEvent:
                items.append(self._node(event, node.key, event.start_mark.line + 1, depth + 1))

    def _mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        inherited: list[Node] = []
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            line = event.start_mark.line + 1
            if type(event) is not yaml.ScalarEvent:
                raise UserError(f"{self.file}:{line}: a key must be text; put quotes around *, {{ or [")
            node = self._node(self.next_event(), event.value, line, depth)
            if node.key == "<<":
                inherited += node.items()
            elif entries.setdefault(node.key, node) is not node:
                raise node.error(f"this key is already set on line {entries[node.key].line}")
        for parent in inherited:
            for key, node in parent.entries().items():
                entries.setdefault(key, node)
        return entries
