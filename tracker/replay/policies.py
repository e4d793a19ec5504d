"""Incidents, and what each target and paging policy would have made of the same verdicts."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Literal

from msgspec import Struct

from tracker.core.budget import allowance
from tracker.core.burn import BurnRule, burn_rule
from tracker.core.partition_alerts import incident_of
from tracker.core.pipeline import Pipeline
from tracker.core.state import BAD, ListTally, State, Verdict
from tracker.core.terms import Terms
from tracker.core.timeline import EmptyArchive
from tracker.model.times import MINUTE, WEEK

Policy = Literal["every_bad_partition", "burn_rate", "first_of_incident"]


class Outcome(Struct, gc=False):
    """One target under one paging policy."""

    target: float
    policy: Policy
    # Bad partitions allowed in a full window, and the first time that a window had more.
    allowed: float
    exhausted_at_ms: int | None
    pages: int
    pages_per_week: float
    incidents: int
    incidents_caught: int
    # From the deadline of an incident's first bad partition, over the incidents that were caught.
    median_time_to_page_ms: int | None
    longest_time_to_page_ms: int | None
    # The starts of the partitions that paged.
    paged_partitions_ms: list[int]


class Judged:
    """A pipeline's verdicts, oldest first, with the bad ones grouped into incidents."""

    def __init__(self, verdicts: list[Verdict], terms: Terms) -> None:
        self.verdicts = verdicts
        self.terms = terms
        self._bad_at = [position for position, verdict in enumerate(verdicts) if verdict.code & BAD]
        self.bad = [verdicts[position] for position in self._bad_at]
        # The core's rule keeps its place in a pipeline, and the real one must not be disturbed.
        state = State(0, 0, 0, verdicts=ListTally(rows=verdicts))
        stand_in = Pipeline(b"", "", 0, state, terms, EmptyArchive())
        self.incidents = [
            list(group) for _, group in groupby(self.bad, lambda each: incident_of(stand_in, each.at_ms))
        ]

    def incidents_between(self, since_ms: int, until_ms: int) -> list[list[Verdict]]:
        """Each cut to the range."""
        return [part for each in self.incidents if (part := due_between(each, since_ms, until_ms))]

    def policy_for(self, target: Fraction | None) -> Policy:
        """How the tracker pages when the contract has this target."""
        schedule = self.terms.schedule
        return "burn_rate" if target and schedule and not schedule.daily_or_slower else "first_of_incident"

    def pages(self, policy: Policy, target: Fraction) -> list[Verdict]:
        if policy == "every_bad_partition":
            return self.bad
        if policy == "first_of_incident":
            return [incident[0] for incident in self.incidents]
        assert self.terms.contract.partitions is not None
        return list(self._burn_pages(burn_rule(self.terms.contract.partitions.burn, target)))

    def compare(self, targets: Sequence[Fraction], since_ms: int, until_ms: int) -> list[Outcome]:
        """For each target, paging on every bad partition and then paging as the tracker would."""
        if self.terms.schedule is None:
            return []
        incidents, outcomes = self.incidents_between(since_ms, until_ms), []
        opening = {each.at_ms: incident[0] for incident in incidents for each in incident}
        judged = due_between(self.verdicts, since_ms, until_ms)
        weeks = (until_ms - max(since_ms, judged[0].at_ms)) / WEEK if judged else 0
        for target in targets:
            exhausted = self._exhausted_at(target, since_ms, until_ms)
            policies: tuple[Policy, ...] = ("every_bad_partition", self.policy_for(target))
            for policy in policies:
                pages = due_between(self.pages(policy, target), since_ms, until_ms)
                first_pages = {opening[each.at_ms].deadline_ms: each.deadline_ms for each in reversed(pages)}
                waits = sorted(paged - began for began, paged in first_pages.items())
                outcomes.append(
                    Outcome(
                        float(target),
                        policy,
                        float(allowance(self.terms, target, until_ms // MINUTE * MINUTE)),
                        exhausted,
                        len(pages),
                        round(len(pages) / weeks, 2) if weeks > 0 else 0.0,
                        len(incidents),
                        len(waits),
                        waits[len(waits) // 2] if waits else None,
                        waits[-1] if waits else None,
                        [each.at_ms for each in pages],
                    )
                )
        return outcomes

    def _burn_pages(self, rule: BurnRule) -> Iterator[Verdict]:
        verdicts, position = self.verdicts, 0
        for bad_at in self._bad_at:
            # Good partitions change nothing while the rule remembers no bad one, so those are skipped.
            if bad_at < position:
                continue
            recent, burning_for, position = 0, None, bad_at
            while position < len(verdicts) and (recent or burning_for is not None or position == bad_at):
                recent = rule.push(recent, bool(verdicts[position].code & BAD))
                if burning_for is not None:
                    burning_for = None if rule.is_over(recent, burning_for + 1) else burning_for + 1
                elif rule.tripped(recent):
                    burning_for = 0
                    yield verdicts[position]
                position += 1

    def _exhausted_at(self, target: Fraction, since_ms: int, until_ms: int) -> int | None:
        deadlines = [each.deadline_ms for each in self.bad]
        for count, at in enumerate(deadlines, 1):
            spent = count - bisect_right(deadlines, at - self.terms.window_ms)
            if since_ms < at <= until_ms and spent > allowance(self.terms, target, at // MINUTE * MINUTE):
                return at
        return None


def due_between(verdicts: list[Verdict], since_ms: int, until_ms: int) -> list[Verdict]:
    return [each for each in verdicts if since_ms < each.deadline_ms <= until_ms]
