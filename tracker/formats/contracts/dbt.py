"""dbt's source files. A table's pipeline is named SOURCE.TABLE."""

from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.levels import checked_age
from tracker.formats.contracts.nodes import Node, UnknownKey
from tracker.model.contracts import Contract, Freshness
from tracker.model.times import DAY, HOUR, MINUTE

_PERIODS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
_LIMITS = ("error_after", "warn_after")
_FRESHNESS_KEYS = (*_LIMITS, "filter")


def read_dbt(document: Node, into: Collected) -> None:
    sources = document.child("sources")
    if sources and isinstance(sources.value, dict):
        for setting in _project_settings(sources):
            into.note(setting, "project-wide freshness is not read; set it on the source")
        return
    for source in document.items_at("sources"):
        tables = source.items_at("tables")
        if not tables and _limits([source], into):
            into.note(source, f"{source.text_at('name')} lists no tables, so its freshness applies to none")
        conditional = [
            table for table in tables if _read_table(source, table, into) and _is_conditional(source, table)
        ]
        if conditional:
            problem = (
                "Jinja in `enabled` is not evaluated, so tables are watched that dbt may have turned off"
            )
            into.note(source, f"{problem} ({len(conditional)} in {source.text_at('name')})")


def _project_settings(node: Node) -> list[Node]:
    if node.key in ("freshness", "+freshness"):
        return [node] if node.value else []
    children = node.value.values() if isinstance(node.value, dict) else ()
    return [setting for child in children for setting in _project_settings(child)]


def _setting(owner: Node, *keys: str) -> Node | None:
    """dbt moved these under `config`, which wins where a file has both."""
    return owner.child("config", *keys) or owner.child(*keys)


def _inherited(source: Node, table: Node, *keys: str) -> str | None:
    node = _setting(table, *keys) or _setting(source, *keys)
    return node.text_at() if node else None


def _is_jinja(text: str | None) -> bool:
    return text is not None and ("{{" in text or "{%" in text)


def _is_conditional(source: Node, table: Node) -> bool:
    return _is_jinja(_inherited(source, table, "enabled"))


def _read_table(source: Node, table: Node, into: Collected) -> bool:
    if (_inherited(source, table, "enabled") or "").lower() in ("false", "no", "off"):
        return False
    limits = _limits([source, table], into)
    if not limits:
        return False
    name = f"{source.text_at('name')}.{table.text_at('name')}"
    if _is_jinja(name) or not (source.text_at("name") and table.text_at("name")):
        into.note(table, "the name is missing or is Jinja, so this table's freshness is not tracked")
        return False
    threshold, warn = (_age(limits[key], into) if key in limits else None for key in _LIMITS)
    if threshold is None and warn is None:
        return False
    if threshold is not None and warn is not None and warn >= threshold:
        into.note(limits["warn_after"][-1], f"not before error_after, so {name} breaches without a warning")
        warn = None
    field, owner = _inherited(source, table, "loaded_at_field"), _inherited(source, table, "meta", "owner")
    contract = Contract(
        name=table.holding(name).name(),
        owner=None if _is_jinja(owner) else owner,
        description=None if _is_jinja(table.text_at("description")) else table.text_at("description"),
        freshness=Freshness(threshold_ms=threshold, warn_ms=warn, field=None if _is_jinja(field) else field),
        source=table.where,
    )
    into.add(contract)
    return True


def _limits(owners: list[Node], into: Collected) -> dict[str, list[Node]]:
    """Each limit's settings, outermost first. A null at any level drops what was inherited."""
    limits: dict[str, list[Node]] = {}
    for owner in owners:
        for key in _LIMITS:
            if misplaced := _setting(owner, key):
                into.note(misplaced, "belongs under freshness; this service level is not tracked")
        freshness = _setting(owner, "freshness")
        if freshness is None:
            continue
        if not isinstance(freshness.value, dict):
            limits.clear()
        with into.or_note():
            _refuse_jinja(freshness)
            for key, node in freshness.entries().items():
                if key not in _FRESHNESS_KEYS:
                    into.notes.append(str(UnknownKey(node, _FRESHNESS_KEYS)))
                elif not node.value and node.value != {}:
                    limits.pop(key, None)
                elif key in _LIMITS and node.value:
                    limits.setdefault(key, []).append(node)
    return limits


def _age(settings: list[Node], into: Collected) -> int | None:
    with into.or_note():
        parts: dict[str, Node] = {}
        for setting in settings:
            _refuse_jinja(setting)
            parts |= setting.fields(("count", "period")).found
        fields = settings[-1].holding(parts).fields(parts)
        for part in parts.values():
            _refuse_jinja(part)
        return checked_age(
            fields["count"], fields["count"].number() * _PERIODS[fields["period"].choice([*_PERIODS])]
        )
    return None


def _refuse_jinja(node: Node) -> None:
    if _is_jinja(node.text_at()):
        raise node.error("Jinja is not evaluated")
