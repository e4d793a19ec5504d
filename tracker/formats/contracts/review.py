"""Valid contracts that are unlikely to do what their authors want."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tracker.formats.contracts.schedules import is_sub_daily
from tracker.model.contracts import Contract, ContractSet
from tracker.model.sentences import exact_duration, percent
from tracker.model.times import parse_duration

_NAMES_SHOWN = 10


def review(contracts: ContractSet) -> list[str]:
    warnings = list(_cycles(contracts))
    for contract in contracts.contracts:
        problems = (*_against_upstream(contract, contracts), *_against_consumers(contract), *_burn(contract))
        warnings += (f"{contract.source}: {contract.name} {problem}" for problem in problems)
    return warnings


def _against_upstream(contract: Contract, contracts: ContractSet) -> Iterator[str]:
    for name in contract.upstream:
        upstream = contracts.find(name)
        if upstream is None:
            yield f"has the upstream {name}, which has no contract and so can never explain a breach"
            continue
        own, theirs = contract.freshness.threshold_ms, upstream.freshness.threshold_ms
        if own is not None and theirs is not None and own < theirs:
            yield _tighter(exact_duration(own), exact_duration(theirs), name)
        target, allowed = (
            each.partitions.target if each.partitions else None for each in (contract, upstream)
        )
        if target and allowed and target > allowed:
            yield _tighter(percent(target), percent(allowed), name)


def _tighter(own: str, theirs: str, upstream: str) -> str:
    return f"promises {own}, tighter than the {theirs} of its upstream {upstream}"


def _against_consumers(contract: Contract) -> Iterator[str]:
    own = contract.freshness.threshold_ms
    for consumer in contract.downstream:
        # A consumer's SLA is free text, and only some of it is a duration.
        with suppress(ValueError):
            needed = parse_duration((consumer.sla or "").lstrip("<= "))
            if own is not None and needed < own:
                yield f"promises {exact_duration(own)}, but {consumer.name} needs {exact_duration(needed)}"


def _burn(contract: Contract) -> Iterator[str]:
    partitions = contract.partitions
    if partitions and partitions.target and is_sub_daily(partitions.every):
        fastest = 1 / (1 - partitions.target)
        if all(window.factor > fastest for window in partitions.burn.windows):
            yield (
                f"can never page on burn rate: at a target of {percent(partitions.target)} it is at most"
                f" {float(fastest):.3g}, below every window's factor"
            )


def _cycles(contracts: ContractSet) -> Iterator[str]:
    # A pipeline under a pattern takes part in a cycle only if some contract names it as its upstream.
    names = (contracts.canonical(name) for contract in contracts.contracts for name in contract.upstream)
    covered = {name: contract for name in names if (contract := contracts.find(name))}
    edges = {
        name: [each for each in map(contracts.canonical, contract.upstream) if each in covered]
        for name, contract in covered.items()
    }
    for group in _mutually_reachable(edges):
        if len(group) > 1 or group[0] in edges[group[0]]:
            members = sorted(group)
            more = f" and {len(members) - _NAMES_SHOWN} more" if len(members) > _NAMES_SHOWN else ""
            shown = ", ".join(members[:_NAMES_SHOWN])
            yield f"{covered[members[0]].source}: upstream cycle through {shown}{more}"


def _mutually_reachable(edges: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Kosaraju's strongly connected components, without recursion: a chain can be very long."""
    finished, seen = [], set()
    stack = [(name, False) for name in edges]
    while stack:
        name, leaving = stack.pop()
        if leaving:
            finished.append(name)
        elif name not in seen:
            seen.add(name)
            stack += [(name, True), *((upstream, False) for upstream in edges[name])]
    readers: dict[str, list[str]] = {name: [] for name in edges}
    for name, upstreams in edges.items():
        for upstream in upstreams:
            readers[upstream].append(name)
    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            group = [root]
            for member in group:
                found = seen.intersection(readers[member])
                seen -= found
                group += found
            yield group
