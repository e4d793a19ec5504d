"""A replay as one HTML file, with no script and nothing to fetch."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC
from fractions import Fraction

from tracker.core.pipeline import Pipeline
from tracker.replay.drawing import charts_of, environment
from tracker.replay.figures import Report, add_slis, report_of
from tracker.replay.policies import Outcome

USUAL_TARGETS = tuple(map(Fraction, ("0.95", "0.97", "0.99", "0.999")))
# Every pipeline is in the table, and the worst of them also get their charts.
MOST_CHARTED = 25
_MOST_EVENTS_DRAWN = 100_000


def render_report(
    pipelines: Sequence[Pipeline], known_from: int, until: int, targets: Sequence[Fraction] = ()
) -> str:
    """Call it inside the `replayed` block. Without `targets`, the usual ones are compared."""
    compared, by_name = targets or USUAL_TARGETS, {each.name: each for each in pipelines}
    reports = sorted(
        (
            report_of(each, until, known_from_ms=known_from, overall=True, targets=compared)
            for each in pipelines
        ),
        key=_worst_first,
    )
    charted = []
    for name in (report.pipeline for report in reports[:MOST_CHARTED]):
        pipeline = by_name[name]
        with_own = sorted({*compared, pipeline.terms.target or compared[0]})
        report = report_of(
            pipeline, until, known_from_ms=known_from, overall=True, targets=with_own, grid=True
        )
        charted.append((report, charts_of(pipeline, report, known_from, _MOST_EVENTS_DRAWN)))
    outcomes: defaultdict[tuple[float, str], list[Outcome]] = defaultdict(list)
    for outcome in (each for report in reports for each in report.targets):
        outcomes[outcome.target, outcome.policy].append(outcome)
    first_watched = min((each.state.watched_ms for each in pipelines), default=until)
    return (
        environment()
        .get_template("report.html")
        .render(
            reports=reports,
            charted=charted,
            slis=add_slis(reports),
            outcomes=sorted(outcomes.items(), key=lambda each: each[0][0]),
            since=max(first_watched, known_from),
            until=until,
            UTC=UTC,
        )
    )


def _worst_first(report: Report) -> tuple[float, float, str]:
    overspent = min(report.budget.remaining_ratio, 0) if report.budget else 0
    return overspent, report.lowest_ratio, report.pipeline
