"""What a pipeline's past says of an update, and how far off that may be.

A forecast is a median over the same local time on earlier days, so it never contains the tested value. Its
tolerance comes from the errors of earlier forecasts, and so covers whatever the forecast cannot explain.
"""

from collections.abc import Sequence
from math import log, sqrt
from statistics import median, median_high

from tracker.core.learned.updates import Precedent
from tracker.model.times import DAY, MINUTE

KEPT_ERRORS = 64
FEWEST_ERRORS = 5
# Tolerances in spreads, for a daily pipeline. One that is tested more often has more chances to stray.
VOLUME_SPREADS = 4.4
DELAY_SPREADS = 6.2
SPREADS_PER_LOG_RATE = 0.45
# However steady a pipeline is, less than this is not news.
LEAST_VOLUME_CHANGE = log(1.2)
LEAST_DELAY_SHARE = 0.2
LEAST_DELAY_MS = 2 * MINUTE
# So many errors past the tolerance are a habit.
_HABIT = 6
_SATURDAY, _FRIDAY = 5, 4


def _are_alike(weekday: int, days_ago: int) -> bool:
    return ((weekday - days_ago) % 7 >= _SATURDAY) == (weekday >= _SATURDAY)


def has_like_volume(precedents: Sequence[Precedent], weekday: int) -> bool:
    """Working days say nothing about a weekend's volume, nor the other way round."""
    return any(each.rows and _are_alike(weekday, each.days_ago) for each in precedents)


def usual_log_rows(precedents: Sequence[Precedent], weekday: int, *, any_day: bool = False) -> list[float]:
    """The forecast, then any other value that a short history, or doubt about the day, cannot rule out."""
    past = {each.days_ago: log(each.rows) for each in precedents if each.rows}
    if not past:
        return []
    weekly_changes = [value - past[days + 7] for days, value in past.items() if days + 7 in past]
    if len(weekly_changes) >= 5:
        growth = median(weekly_changes) / 7
        past = {days: value + growth * days for days, value in past.items()}
    alike = [value for days, value in past.items() if _are_alike(weekday, days)]
    same_weekday = [value for days, value in past.items() if days % 7 == 0]
    typical = median(alike or past.values())
    forecast = median([typical, *same_weekday])
    others = [] if len(same_weekday) >= 3 else same_weekday
    if any_day:
        by_weekday = ([value for days, value in past.items() if days % 7 == each] for each in range(7))
        others += map(median, filter(None, by_weekday))
    return [forecast, *others]


def usual_next(precedents: Sequence[Precedent], weekday: int, interval_ms: int) -> tuple[int, int] | None:
    """When the next update should come, and the latest time at which it has come more than twice."""
    past = {each.days_ago: each.next_ms for each in precedents if each.next_ms}
    # Monday to Thursday are alike. What follows the others depends on the weekend.
    alike = sorted(
        at for days, at in past.items() if days % 7 == 0 or max(weekday, (weekday - days) % 7) < _FRIDAY
    )
    if not alike:
        return None
    typical = median_high(alike)
    weekly = median_high([typical, *(at for days, at in past.items() if days % 7 == 0)])
    expected = weekly if abs(weekly - typical) > 0.75 * min(interval_ms, DAY) else typical
    return expected, max([expected, *alike[-3:-2]])


def spread(errors: Sequence[int]) -> float:
    """The root mean square of the errors, without the outliers, and widened while they are few."""
    if not errors:
        return 0
    cut = 6 * median_high(map(abs, errors))
    usual = [error * error for error in errors if abs(error) <= cut]
    return sqrt(sum(usual) / len(usual)) * (1 + 2 / len(errors))


def volume_tolerance(errors: Sequence[int], interval_ms: int, usual_rows: float) -> float:
    """As the logarithm of a ratio. The errors are in thousandths of that."""
    # Small counts move by large ratios.
    least = max(LEAST_VOLUME_CHANGE, 2 / sqrt(max(usual_rows, 1)))
    return _tolerance([abs(error) for error in errors], VOLUME_SPREADS, interval_ms, 1000 * least) / 1000


def delay_tolerance(delays: Sequence[int], interval_ms: int) -> int:
    least = max(LEAST_DELAY_SHARE * interval_ms, LEAST_DELAY_MS)
    return round(_tolerance(lateness(delays), DELAY_SPREADS, interval_ms, least))


def lateness(delays: Sequence[int]) -> list[int]:
    """Delays have a long tail on the late side only, so the early ones say little about it."""
    return [delay for delay in delays if delay > 0]


def _tolerance(errors: Sequence[int], spreads: float, interval_ms: int, least: float) -> float:
    spreads += SPREADS_PER_LOG_RATE * log(max(DAY / interval_ms, 1))
    tolerance = max(spreads * spread(errors), least)
    beyond = [error for error in errors if error > tolerance]
    return 1.5 * median(beyond) if len(beyond) >= _HABIT else tolerance
