"""Open Data Contract Standard 3. Each table with a service level becomes a pipeline."""

import re
from pathlib import PurePath

from msgspec.structs import replace

from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.levels import checked_age, read_availability
from tracker.formats.contracts.nodes import Node, shortened
from tracker.model.contracts import Contract, Freshness
from tracker.model.times import MINUTE

_FRESHNESS = ("latency", "ly", "freshness")
_AVAILABILITY = ("availability", "av")
# Without years and months, which have no fixed length.
_ISO_DURATION = re.compile(r"P((?:[\d.]+[WD])*)(?:T((?:[\d.]+[HMS])+))?")

# A pipeline's name, and the column that is measured.
Target = tuple[str, str | None]


def read_odcs(document: Node, into: Collected) -> None:
    if document.child("dataContractSpecification"):
        into.note(document, "the Data Contract Specification is not read; export the file as ODCS")
        return
    if (document.text_at("status") or "").lower() == "retired":
        into.note(document, "the contract is retired, so its service levels are not tracked")
        return
    tables = _Tables(document, into)
    contracts: dict[str, Contract] = {}
    others = []
    for level in document.items_at("slaProperties"):
        kind = level.text_at("property") or "an entry without a property"
        if kind.lower() not in (*_FRESHNESS, *_AVAILABILITY):
            others.append(kind)
            continue
        with into.or_note():
            age = _age(level, kind) if kind.lower() in _FRESHNESS else None
            share = read_availability(_quantity(level, "")) if age is None else None
            for name, column in tables.targets(level):
                contract = contracts.get(name) or tables.contract(name, level)
                if share is not None:
                    contract = replace(contract, availability=max(share, contract.availability or share))
                if age is not None:
                    promise = Freshness(
                        threshold_ms=age, field=column, description=level.text_at("description")
                    )
                    contract = replace(contract, freshness=_tighter(contract, promise, level, into))
                contracts[name] = contract
    if others:
        into.note(document.entries()["slaProperties"], f"not tracked: {', '.join(dict.fromkeys(others))}")
    if not contracts:
        into.note(document, "the contract has no freshness or availability to track")
    for contract in contracts.values():
        into.add(contract)


def _tighter(contract: Contract, promise: Freshness, level: Node, into: Collected) -> Freshness:
    earlier = contract.freshness
    if earlier.threshold_ms is None:
        return promise
    if (earlier.threshold_ms, earlier.field) != (promise.threshold_ms, promise.field):
        into.note(level, f"{contract.name} has several freshness limits; only the tightest is tracked")
    return min(earlier, promise, key=lambda each: each.threshold_ms or 0)


def _quantity(level: Node, default_unit: str) -> Node:
    """The value with its unit attached."""
    value = level.child("value")
    if value is None:
        raise level.error(f"{level.text_at('property')} has no value")
    unit = (level.text_at("unit") or default_unit).lower() if value.is_number() else ""
    text = value.text() + ("%" if unit in ("percent", "percentage", "pct") else unit)
    return Node(text, value.file, value.line, level.text_at("property") or "")


def _age(level: Node, kind: str) -> int:
    quantity = _quantity(level, "d")
    text = shortened(quantity.text())
    iso = _ISO_DURATION.fullmatch(text.upper())
    age = checked_age(quantity, quantity.holding("".join(iso.groups("")) if iso else text).duration())
    if kind.lower() != "freshness" and (age < MINUTE or text.endswith("ms")):
        raise quantity.error(
            f"{text} reads as a response time; for the data's age, call the property freshness"
        )
    return age


def _spellings(node: Node) -> list[str]:
    """The name that a warehouse knows comes first."""
    return list(dict.fromkeys(filter(None, (node.text_at("physicalName"), node.text_at("name")))))


def _owner(document: Node) -> str | None:
    members = document.items_at("team", "members") or document.items_at("team")
    owners = (
        member.text_at("name") or member.text_at("username")
        for member in members
        if "owner" in (member.text_at("role") or "").lower() and not member.text_at("dateOut")
    )
    return document.text_at("team", "name") or next(owners, None)


class _Tables:
    """Resolves the `element` of a service level against the contract's schema."""

    def __init__(self, document: Node, into: Collected) -> None:
        self.document = document
        self.into = into
        self.owner = _owner(document)
        self.aliases: dict[str, tuple[str, ...]] = {}
        self.by_spelling: dict[str, str] = {}
        # For each spelling of a column: the tables that have it, and its physical name there.
        self.columns: dict[str, dict[str, str]] = {}
        for table in document.items_at("schema"):
            if spellings := _spellings(table):
                self.aliases[spellings[0]] = tuple(spellings[1:])
                self.by_spelling |= {spelling.lower(): spellings[0] for spelling in spellings}
                for column in map(_spellings, table.items_at("properties")):
                    for spelling in column:
                        self.columns.setdefault(spelling.lower(), {})[spellings[0]] = column[0]

    def contract(self, name: str, level: Node) -> Contract:
        return Contract(
            name=level.holding(name).name(),
            aliases=self.aliases.get(name, ()),
            owner=self.owner,
            description=self.document.text_at("description", "purpose"),
            source=level.where,
        )

    def targets(self, level: Node) -> list[Target]:
        listed = level.items_at("element") or self.document.items_at("slaDefaultElement")
        elements = [
            element.strip() for item in listed for element in item.text().split(",") if element.strip()
        ]
        if not elements:
            return [(name, None) for name in self.aliases or [self._contract_name()]]
        return [target for element in elements for target in self._resolve(element, level)]

    def _contract_name(self) -> str:
        names = (self.document.text_at(key) for key in ("name", "dataProduct", "id"))
        return next(filter(None, names), PurePath(self.document.file).name.split(".")[0])

    def _resolve(self, element: str, level: Node) -> list[Target]:
        if table := self.by_spelling.get(element.lower()):
            return [(table, None)]
        prefix, _, column = element.rpartition(".")
        for written, path in (
            (prefix, column),
            element.partition(".")[::2],
            (prefix.rpartition(".")[2], column),
        ):
            if table := self.by_spelling.get(written.lower()):
                return [(table, self.columns.get(path.lower(), {}).get(table, path))]
        if not self.aliases:
            return [(prefix or self._contract_name(), column)]
        holders: list[Target] = list(self.columns.get(column.lower(), {}).items())
        if not prefix and (holders or len(self.aliases) == 1):
            return holders or [(next(iter(self.aliases)), column)]
        if len(holders) != 1:
            raise level.error(f"the element {element} is in none of the schema's tables")
        self.into.note(
            level, f"the schema has no table {prefix}; read as {holders[0][0]}, which has {column}"
        )
        return holders
