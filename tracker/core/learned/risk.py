"""`at_risk`: no usual update is left before the data passes its threshold."""

from tracker.core.episodes import Episodes, Problem
from tracker.core.learned import baseline
from tracker.core.pipeline import Pipeline
from tracker.core.state import Learned
from tracker.model.times import MINUTE, NEVER, format_time

# An update that is this many spreads late is no longer counted on.
_MISSED_SPREADS = 3


def review(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    terms, learned, mark = pipeline.terms, pipeline.state.learned, pipeline.watermark
    if not (terms.contract.learn.at_risk and learned):
        return NEVER
    breach_ms, breached_from = terms.too_old(mark.ms, not_before=mark.set_ms)
    risk_from = next_ms = NEVER
    if mark.ms and breach_ms != NEVER and learned.expected_ms and learned.trusted:
        risk_from, next_ms = _last_chance(learned, breach_ms)
    episode = pipeline.state.episodes.get("at_risk")
    if now >= breached_from:
        alerts.resolve(pipeline, "at_risk", breach_ms, f"{pipeline.name} is now in breach.")
        return NEVER
    if now < risk_from:
        if episode:
            at = mark.set_ms if mark.set_ms > episode.opened_ms else now
            alerts.resolve(pipeline, "at_risk", at, f"{pipeline.name} is no longer at risk.")
        return risk_from
    if not episode:
        summary = (
            f"{pipeline.name} will breach at {format_time(breach_ms)} unless data comes sooner than usual:"
            f" its next usual update is at about {format_time(next_ms)}."
        )
        details = {"breach_ms": breach_ms, "expected_ms": next_ms, "watermark_ms": mark.ms}
        alerts.open(pipeline, Problem("at_risk", max(risk_from, mark.set_ms), summary, details))
    return breached_from


def _last_chance(learned: Learned, breach_ms: int) -> tuple[int, int]:
    """When the last usual update before the breach has been missed, and when the one after it is due."""
    expected, interval = learned.expected_ms, learned.interval_ms
    if expected > breach_ms:
        return learned.updated_ms, expected
    last = breach_ms - (breach_ms - expected) % interval
    patience = max(round(_MISSED_SPREADS * baseline.spread(baseline.lateness(learned.delays))), MINUTE)
    return last + patience, last + interval
