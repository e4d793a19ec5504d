"""Turns what the rules find into alert records.

An episode is one problem from its opening to its end. Its id comes from the pipeline, the type, the subject
and the opening time, and each record's id from the episode and the record's role in it. So the same input
gives the same ids, whenever it is read and whatever was held.
"""

from hashlib import blake2b
from typing import Any

from msgspec import Struct

from tracker.core.clock import Clock
from tracker.core.holds import Holds
from tracker.core.pipeline import Pipeline
from tracker.core.state import Episode
from tracker.model.alerts import DEFAULT_SEVERITY, Alert, AlertType, Cause, Hold, Severity
from tracker.model.times import NEVER

_NEED_NO_CONTRACT = ("feed_silent", "tracer_failing")
_ABOUT_PARTITIONS = ("partition_late", "partition_incorrect", "partition_incomplete")


class Problem(Struct, gc=False):
    type: AlertType
    at_ms: int
    summary: str
    details: dict[str, Any]
    # The run, partition or day that it is about. Empty for a condition of the whole pipeline.
    subject: str = ""
    # Its key among the open episodes, if several of its type can be open at once.
    slot: str = ""
    cause: Cause | None = None
    # The earliest time at which it could have been known, if that is later than `at_ms`.
    evidence_ms: int = 0
    incident_ms: int = 0


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=12).hexdigest()


class Episodes:
    def __init__(self, clock: Clock, holds: Holds) -> None:
        self.clock = clock
        self.holds = holds
        # Records not yet collected, with the shard of each.
        self.outbox: list[tuple[int, Alert]] = []
        self.holding: set[Pipeline] = set()
        self.muted = False

    def open(self, pipeline: Pipeline, problem: Problem) -> None:
        """Fire. If its episode is already open, the record joins that."""
        if self.muted:
            return
        state, at = pipeline.state, problem.at_ms
        slot = problem.slot or problem.type
        episode = state.episodes.get(slot)
        if episode is None:
            if not problem.subject:
                at = max(at, state.closed.get(slot, 0))
            identity = _digest(f"{pipeline.name}\0{problem.type}\0{problem.subject}\0{at}")
            severity = _severity(pipeline, problem.type)
            episode = state.episodes[slot] = Episode(
                identity, problem.type, at, self.clock.now, at, severity, "", {}, None, problem.incident_ms
            )
        pipeline.episodes_due_ms = 0
        # The run that ends it may come before the next review.
        pipeline.watchful = True
        episode.latest_ms = max(episode.latest_ms, at)
        episode.summary, episode.details, episode.cause = problem.summary, problem.details, problem.cause
        imported = self.clock.notice(max(at, problem.evidence_ms))
        hold, _ = self.holds.of(pipeline, episode, imported=imported)
        self._fire(pipeline, episode, f"firing\0{problem.subject}\0{at}", at, hold)

    def resolve(self, pipeline: Pipeline, slot: str, at_ms: int, summary: str, **details: Any) -> None:
        """End the episode in this slot, if there is one."""
        episode = pipeline.state.episodes.pop(slot, None)
        if episode is None:
            return
        at_ms = max(at_ms, episode.opened_ms)
        if slot == episode.type:
            pipeline.state.closed[slot] = max(at_ms, episode.opened_ms + 1)
        details = {**episode.details, **details, "opened_ms": episode.opened_ms}
        hold = None if episode.told else episode.held_by
        self._emit(pipeline, episode, "resolved", at_ms, hold, False, summary, details)

    def review_holds(self, pipeline: Pipeline) -> int:
        """Fire once more for each episode whose hold has ended. Gives the time to look again."""
        due = NEVER
        self.holding.discard(pipeline)
        for episode in pipeline.state.episodes.values():
            if episode.held_by is None:
                continue
            hold, until = self.holds.of(pipeline, episode)
            if hold is None:
                self._fire(pipeline, episode, f"released\0{episode.held_record}", episode.opened_ms, None)
            else:
                episode.held_by = hold
                self.holding.add(pipeline)
                due = min(due, until)
        return due

    def _fire(self, pipeline: Pipeline, episode: Episode, role: str, at_ms: int, hold: Hold | None) -> None:
        if episode.incident_ms and not episode.told:
            _choose_page_of_incident(pipeline, episode, hold)
        page = hold is None and not episode.told and episode.severity == "page"
        summary, details = episode.summary, episode.details
        if hold == "upstream" and "upstream" in details:
            episode.cause = "upstream"
            summary = f"{summary} Its upstream {details['upstream']} is stale."
        elif hold is None:
            details.pop("upstream", None)
        record = self._emit(pipeline, episode, role, at_ms, hold, page, summary, dict(details))
        episode.held_by = hold
        if hold is None:
            episode.told = True
        else:
            episode.held_record = record
            self.holding.add(pipeline)

    def _emit(
        self,
        pipeline: Pipeline,
        episode: Episode,
        role: str,
        at_ms: int,
        hold: Hold | None,
        page: bool,
        summary: str,
        details: dict[str, Any],
    ) -> str:
        contract = pipeline.terms.contract
        description = contract.freshness.description or contract.description
        if contract.partitions and episode.type in (*_ABOUT_PARTITIONS, "burn_rate", "budget_exhausted"):
            description = contract.partitions.description or description
        alert = Alert(
            episode.type,
            "resolved" if role == "resolved" else "firing",
            episode.id,
            _digest(f"{episode.id}\0{role}"),
            episode.severity,
            hold,
            page,
            at_ms,
            pipeline.name,
            contract.owner,
            contract.labels,
            contract.runbook,
            description,
            summary,
            episode.cause,
            details,
        )
        self.outbox.append((pipeline.shard, alert))
        return alert.id


def _severity(pipeline: Pipeline, alert_type: AlertType) -> Severity:
    terms = pipeline.terms
    if not terms.promised and alert_type not in _NEED_NO_CONTRACT:
        return "info"
    return terms.contract.severity.get(alert_type) or DEFAULT_SEVERITY.get(alert_type, "ticket")


def _choose_page_of_incident(pipeline: Pipeline, episode: Episode, hold: Hold | None) -> None:
    """The incident's first alert that anyone is told of pages, even if an earlier one ended while held."""
    if episode.type in pipeline.terms.contract.severity:
        return
    progress = pipeline.progress
    if hold is not None:
        pages = episode.details["partition_start_ms"] == episode.incident_ms
    else:
        pages = progress.paged_incident_ms != episode.incident_ms
        progress.paged_incident_ms = episode.incident_ms
    episode.severity = "page" if pages else "ticket"
