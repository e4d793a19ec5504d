"""What the live pages and the report have in common: templates, words and one pipeline's charts."""

from datetime import tzinfo
from itertools import islice
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from tracker.core.pipeline import Pipeline
from tracker.core.state import EMPTY, FAILED, RunRow
from tracker.core.views import Sli
from tracker.model.sentences import exact_duration
from tracker.model.times import DAY, format_duration, to_datetime
from tracker.replay.ages import Ages, ages_of
from tracker.replay.charts import Grid, Plot, age_plot, budget_plot, partition_grid
from tracker.replay.figures import Report, shown_ratio

_RUNS_DRAWN = 40
_CAUSES = {
    "no_data": "No data",
    "no_runs": "No new runs",
    "runs_failing": "Failing runs",
    "silent_success": "Successful runs that write nothing",
    "watermark_stalled": "Watermark stalled",
    "watermark_regressed": "Watermark went back",
    "probe_failing": "Failing probe",
    "upstream": "Stale upstream",
}


class Charts(NamedTuple):
    zone: tzinfo
    limit_ms: int | None
    ages: Ages
    age: Plot
    grid: Grid | None
    budget: Plot | None
    # The newest, oldest first.
    runs: list[RunRow]
    # What follows the day in a date: the month, and in a long history the year.
    month: str


def charts_of(pipeline: Pipeline, report: Report, age_since_ms: int, most_rows: int) -> Charts:
    zone, limit = pipeline.terms.workdays.zone, pipeline.terms.threshold_ms
    whole, ages = report.overall or report, ages_of(pipeline, age_since_ms, report.until_ms, most_rows)
    # A long wait for the first data would squeeze the whole line against the right edge.
    if ages.steps and (ages.since_ms + ages.until_ms) / 2 < ages.steps[0][0] < ages.until_ms:
        ages = ages._replace(since_ms=ages.steps[0][0], remark=ages.remark or "Drawn from the first data on.")
    return Charts(
        zone,
        limit,
        ages,
        age_plot(ages, limit, whole.breaches, zone),
        partition_grid(report.grid, zone) if report.grid else None,
        budget_plot(report.budget, report.until_ms, zone) if report.budget else None,
        list(islice(pipeline.runs.before(), _RUNS_DRAWN))[::-1],
        "%b %Y" if report.until_ms - whole.since_ms > 180 * DAY else "%b",
    )


def environment(*packages: str) -> Environment:
    """Finds templates in these packages' `templates` folders, and in this one's."""
    loader = ChoiceLoader([PackageLoader(name) for name in (*packages, "tracker.replay")])
    made = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters: dict[str, Any] = {
        "duration": format_duration,
        "exact": exact_duration,
        "when": _when,
        "brief": _brief,
        "share": _share,
        "percent": lambda ratio: f"{float(ratio) * 100:.10g}%",
        "number": lambda value: f"{round(value, 2):,.15g}",
        "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        "cause": lambda cause: _CAUSES.get(cause, ""),
        "words": lambda name: name.replace("_", " "),
    }
    made.filters.update(filters)
    made.globals.update(EMPTY=EMPTY, FAILED=FAILED)
    return made


def _when(ms: int, zone: tzinfo, pattern: str = "%b %H:%M") -> str:
    moment = to_datetime(ms, zone)
    return f"{moment.day} {moment:{pattern}}"


def _share(sli: Sli) -> str:
    return "100%" if sli.good == sli.total else f"{shown_ratio(sli):.2%}"


def _brief(count: int) -> str:
    size, suffix = next(
        each for each in ((10**9, "bn"), (10**6, "M"), (1000, "k"), (1, "")) if count >= each[0]
    )
    return f"{count / size:.{int(count < 10 * size and size > 1)}f}{suffix}"
