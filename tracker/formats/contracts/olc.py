"""Open Lakehouse Contract files: one dataset each."""

from collections.abc import Callable, Collection
from typing import TypeVar

from tracker.formats.contracts import levels
from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.nodes import Node, nearest
from tracker.formats.contracts.recognition import resembles
from tracker.model.contracts import Consumer, Contract, Freshness, RowBand
from tracker.model.times import HOUR, MINUTE

T = TypeVar("T")

_NAMES = (("info", "table_name"), ("dataset",), ("info", "title"), ("name",))
_FRESHNESS_KEYS = ("threshold", "max_delay_minutes", "field", "source_check_columns", "description")


def read_olc(document: Node, into: Collected) -> None:
    name = next(document.holding(text).name() for path in _NAMES if (text := document.text_at(*path)))
    for key, node in document.entries().items():
        if key != "service_levels" and resembles(key, ("service_levels",)):
            into.note(node, "not tracked; did you mean 'service_levels'?")
    promised: dict[str, Node] = {}
    if section := document.child("service_levels"):
        with into.or_note():
            promised = _known(section, ("freshness", "availability", "row_count"), into)

    def read(key: str, reader: Callable[[Node], T]) -> T | None:
        with into.or_note():
            return reader(promised[key]) if key in promised else None
        return None

    freshness = read("freshness", lambda node: _freshness(node, into))
    availability = read("availability", lambda node: levels.read_availability(_threshold(node, into)))
    band = read(
        "row_count",
        lambda node: levels.read_row_band(node.holding(_known(node, levels.ROW_COUNT_KEYS, into))),
    )
    if not (freshness or availability or band):
        into.note(document, f"{name} has no service level to track")
        return
    contract = Contract(
        name=name,
        owner=document.text_at("info", "owner"),
        description=document.text_at("info", "description"),
        upstream=tuple(filter(None, map(_name_of, document.items_at("upstream")))),
        downstream=tuple(
            Consumer(name=consumer, sla=item.text_at("sla"))
            for item in document.items_at("downstream")
            if (consumer := _name_of(item))
        ),
        freshness=freshness or Freshness(),
        availability=availability,
        row_band=band or RowBand(),
        source=document.where,
    )
    into.add(contract)
    if domain := document.text_at("info", "domain"):
        into.qualified[f"{domain}.{name}"] = name
        if system := document.text_at("info", "system"):
            into.qualified[f"{domain}.{system}.{name}"] = name


def _name_of(item: Node) -> str | None:
    return item.text_at() or item.text_at("name")


def _known(node: Node, valid: Collection[str], into: Collected) -> dict[str, Node]:
    present = {key: child for key, child in node.entries().items() if child.value}
    for key, child in present.items():
        if key not in valid:
            match = nearest(key, valid, 0.8)
            into.note(child, f"not tracked; did you mean {match!r}?" if match else "not tracked")
    return {key: child for key, child in present.items() if key in valid}


def _threshold(node: Node, into: Collected) -> Node:
    keys = ("threshold", "description")
    return node.holding(_known(levels.spelt_out(node), keys, into)).fields(keys)["threshold"]


def _freshness(node: Node, into: Collected) -> Freshness:
    fields = node.holding(_known(levels.spelt_out(node), _FRESHNESS_KEYS, into)).fields(_FRESHNESS_KEYS)
    ages = [fields.get("threshold", _age), fields.get("max_delay_minutes", _minutes)]
    if not any(ages):
        raise node.error("has no threshold")
    candidates = fields.get("source_check_columns", Node.names) or ()
    return Freshness(
        threshold_ms=min(filter(None, ages)),
        field=fields.get("field", Node.name) or next(iter(candidates), None),
        description=node.text_at("description"),
    )


def _age(node: Node) -> int:
    return levels.checked_age(node, node.number() * HOUR if node.is_number() else node.duration())


def _minutes(node: Node) -> int:
    return levels.checked_age(node, node.number() * MINUTE)
