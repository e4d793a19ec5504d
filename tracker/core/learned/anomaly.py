"""Judges each update once, in order, and forecasts the next. Records carry the events' own times."""

from math import exp, log

from tracker.core.episodes import Episodes, Problem
from tracker.core.learned import baseline
from tracker.core.learned.updates import Precedent, Update, Updates
from tracker.core.pipeline import Pipeline
from tracker.core.state import Learned
from tracker.model.times import NEVER, format_duration, format_time

_GAP, _VOLUME = "anomaly:gap", "anomaly:volume"
# Before a whole week has been seen, a weekend would be a surprise.
_FEWEST_DAYS = 7


def review(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    updates, learned = Updates(pipeline), pipeline.state.learned
    if learned is None or learned.from_landings != updates.are_landings:
        learned = pipeline.state.learned = Learned(updates.are_landings)
    new, complete = updates.after(learned.place_ms)
    if new and not complete:
        learned.expected_ms = learned.overdue_ms = 0
    for update in new:
        _end_gap(pipeline, alerts, learned, update)
        learned.place_ms, learned.updated_ms = update.place_ms, max(update.at_ms, learned.updated_ms)
        learned.interval_ms = updates.interval_up_to(update)
        learned.expected_ms = learned.overdue_ms = 0
        if learned.interval_ms:
            precedents = updates.precedents(update, learned.interval_ms)
            weekday = pipeline.terms.workdays.day_of(update.place_ms).weekday()
            any_day = updates.is_between_days(update, learned.interval_ms)
            usual = baseline.usual_log_rows(precedents, weekday, any_day=any_day)
            known = len(precedents) >= _FEWEST_DAYS and baseline.has_like_volume(precedents, weekday)
            _judge_volume(pipeline, alerts, learned, update, usual, known)
            _expect_next(pipeline, learned, precedents, weekday)
    return _watch_gap(pipeline, alerts, learned, now)


def _watch_gap(pipeline: Pipeline, alerts: Episodes, learned: Learned, now: int) -> int:
    overdue = learned.overdue_ms
    if not (overdue and pipeline.terms.contract.learn.anomaly):
        return NEVER
    if now <= overdue:
        return overdue + 1
    last, expected = learned.updated_ms, learned.expected_ms
    summary = (
        f"{pipeline.name} has had no update for {format_duration(overdue - last)}:"
        f" going by its past, one was due at about {format_time(expected)}."
    )
    details = {"measure": "gap", "last_update_ms": last, "expected_ms": expected}
    alerts.open(pipeline, Problem("anomaly", overdue, summary, details, f"gap {learned.place_ms}", _GAP))
    learned.overdue_ms = 0
    return NEVER


def _end_gap(pipeline: Pipeline, alerts: Episodes, learned: Learned, update: Update) -> None:
    # Updates that arrive together still show the gaps between them.
    _watch_gap(pipeline, alerts, learned, update.at_ms)
    alerts.resolve(pipeline, _GAP, update.at_ms, f"{pipeline.name} has been updated again.")
    if learned.expected_ms:
        _remember(learned.delays, update.at_ms - learned.expected_ms)


def _expect_next(pipeline: Pipeline, learned: Learned, precedents: list[Precedent], weekday: int) -> None:
    usual = baseline.usual_next(precedents, weekday, learned.interval_ms)
    if usual is None:
        return
    # Landings that catch up are late already, and the next can come no sooner than this one did.
    expected, latest = (max(at, learned.updated_ms) for at in usual)
    workdays = pipeline.terms.workdays
    if not workdays.includes(expected):
        day = workdays.day_of(expected)
        rest = workdays.at(workdays.days_after(day, 1)) - workdays.at(day)
        expected, latest = expected + rest, latest + rest
    learned.expected_ms = expected
    learned.trusted = len(precedents) >= _FEWEST_DAYS and len(learned.delays) >= baseline.FEWEST_ERRORS
    if learned.trusted:
        tolerance = baseline.delay_tolerance(learned.delays, learned.interval_ms)
        learned.overdue_ms = (latest if latest > expected + tolerance else expected) + tolerance


def _judge_volume(
    pipeline: Pipeline,
    alerts: Episodes,
    learned: Learned,
    update: Update,
    usual: list[float],
    known: bool,
) -> None:
    if not (usual and update.rows and pipeline.terms.workdays.includes(update.place_ms)):
        return
    value, usual_rows, errors = log(update.rows), exp(usual[0]), learned.volume_errors
    what = f"run {update.run_id}" if update.run_id else f"partition {format_time(update.place_ms)}"
    episode = pipeline.state.episodes.get(_VOLUME)
    tolerance = baseline.volume_tolerance(errors, learned.interval_ms, usual_rows)
    trusted = known and len(errors) >= baseline.FEWEST_ERRORS
    if not trusted or min(abs(value - each) for each in usual) <= tolerance:
        alerts.resolve(pipeline, _VOLUME, update.at_ms, f"{pipeline.name}: {what} has a usual volume.")
    elif episode:
        # Only a fault's first error is kept, or a long fault would widen the tolerance until it passed.
        episode.latest_ms = max(episode.latest_ms, update.at_ms)
        return
    elif pipeline.terms.contract.learn.anomaly:
        low, high = round(usual_rows / exp(tolerance)), round(usual_rows * exp(tolerance))
        summary = f"{pipeline.name}: {what} has {update.rows} rows, where {low} to {high} are usual."
        details = {"measure": "volume", "run_id": update.run_id, "rows": update.rows}
        # A float, since a forecast can pass the largest integer that can be stored.
        figures = {"expected_rows": round(usual_rows, 0)}
        alerts.open(pipeline, Problem("anomaly", update.at_ms, summary, details | figures, what, _VOLUME))
    _remember(errors, round(1000 * (value - usual[0])))


def _remember(errors: list[int], error: int) -> None:
    errors.append(error)
    del errors[: -baseline.KEPT_ERRORS]
