"""Tells the kinds of YAML file apart, and a misspelt contract from a file that is none."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from tracker.formats.contracts.native import KEYS
from tracker.formats.contracts.nodes import Node, nearest

Kind = Literal["native", "dbt", "olc", "odcs", "unknown"]

_PIPELINE_KEYS = (*KEYS["pipelines.NAME"], *KEYS["service_levels"], "threshold", "max_age_minutes")
_DBT_LISTS = ("sources", "models", "seeds", "snapshots", "exposures", "macros")
_CONTRACT_WORDS = re.compile(
    rb"(^pipelines|^tracers|service_levels|freshness|slaProperties|warn_after|error_after)[\"']?[ \t]*:"
    rb"|^pipelines\b",
    re.MULTILINE,
)


def kind_of(document: Node) -> Kind:
    if not isinstance(document.value, dict):
        return "native" if _holds_service_levels(document, 4) else "unknown"
    top = document.value
    if (
        document.text_at("kind") == "DataContract"
        or "slaProperties" in top
        or "dataContractSpecification" in top
    ):
        return "odcs"
    if "pipelines" not in top:
        if _is_olc(document):
            return "olc"
        if _is_dbt(document):
            return "dbt"
    return "native" if _holds_service_levels(document, 4) or any(map(_is_ours, top.values())) else "unknown"


def reads_like_a_contract(source: bytes) -> bool:
    """For text that does not parse: a broken contract, or someone's template?"""
    return _CONTRACT_WORDS.search(source) is not None


def _is_olc(document: Node) -> bool:
    named = any(document.text_at(*path) for path in (("info", "table_name"), ("dataset",), ("info", "title")))
    if any(resembles(key, ("service_levels",)) for key in document.entries()):
        return named or document.text_at("name") is not None
    return named and document.child("model") is not None


def _is_dbt(document: Node) -> bool:
    if document.text_at("name") and (document.text_at("profile") or document.text_at("config-version")):
        return True
    return any(item.text_at("name") for key in _DBT_LISTS for item in document.items_at(key))


def _is_ours(top: Node) -> bool:
    """CI systems have a `pipelines` key too, and Hydra has `defaults`, with other things under them."""
    if resembles(top.key, ("pipelines",)):
        return any(
            not body.value or isinstance(body.value, str) or _has_pipeline_keys(body)
            for body in _children(top)
        ) and (isinstance(top.value, dict) or top.key == "pipelines")
    if resembles(top.key, ("defaults",)):
        return _has_pipeline_keys(top)
    return resembles(top.key, ("tracers",)) and isinstance(top.value, dict)


def _has_pipeline_keys(node: Node) -> bool:
    return any(resembles(child.key, _PIPELINE_KEYS) for child in _children(node))


def _holds_service_levels(node: Node, depth: int) -> bool:
    return depth > 0 and any(
        resembles(child.key, ("service_levels", "max_age_minutes"))
        or (child.key == "freshness" and (child.text_at() or child.child("threshold")))
        or _holds_service_levels(child, depth - 1)
        for child in _children(node)
    )


def _children(node: Node) -> Iterable[Node]:
    if isinstance(node.value, dict):
        return node.value.values()
    return node.value if isinstance(node.value, list) else ()


@lru_cache(4096)
def resembles(key: str, words: tuple[str, ...]) -> bool:
    return nearest(key, words, 0.85) is not None
