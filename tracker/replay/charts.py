"""The geometry of the charts that the live pages and the report share; templates/charts.html draws it.

Positions are percentages of the plot, so a chart fits any width while its labels keep their size.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta, tzinfo
from itertools import count, pairwise
from math import ceil, floor
from typing import NamedTuple

from tracker.model.times import DAY, HOUR, MINUTE, SECOND, format_duration, to_datetime, to_ms
from tracker.replay.ages import Ages
from tracker.replay.figures import Breach, Budget, Cell

# With more points than this, the age chart shows the highest age in each of as many columns.
MOST_POINTS = 480
MOST_GRID_ROWS = 62
_STEPS = (
    *(SECOND * each for each in (1, 2, 5, 10, 15, 30)),
    *(MINUTE * each for each in (1, 2, 5, 10, 15, 30)),
    *(HOUR * each for each in (1, 2, 3, 4, 6, 12)),
    *(DAY * each for each in (1, 2, 4, 7, 14, 30, 60, 90, 180)),
)

Tick = tuple[float, str]


class Plot(NamedTuple):
    line: str
    area: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    # The height of the limit, or of the empty budget.
    rule: float | None
    # (x, width) of each stretch in breach, or without budget.
    bands: list[tuple[float, float]]
    column_ms: int = 0


class GridCell(NamedTuple):
    row: int
    column: int
    bad: list[Cell]


class Grid(NamedTuple):
    rows: list[str]
    columns: list[str]
    cells: list[GridCell]
    left_out_rows: int


class _Scale(NamedTuple):
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(min(max((value - self.start) / ((self.end - self.start) or 1), 0), 1) * 100, 2)


def age_plot(ages: Ages, limit_ms: int | None, breaches: Iterable[Breach], zone: tzinfo) -> Plot:
    since, until = ages.since_ms, ages.until_ms
    points = [
        (at, max(at - watermark, 0))
        for (begin, watermark), (end, _) in pairwise([*ages.steps, (until, 0)])
        if end >= since and begin <= until
        for at in (max(begin, since), min(end, until))
    ]
    column_ms = _time_step((until - since) / MOST_POINTS) if len(points) > MOST_POINTS else 0
    if column_ms:
        points = list(_peaks(points, since, column_ms))
    highest = max([SECOND, (limit_ms or 0) * 5 // 4, *(age for _, age in points)])
    step = _time_step(highest / 4)
    top = ceil(highest / step) * step
    x, y = _Scale(since, until), _Scale(top, 0)
    return Plot(
        *_paths([(x(at), y(age)) for at, age in points], 100),
        _time_ticks(since, until, zone),
        [(y(age), format_duration(age) if age else "0") for age in range(0, top + 1, step)],
        None if limit_ms is None else y(limit_ms),
        _bands((x(b.start_ms), x(b.end_ms or until)) for b in breaches if (b.end_ms or until) > since),
        column_ms,
    )


def budget_plot(budget: Budget, until_ms: int, zone: tzinfo) -> Plot:
    since, left = budget.burn_down[0][0], budget.burn_down[-1][1]
    sizes = (size * 10**power for power in count() for size in (1, 2, 5))
    step = next(size for size in sizes if budget.allowed - min(left, 0) <= 4 * size)
    top, bottom = max(ceil(budget.allowed / step), 1) * step, floor(min(left, 0) / step) * step
    x, y = _Scale(since, until_ms), _Scale(top, bottom)
    # Of the steps at one position, only the last can be seen.
    levels = {round(x(at), 1): y(level) for at, level in budget.burn_down}
    points = [(at, levels[begin]) for begin, end in pairwise([*levels, 100.0]) for at in (begin, end)]
    return Plot(
        *_paths(points, y(0)),
        _time_ticks(since, until_ms, zone),
        [(y(level), f"{level:,}") for level in range(bottom, top + 1, step)],
        y(0),
        _bands([(x(budget.exhausted_at_ms), 100)] if budget.exhausted_at_ms else []),
    )


def partition_grid(cells: Sequence[Cell], zone: tzinfo) -> Grid:
    """Days by hours, or weeks by days if no day has two partitions. Partitions in one slot share a cell."""
    starts = [to_datetime(cell.start_ms, zone) for cell in cells]
    by_hour = len({start.date() for start in starts}) < len(starts)
    slots: defaultdict[tuple[date, int], list[Cell]] = defaultdict(list)
    for cell, start in zip(cells, starts, strict=True):
        day = start.date()
        bad = slots[(day, start.hour) if by_hour else (day - timedelta(day.weekday()), day.weekday())]
        if cell.faults:
            bad.append(cell)
    days = sorted({day for day, _ in slots})
    row_of = {day: row for row, day in enumerate(days[-MOST_GRID_ROWS:])}
    hours = ["" if hour % 3 else f"{hour:02}" for hour in range(24)]
    return Grid(
        [f"{day.day} {day:%b}" for day in row_of],
        hours if by_hour else ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
        [GridCell(row_of[day], column, bad) for (day, column), bad in slots.items() if day in row_of],
        len(days) - len(row_of),
    )


def _peaks(points: list[tuple[int, int]], since_ms: int, width: int) -> Iterator[tuple[int, int]]:
    peaks: dict[int, int] = {}
    for (begin, age), (end, _) in zip(points[::2], points[1::2], strict=True):
        for column in range(begin - (begin - since_ms) % width, end + 1, width):
            peaks[column] = max(peaks.get(column, 0), age + min(column + width, end) - begin)
    for column, age in peaks.items():
        yield from ((column, age), (column + width, age))


def _paths(points: Sequence[tuple[float, float]], base: float) -> tuple[str, str]:
    if not points:
        return "", ""
    line = "M" + " ".join(f"{x:g},{y:g}" for x, y in points)
    return line, f"{line}V{base:g}H{points[0][0]:g}Z"


def _bands(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Wide enough to be seen, and merged where they touch."""
    merged: list[tuple[float, float]] = []
    for begin, end in spans:
        start = merged.pop()[0] if merged and begin <= merged[-1][1] else min(begin, 99.7)
        merged.append((start, max(end, start + 0.3)))
    return [(begin, round(end - begin, 2)) for begin, end in merged]


def _time_step(at_least_ms: float) -> int:
    return next((step for step in _STEPS if step >= at_least_ms), ceil(at_least_ms / (365 * DAY)) * 365 * DAY)


def _time_ticks(since_ms: int, until_ms: int, zone: tzinfo) -> list[Tick]:
    step, x = _time_step((until_ms - since_ms) / 5), _Scale(since_ms, until_ms)
    # Steps on the wall clock, so that they stay on round times across a clock change.
    moment = datetime.combine(to_datetime(since_ms, zone).date(), datetime.min.time(), zone)
    moment += timedelta(milliseconds=(since_ms - to_ms(moment)) // step * step)
    ticks = []
    while (at := to_ms(moment)) <= until_ms:
        label = f"{moment:%H:%M:%S}" if step < MINUTE else f"{moment:%H:%M}"
        if step >= 60 * DAY:
            label = f"{moment:%b %Y}"
        elif label == "00:00":
            label = f"{moment.day} {moment:%b}"
        if at >= since_ms and x(at) < 96:
            ticks.append((x(at), label))
        moment += timedelta(milliseconds=step)
    return ticks
