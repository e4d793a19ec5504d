"""Contracts gathered from several files, with every name belonging to one of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from tracker.formats.contracts.nodes import Node
from tracker.model.contracts import Contract, ContractSet
from tracker.model.errors import UserError
from tracker.model.limits import MAX_PIPELINES
from tracker.model.probes import Tracer


class Collected:
    def __init__(self) -> None:
        self.contracts: list[Contract] = []
        self.tracers: dict[str, Tracer] = {}
        self.notes: list[str] = []
        # Longer names by which contracts refer to each other, such as OLC's DOMAIN.TABLE.
        self.qualified: dict[str, str] = {}
        self._claims: dict[str, Contract] = {}
        self._tracer_sources: dict[str, str] = {}

    def add(self, contract: Contract) -> None:
        if len(self.contracts) >= MAX_PIPELINES:
            raise UserError(
                f"{contract.source}: more contracts than the limit of {MAX_PIPELINES:,} pipelines"
            )
        for name in (contract.name, *contract.aliases):
            first = self._claims.setdefault(name, contract)
            if first is not contract:
                role = "has a contract" if first.name == name else f"is an alias of {first.name!r}"
                what = repr(name) if name == contract.name else f"the alias {name!r}"
                raise UserError(f"{contract.source}: {what} already {role} at {first.source}")
        self.contracts.append(contract)

    def add_tracer(self, name: str, tracer: Tracer, node: Node) -> None:
        if name in self.tracers:
            raise node.error(f"this tracer is already declared at {self._tracer_sources[name]}")
        self.tracers[name] = tracer
        self._tracer_sources[name] = node.where

    def note(self, node: Node, problem: str) -> None:
        self.notes.append(str(node.error(problem)))

    @contextmanager
    def or_note(self) -> Iterator[None]:
        """One odd service level in another tool's file must not stop the others from being watched."""
        try:
            yield
        except UserError as error:
            self.notes.append(f"{error}; this service level is not tracked")

    def _linked(self, contract: Contract) -> Contract:
        names = (
            name if name in self._claims else self.qualified.get(name, name) for name in contract.upstream
        )
        return replace(contract, upstream=tuple(names))

    def finish(self, origin: str) -> ContractSet:
        # Tables that inherit one bad value would each repeat its note.
        notes = list(dict.fromkeys(self.notes))
        if not self.contracts and not self.tracers:
            raise UserError("\n".join([f"{origin}: no contracts found", *notes]))
        return ContractSet(
            map(self._linked, self.contracts) if self.qualified else self.contracts, self.tracers, notes
        )
