"""The one rule that the reviews run for both learned alerts."""

from tracker.core.episodes import Episodes
from tracker.core.learned import anomaly, risk
from tracker.core.pipeline import Pipeline
from tracker.model.times import NEVER


def review_learned(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    if not pipeline.terms.learns:
        return NEVER
    # The risk is read from the forecast that judging the updates leaves.
    return min(anomaly.review(pipeline, alerts, now), risk.review(pipeline, alerts, now))
