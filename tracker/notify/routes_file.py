"""The YAML file of receivers and routes."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from tracker.formats.contracts.documents import read_documents
from tracker.formats.contracts.nodes import Node, suggestion
from tracker.model.alerts import DEFAULT_SEVERITY, AlertType, Severity
from tracker.model.errors import UserError
from tracker.model.limits import MAX_CONTRACT_FILE_BYTES
from tracker.model.variables import VARIABLE, expand
from tracker.notify.routes import Kind, Route, Routing, Target, target_name

_KINDS: tuple[Kind, ...] = get_args(Kind)
_INFO_TYPES = {each for each, severity in DEFAULT_SEVERITY.items() if severity == "info"}


def load_routing(path: Path) -> Routing:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONTRACT_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_CONTRACT_FILE_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_CONTRACT_FILE_BYTES} bytes")
    documents = read_documents(content, str(path))
    if len(documents) != 1 or not isinstance(documents[0].value, dict):
        raise UserError(f"{path}: expected one YAML document, with the keys receivers and routes")
    fields = documents[0].fields(("receivers", "routes"))
    receivers = {name: _targets(node) for name, node in _mapping(fields["receivers"]).entries().items()}
    targets = [target for each in receivers.values() for target in each]
    if not targets:
        raise fields["receivers"].error("name at least one receiver")
    if "routes" not in fields.node.entries():
        return Routing(targets, [Route([target.name for target in targets])])
    return Routing(targets, [_route(node, receivers) for node in _listed(fields.node.entries()["routes"])])


def _targets(node: Node) -> list[Target]:
    if not re.fullmatch(r"\w[\w .-]*", node.key):
        raise node.error("a receiver's name is made of letters, digits, spaces, dots, dashes and underscores")
    fields = _mapping(node).fields((*_KINDS, "headers"))
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1:
        raise node.error(f"set exactly one of {', '.join(_KINDS)}")
    fields.refuse_both("apprise", "headers")
    given = _mapping(fields["headers"]).entries() if "headers" in fields else {}
    headers = {name: _header(value) for name, value in given.items()}
    return [
        Target(target_name(node.key, number), kinds[0], _secret(url), f"{url.where}: {url.key}", headers)
        for number, url in enumerate(_listed(fields[kinds[0]]), 1)
    ]


def _mapping(node: Node) -> Node:
    """The usual complaint quotes what it found, which here may be an address with its credentials."""
    if node.value and not isinstance(node.value, dict):
        raise node.error("expected keys and values, such as `webhook: URL` under a receiver's name")
    return node


def _header(node: Node) -> str:
    value = _secret(node)
    if not re.fullmatch(r"[\w-]+", node.key, re.ASCII) or not value.isprintable():
        raise node.error("a header needs a name of letters, digits and dashes, and a value of one line")
    return value


def _secret(node: Node) -> str:
    def look_up(name: str) -> str:
        if not (value := os.environ.get(name, "").strip()):
            raise node.error(f"the environment variable {name} is not set")
        return value

    if "${" in VARIABLE.sub("", node.text()):
        raise node.error("write a variable as ${NAME}")
    return expand(node.text(), look_up)


def _listed(node: Node) -> list[Node]:
    """Left empty, a condition would take every alert."""
    if not node.items():
        raise node.error("give at least one value, or remove the key")
    return node.items()


def _route(node: Node, receivers: dict[str, list[Target]]) -> Route:
    fields = node.fields(("to", "severity", "type", "owner", "pipeline", "labels", "stop"))

    def values(key: str, read: Callable[[Node], str]) -> list[str]:
        return [read(each) for each in _listed(node.entries()[key])] if key in node.entries() else []

    names = []
    for receiver in _listed(fields["to"]):
        if receiver.text() not in receivers:
            raise receiver.error(f"there is no such receiver; {suggestion(receiver.text(), receivers)}")
        names += [target.name for target in receivers[receiver.text()]]
    types = values("type", lambda each: each.choice(get_args(AlertType)))
    severities = values("severity", lambda each: each.choice(get_args(Severity)))
    only_info = types and _INFO_TYPES.issuperset(types)
    if only_info and not severities:
        raise fields["type"].error(
            "these alerts are `info`, which a route must ask for: add `severity: info`"
        )
    labels = fields["labels"].entries() if "labels" in fields else {}
    return Route(
        names,
        severities or Route.severities,
        types,
        values("owner", Node.text),
        values("pipeline", Node.text),
        {name: [each.text() for each in _listed(value)] for name, value in labels.items()},
        fields.read("stop", Node.flag, False),
    )
