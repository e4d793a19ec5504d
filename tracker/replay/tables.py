"""Reports as flat rows, for CSV."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from tracker.core.views import Sli
from tracker.model.times import format_time
from tracker.replay.figures import Figures, Report, add_slis

INDICATORS = ("combined", "freshness", "correctness", "coverage", "age", "durability", "availability")
_SLI_COLUMNS = [f"{name}_{part}" for name in INDICATORS for part in ("good", "total")]
_BUDGET_COLUMNS = ("target", "allowed", "spent", "pages")
PIPELINE_COLUMNS = (
    *("pipeline", "owner", "range", "since", "until"),
    *_SLI_COLUMNS,
    *("silent_success_runs", "incidents", "breaches", *_BUDGET_COLUMNS, "exhausted_at"),
)
OWNER_COLUMNS = ("owner", "pipelines", *_SLI_COLUMNS, "incidents", "breaches", "budgets_exhausted")
TARGET_COLUMNS = (
    *("pipeline", "target", "policy", "allowed", "exhausted_at", "pages", "pages_per_week", "incidents"),
    *("incidents_caught", "median_time_to_page_ms", "longest_time_to_page_ms"),
)


class Owner(Struct):
    owner: str | None
    pipelines: int
    slis: dict[str, Sli]
    incidents: int
    breaches: int
    budgets_exhausted: int


def by_owner(reports: Iterable[Report]) -> list[Owner]:
    groups: defaultdict[str | None, list[Report]] = defaultdict(list)
    for report in reports:
        groups[report.owner].append(report)
    return [
        Owner(
            owner,
            len(group),
            add_slis(group),
            sum(len(each.incidents) for each in group),
            sum(len(each.breaches) for each in group),
            sum(bool(each.budget and each.budget.exhausted_at_ms) for each in group),
        )
        for owner, group in sorted(groups.items(), key=lambda each: (each[0] is None, each[0]))
    ]


def owner_rows(owners: Iterable[Owner]) -> list[dict[str, Any]]:
    return [asdict(owner) | _sli_cells(owner.slis) for owner in owners]


def pipeline_rows(reports: Sequence[Report]) -> list[dict[str, Any]]:
    """One for each window, and one more where the whole range is longer."""
    rows = []
    for report in reports:
        rows.append(_row(report, "window", report))
        if report.overall and report.overall.since_ms < report.since_ms:
            rows.append(_row(report, "overall", report.overall))
    return rows


def target_rows(reports: Sequence[Report]) -> list[dict[str, Any]]:
    return [
        asdict(each) | {"pipeline": report.pipeline, "exhausted_at": _time(each.exhausted_at_ms)}
        for report in reports
        for each in report.targets
    ]


def _row(report: Report, name: str, figures: Figures) -> dict[str, Any]:
    budget = figures.budget
    return {
        "pipeline": report.pipeline,
        "owner": report.owner,
        "range": name,
        "since": _time(figures.since_ms),
        "until": _time(figures.until_ms),
        **_sli_cells(figures.slis),
        "silent_success_runs": figures.silent_success_runs,
        "incidents": len(figures.incidents),
        "breaches": len(figures.breaches),
        **(asdict(budget) | {"exhausted_at": _time(budget.exhausted_at_ms)} if budget else {}),
    }


def _sli_cells(slis: Mapping[str, Sli]) -> dict[str, int]:
    return {f"{name}_{part}": getattr(sli, part) for name, sli in slis.items() for part in ("good", "total")}


def _time(ms: int | None) -> str | None:
    return format_time(ms) if ms else None
