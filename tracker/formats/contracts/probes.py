"""A pipeline's `probe` key and a file's `tracers` key."""

from typing import Any

from tracker.formats.contracts.nodes import Node
from tracker.model.probes import Probe, Tracer

# JSON Schema fragments for the two keys; the contract file's schema embeds them.
PROBE_SCHEMA: dict[str, Any] = {"type": "object"}
TRACERS_SCHEMA: dict[str, Any] = {"type": "object"}


def read_probe(node: Node) -> Probe:
    node.entries()
    return Probe()


def read_tracers(node: Node) -> dict[str, Tracer]:
    return {name: Tracer(name=name) for name in node.entries()}
