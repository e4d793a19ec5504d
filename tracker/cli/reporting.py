"""Reports on the terminal. Colour only repeats what the characters say."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import click

from tracker.cli.output import print_json, print_rows, printable
from tracker.core.views import Sli
from tracker.model.times import format_duration, to_datetime
from tracker.replay import tables
from tracker.replay.figures import Budget, Cell, Figures, Report, shown_ratio

# Beyond this many pipelines, each gets one line.
MOST_IN_FULL = 3
_MOST_LISTED = 30
_MOST_GRID_ROWS = 62
_LABELS = {"availability": "success flag", "age": "age (minutes)"}
# Worst first.
_MARKS = {"missing": "M", "incorrect": "X", "incomplete": "P", "late": "L"}
_POLICIES = {
    "every_bad_partition": "every bad partition",
    "burn_rate": "burn rate",
    "first_of_incident": "first of each incident",
}


def print_reports(reports: Sequence[Report], output_format: str, **beside: Any) -> None:
    """`beside` are further fields of the JSON."""
    if output_format == "json":
        print_json({**beside, "pipelines": {each.pipeline: each for each in reports}})
    elif output_format == "csv":
        if rows := tables.target_rows(reports):
            print_rows(rows, "csv", tables.TARGET_COLUMNS)
        else:
            print_rows(tables.pipeline_rows(reports), "csv", tables.PIPELINE_COLUMNS)
    elif 0 < len(reports) <= MOST_IN_FULL:
        for position, report in enumerate(reports):
            print(end="\n\n" if position else "")
            _print_in_full(report)
    else:
        _print_summary(reports)


def print_owners(reports: Sequence[Report], output_format: str, **beside: Any) -> None:
    owners = tables.by_owner(reports)
    if output_format == "json":
        print_json({**beside, "owners": owners})
    elif output_format == "csv":
        print_rows(tables.owner_rows(owners), "csv", tables.OWNER_COLUMNS)
    else:
        _table(
            {"owner": each.owner, "pipelines": each.pipelines}
            | _shares(each.slis)
            | {"incidents": each.incidents, "breaches": each.breaches, "exhausted": each.budgets_exhausted}
            for each in owners
        )


def _table(rows: Iterable[Mapping[str, Any]]) -> None:
    """Columns that are empty throughout are left out."""
    listed = list(rows)
    if not listed:
        print("No pipelines.")
        return
    print_rows(listed, "table", [key for key in listed[0] if any(row[key] is not None for row in listed)])


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _share(sli: Sli | None) -> str | None:
    return f"{shown_ratio(sli):7.2%}" if sli and sli.total else None


def _shares(slis: Mapping[str, Sli]) -> dict[str, str | None]:
    return {"success flag" if n == "availability" else n: _share(slis.get(n)) for n in tables.INDICATORS}


def _score(sli: Sli) -> str:
    unknown = f", {sli.unknown:,} unknown" if sli.unknown else ""
    return f"{_share(sli)}  {sli.good:,} of {sli.total:,}{unknown}" if sli.total else "      -"


def _minute(ms: int, zone: ZoneInfo) -> str:
    return f"{to_datetime(ms, zone):%Y-%m-%d %H:%M}"


def _second(ms: int, zone: ZoneInfo) -> str:
    return f"{to_datetime(ms, zone):%Y-%m-%d %H:%M:%S}"


def _print_summary(reports: Sequence[Report]) -> None:
    _table(
        {"pipeline": each.pipeline, "owner": each.owner}
        | _shares(each.slis)
        | {
            "incidents": len(each.incidents) if "combined" in each.slis else None,
            "breaches": len(each.breaches),
            "budget spent": each.budget and f"{each.budget.spent} of {each.budget.allowed:g}",
        }
        for each in sorted(reports, key=lambda report: report.lowest_ratio)
    )
    totals: dict[tuple[float, str], list[int]] = defaultdict(lambda: [0] * 4)
    for outcome in (outcome for report in reports for outcome in report.targets):
        counts = (bool(outcome.exhausted_at_ms), outcome.pages, outcome.incidents_caught, outcome.incidents)
        key = outcome.target, outcome.policy
        totals[key] = [so_far + count for so_far, count in zip(totals[key], counts, strict=True)]
    if totals:
        _heading("Targets and paging policies, over all these pipelines")
        _table(
            {
                "target": f"{target * 100:g}%",
                "paging on": _POLICIES[policy],
                "budgets exhausted": exhausted,
                "pages": pages,
                "incidents caught": f"{caught} of {incidents}",
            }
            for (target, policy), (exhausted, pages, caught, incidents) in sorted(totals.items())
        )
    if reports:
        print(f"\n{len(reports):,} pipelines, worst first. --pipeline NAME shows one in full.")


def _print_in_full(report: Report) -> None:
    zone = ZoneInfo(report.timezone)
    whole = report.overall if report.overall and report.overall.since_ms < report.since_ms else None
    click.secho(printable(report.pipeline + (f" ({report.owner})" if report.owner else "")), bold=True)
    print(printable(report.promise))
    print(f"Window: {_minute(report.since_ms, zone)} to {_minute(report.until_ms, zone)}, {report.timezone}")
    print(f"Overall: from {_minute(whole.since_ms, zone)}\n" if whole else "")
    _table(
        {
            "indicator": _LABELS.get(name, name),
            "window": _score(report.slis[name]) if name in report.slis else None,
            "overall": _score(whole.slis[name]) if whole else None,
        }
        for name in tables.INDICATORS
        if name in (whole or report).slis
    )
    if silent := report.silent_success_runs:
        print(f"{silent:,} of the window's successful runs wrote no rows.")
    if report.budget:
        print(f"\n{_budget_sentence(report.budget, zone)}")
    if report.grid:
        _print_grid(report.grid, zone)
    _print_troubles(whole or report, zone)
    if report.targets:
        _print_targets(report, zone)


def _budget_sentence(budget: Budget, zone: ZoneInfo) -> str:
    at = budget.exhausted_at_ms
    state = f"exhausted at {_minute(at, zone)}" if at else f"{budget.remaining_ratio:.0%} left"
    spent = f"{budget.spent} bad of {budget.allowed:g} allowed"
    return f"Budget at {budget.target * 100:g}%: {spent}, {state}. Pages: {budget.pages}."


def _print_grid(cells: Sequence[Cell], zone: ZoneInfo) -> None:
    """Nights by hours, or months by days where no day has two partitions. A cell shows its worst."""
    starts = [to_datetime(cell.start_ms, zone) for cell in cells]
    by_hour = len({start.date() for start in starts}) < len(starts)
    rows: defaultdict[date, defaultdict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for start, cell in zip(starts, cells, strict=True):
        row = start.date() if by_hour else start.date().replace(day=1)
        rows[row][start.hour if by_hour else start.day].update(cell.faults)
    columns, style = (range(24), "%Y-%m-%d") if by_hour else (range(1, 32), "%Y-%m   ")
    _heading("Partitions (. good, L late, M missing, X incorrect, P incomplete)")
    print(f"{'hour' if by_hour else 'day':10}" + "".join(f"{column:3}" for column in columns))
    if len(rows) > _MOST_GRID_ROWS:
        print(f"({len(rows) - _MOST_GRID_ROWS} earlier rows are not shown)")
    for row, faults in list(rows.items())[-_MOST_GRID_ROWS:]:
        marks = "".join(f"  {_mark(faults.get(column))}" for column in columns)
        click.echo(f"{row:{style}}{marks}".rstrip())


def _mark(faults: set[str] | None) -> str:
    if faults is None:
        return " "
    return next((click.style(mark, fg="red") for fault, mark in _MARKS.items() if fault in faults), ".")


def _print_troubles(figures: Figures, zone: ZoneInfo) -> None:
    incidents = [
        {
            "from": _minute(each.start_ms, zone),
            "to": _minute(each.end_ms, zone),
            "bad partitions": each.bad_partitions,
            "faults": ", ".join(f"{count} {fault}" for fault, count in each.faults.items()),
        }
        for each in figures.incidents
    ]
    breaches = [
        {
            "from": _second(each.start_ms, zone),
            "to": _second(each.end_ms, zone) if each.end_ms else "still open",
            "lasted": format_duration((each.end_ms or figures.until_ms) - each.start_ms),
            "cause": each.cause,
        }
        for each in figures.breaches
    ]
    for title, indicator, rows in (("Incidents", "combined", incidents), ("Breaches", "age", breaches)):
        if indicator in figures.slis:
            cut = f" (the last {_MOST_LISTED}; the JSON has all)" if len(rows) > _MOST_LISTED else ""
            _heading(f"{title}: {len(rows) or 'none'}{cut}")
            if rows:
                _table(rows[-_MOST_LISTED:])


def _print_targets(report: Report, zone: ZoneInfo) -> None:
    _heading("Targets and paging policies")
    _table(
        {
            "target": f"{each.target * 100:g}%",
            "budget": f"{each.allowed:g}",
            "exhausted": _minute(each.exhausted_at_ms, zone) if each.exhausted_at_ms else "never",
            "paging on": _POLICIES[each.policy],
            "pages": each.pages,
            "a week": f"{each.pages_per_week:.2f}",
            "caught": f"{each.incidents_caught} of {each.incidents}",
            "first page (median, worst)": ", ".join(
                format_duration(wait)
                for wait in (each.median_time_to_page_ms, each.longest_time_to_page_ms)
                if wait is not None
            ),
        }
        for each in report.targets
    )
