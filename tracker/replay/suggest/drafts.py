"""A suggested contract, and its text."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field

import yaml

from tracker.core.views import Sli
from tracker.formats.contracts import parse_contracts
from tracker.formats.contracts.schedules import WEEKDAYS, is_sub_daily
from tracker.model.contracts import is_pattern
from tracker.model.errors import UserError
from tracker.model.times import DAY, HOUR, MINUTE, WEEK, format_duration
from tracker.replay.suggest.rhythm import Rhythm

_PERIOD_NAMES = {HOUR: "hour", DAY: "day", WEEK: "week"}
# YAML allows a longer key only after a question mark.
_LONGEST_SIMPLE_KEY = 250


@dataclass
class Draft:
    name: str
    rhythm: Rhythm
    days: list[int] | None = None
    threshold_ms: int | None = None
    row_band: tuple[int, int] | None = None
    every: int | str | None = None
    deadline_ms: int | None = None
    # In percent.
    target: str | None = None
    availability: str | None = None
    notes: list[str] = field(default_factory=list)
    # What the replay found. Alerts and pages are by type.
    slis: dict[str, Sli] = field(default_factory=dict)
    alerts: Counter[str] = field(default_factory=Counter)
    pages: Counter[str] = field(default_factory=Counter)

    @property
    def promises(self) -> bool:
        return bool(self.threshold_ms or self.row_band or self.every or self.availability)


def can_be_named(name: str) -> bool:
    """Whether a contract under this name would cover this pipeline and no other."""
    if re.fullmatch(r"[\w./:-]+", name, re.ASCII):
        return True
    try:
        text = f"pipelines:\n{_key(name)}\n    service_levels: {{freshness: 1h}}"
        return name.isprintable() and not is_pattern(name) and name in parse_contracts(text).named
    except UserError:
        return False


def contracts_text(drafts: list[Draft], timezone: str) -> str:
    lines = ["defaults:", f"  timezone: {_quoted(timezone)}", "pipelines:"]
    for draft in drafts:
        if draft.promises:
            lines += _entry(draft)
        else:
            lines += ["", f"  # No contract for {_quoted(draft.name)}.", *(f"  # {n}" for n in draft.notes)]
    return "\n".join(lines) + "\n"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _quoted(text: str) -> str:
    """One line of ASCII, so that it can end neither a comment nor a key."""
    return yaml.dump(text, default_style='"', width=sys.maxsize).rstrip("\n")


def _key(name: str) -> str:
    quoted = _quoted(name)
    return f"  {quoted}:" if len(quoted) <= _LONGEST_SIMPLE_KEY else f"  ? {quoted}\n  :"


def _duration(ms: int) -> str:
    days, rest = divmod(ms, DAY) if ms >= 2 * DAY else (0, ms)
    parts = ((days, "d"), (rest // HOUR, "h"), (rest % HOUR // MINUTE, "m"), (rest % MINUTE // 1000, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0m"


def _entry(draft: Draft) -> list[str]:
    updates = draft.rhythm.updates
    lines = [
        "",
        f"  # {updates.count} updates in {format_duration(updates.span_ms)},"
        f" usually {format_duration(updates.usual_gap_ms)} apart."
        f" This contract would have caused {counted(draft.pages.total(), 'page')}.",
        *(f"  # {note}" for note in draft.notes),
        _key(draft.name),
    ]
    if draft.days:
        lines.append(f"    calendar: {{days: [{', '.join(WEEKDAYS[day][:3] for day in draft.days)}]}}")
    lines.append("    service_levels:")
    if draft.threshold_ms:
        lines.append(f"      freshness: {_duration(draft.threshold_ms)}  # {_caused(draft, 'breach')}")
    if draft.availability:
        figures = f"{_share(draft, 'availability')} runs succeeded; {_caused(draft, 'availability')}"
        lines.append(f"      availability: {draft.availability}%  # {figures}")
    if draft.row_band:
        caused = _caused(draft, "row_count", "partition_incomplete")
        low, high = draft.row_band
        empty = ", allow_empty: true" if draft.rhythm.is_often_empty else ""
        lines.append(f"      row_count: {{min_rows: {low}, max_rows: {high}{empty}}}  # {caused}")
    if draft.every and draft.deadline_ms is not None:
        lines += _partitions(draft, draft.every, draft.deadline_ms)
    return lines


def _partitions(draft: Draft, every: int | str, deadline_ms: int) -> list[str]:
    period = _quoted(every) if isinstance(every, str) else _PERIOD_NAMES.get(every) or _duration(every)
    lines = ["      partitions:", f"        every: {period}"]
    caused = _caused(draft, "partition_late", "partition_incorrect")
    figures = f"{_share(draft, 'freshness')} on time; {caused}"
    if is_sub_daily(every):
        lines.append(f"        grace: {_duration(deadline_ms)}  # {figures}")
    else:
        days, clock = divmod(deadline_ms, DAY)
        lines.append(f'        due_at: "{clock // HOUR:02}:{clock % HOUR // MINUTE:02}"  # {figures}')
        lines += [f"        due_day: {days}"] if days else []
    if draft.target:
        figures = f"{_share(draft, 'combined')} good; {_caused(draft, 'burn_rate', 'budget_exhausted')}"
        lines.append(f"        target: {draft.target}%  # {figures}")
        if is_sub_daily(every):
            lines.append("        min_bad: 2  # One bad partition alone wakes nobody.")
    return lines


def _share(draft: Draft, indicator: str) -> str:
    sli = draft.slis.get(indicator) or Sli(0, 0)
    return f"{sli.good} of {sli.total}"


def _caused(draft: Draft, *types: str) -> str:
    pages = sum(draft.pages[each] for each in types)
    tickets = sum(draft.alerts[each] for each in types) - pages
    return counted(pages, "page") + (f", {counted(tickets, 'ticket')}" if tickets else "")
