"""How a contract was understood, as one flat row."""

from fractions import Fraction
from typing import Any

import msgspec

from tracker.model.contracts import Contract
from tracker.model.sentences import describe


def summarise(contract: Contract) -> dict[str, Any]:
    return {
        "pipeline": contract.name,
        "owner": contract.owner,
        "source": contract.source,
        "promise": describe(contract),
    }


def summarise_fully(contract: Contract) -> dict[str, Any]:
    """With every value, except a probe's settings: they can hold a password."""
    values = msgspec.to_builtins(
        msgspec.structs.replace(contract, probe=None), enc_hook=_plain, order="deterministic"
    )
    del values["name"]
    return summarise(contract) | dict(values) | {"probe": contract.probe is not None}


def _plain(share: Fraction) -> float:
    return float(share)
