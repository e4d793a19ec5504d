"""Whether a partition was good, from its versions alone. Nothing here depends on the order of arrival."""

from collections.abc import Sequence

from tracker.core.state import (
    CORRECTNESS_UNKNOWN,
    COVERAGE_UNKNOWN,
    INCOMPLETE,
    INCORRECT,
    LATE,
    MISSING,
    LandingRow,
)
from tracker.core.terms import Terms
from tracker.model.times import HOUR

INCIDENT_GAP_MS = 12 * HOUR


def visible(versions: Sequence[LandingRow], deadline_ms: int) -> Sequence[LandingRow]:
    """The versions that readers could see from the deadline on."""
    in_time = sum(version.landed_ms <= deadline_ms for version in versions)
    return versions[max(in_time - 1, 0) :]


def shortfall(version: LandingRow, baseline: int | None, terms: Terms) -> str | None:
    """What this version lacks, as a clause."""
    promise, rows = terms.contract.partitions, version.rows
    assert promise is not None
    if promise.shards is not None and version.shards is not None and version.shards < promise.shards:
        return f"{version.shards} of {promise.shards} shards"
    if rows is None or (rows == 0 and terms.allow_empty):
        return None
    if rows == 0:
        return "no rows"
    if terms.band_per_event and terms.outside_band(rows):
        return f"{rows} rows, which is outside its row band"
    ratio = terms.volume_ratio
    if baseline and ratio and rows * ratio[1] < baseline * ratio[0]:
        return f"{rows} rows against {baseline} a week earlier"
    return None


def judge(versions: Sequence[LandingRow], deadline_ms: int, baseline: int | None, terms: Terms) -> int:
    """The verdict's code."""
    if not versions:
        return LATE | MISSING
    code = LATE if versions[0].landed_ms > deadline_ms else 0
    for version in versions if len(versions) == 1 else visible(versions, deadline_ms):
        if not version.reconciled:
            code |= CORRECTNESS_UNKNOWN if version.reconciled is None else INCORRECT
        if shortfall(version, baseline, terms):
            code |= INCOMPLETE
        elif version.rows is None or (version.shards is None and terms.counts_shards):
            code |= COVERAGE_UNKNOWN
    if code & INCORRECT:
        code &= ~CORRECTNESS_UNKNOWN
    return code & ~COVERAGE_UNKNOWN if code & INCOMPLETE else code
