"""The record on the alerts topic."""

from typing import Any, Literal

from msgspec import Struct

AlertType = Literal[
    "breach",
    "burn_rate",
    "feed_silent",
    "silent_success",
    "warning",
    "bad_watermark",
    "row_count",
    "availability",
    "budget_exhausted",
    "restore_failed",
    "tracer_failing",
    "partition_late",
    "partition_incorrect",
    "partition_incomplete",
    "anomaly",
    "at_risk",
]
Severity = Literal["page", "ticket", "info"]
Hold = Literal["catch_up", "snooze", "upstream", "regression", "feed_silent"]
Cause = Literal[
    "no_data",
    "no_runs",
    "runs_failing",
    "silent_success",
    "watermark_stalled",
    "watermark_regressed",
    "probe_failing",
    "upstream",
]

# Every other type is a ticket.
DEFAULT_SEVERITY: dict[AlertType, Severity] = {
    "breach": "page",
    "burn_rate": "page",
    "feed_silent": "page",
    "anomaly": "info",
    "at_risk": "info",
}


class Alert(Struct, gc=False):
    """A resolution carries the hold of an episode that nobody was told about."""

    type: AlertType
    state: Literal["firing", "resolved"]
    episode: str
    id: str
    severity: Severity
    held_by: Hold | None
    page: bool
    at_ms: int
    pipeline: str
    owner: str | None
    labels: dict[str, str]
    runbook: str | None
    description: str | None
    summary: str
    cause: Cause | None
    details: dict[str, Any]
