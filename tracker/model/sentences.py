"""A contract in plain words."""

from fractions import Fraction

from tracker.model.contracts import Calendar, Contract, Freshness, Partitions, RowBand
from tracker.model.times import DAY, HOUR, MINUTE, SECOND, WEEK

_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PERIODS = {HOUR: "hourly", DAY: "daily", WEEK: "weekly"}
_MEASURED = {
    "data": "the data",
    "schedule": "the last successful run's schedule time",
    "completion": "the last successful run",
}


def describe(contract: Contract) -> str:
    """One sentence on age and runs, and one on partitions, as far as the contract promises them."""
    clauses = [
        _age(contract.freshness),
        _rows(contract.row_band),
        f"at least {percent(contract.availability)} of runs succeed" if contract.availability else "",
    ]
    sentences = [
        "; ".join(filter(None, clauses)),
        _partitions(contract.partitions) if contract.partitions else "",
    ]
    sentences = [sentence[0].upper() + sentence[1:] for sentence in sentences if sentence]
    if not sentences:
        return "Tracked, with no service level."
    return ". ".join(sentences) + _clock(contract) + "."


def percent(share: Fraction) -> str:
    return f"{float(share * 100):.10g}%"


def exact_duration(ms: int) -> str:
    """Every unit, because a promise must not be rounded."""
    parts = []
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"), (1, "ms")):
        count, ms = divmod(ms, size)
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts) or "0m"


def _age(freshness: Freshness) -> str:
    subject = _MEASURED[freshness.measure]
    warning = f"a warning at {exact_duration(freshness.warn_ms)}" if freshness.warn_ms else ""
    remarks = [
        "" if freshness.measure == "data" else "measures the job, not the data",
        f"by {freshness.field}" if freshness.field else "",
        "in whole minutes" if freshness.whole_minutes else "",
        "the watermark never moves back" if freshness.watermark == "highest" else "",
    ]
    if freshness.threshold_ms is not None:
        clause = f"{subject} is at most {exact_duration(freshness.threshold_ms)} old"
        clause += f" {_moments(freshness.due)}" if freshness.due else ""
        clause += f", with {warning}" if warning else ""
    elif warning:
        clause = f"the age of {subject} has no limit, only {warning}"
    elif freshness.measure != "data":
        clause = f"the age of {subject} has no limit"
    else:
        return ""
    return f"{clause} ({', '.join(filter(None, remarks))})" if any(remarks) else clause


def _moments(cron: str) -> str:
    minute, hour, *days = cron.split()
    if minute.isdecimal() and hour.isdecimal() and days == ["*"] * 3:
        return f"at {int(hour):02}:{int(minute):02} each day"
    return f'at the times "{cron}"'


def _rows(band: RowBand) -> str:
    if band.min_rows is not None and band.max_rows is not None:
        amount = f"{band.min_rows:,} to {_count(band.max_rows, 'row')}"
    elif band.min_rows is not None:
        amount = f"at least {_count(band.min_rows, 'row')}"
    elif band.max_rows is not None:
        amount = f"at most {_count(band.max_rows, 'row')}"
    else:
        return "a load may be empty" if band.allow_empty else ""
    clause = f"each day of {band.check_field} has {amount}" if band.check_field else f"each load has {amount}"
    if band.check_field and band.skip_reprocess_days:
        clause += f" once it is {_count(band.skip_reprocess_days, 'day')} old"
    return f"{clause}, and a load may be empty" if band.allow_empty else clause


def _partitions(partitions: Partitions) -> str:
    if isinstance(partitions.every, str):
        kind = f"partition starting {_moments(partitions.every)}"
    else:
        kind = f"{_PERIODS.get(partitions.every) or exact_duration(partitions.every)} partition"
    sentence = f"each {kind} lands {_deadline(partitions)}"
    ratio = partitions.min_volume_ratio
    demands = [
        _count(partitions.shards, "shard") if partitions.shards else "",
        f"at least {percent(ratio)} of the rows of a week earlier" if ratio else "",
    ]
    if any(demands):
        sentence += f", with {' and '.join(filter(None, demands))}"
    if partitions.target:
        sentence += f"; {percent(partitions.target)} must be good over {exact_duration(partitions.window_ms)}"
    return sentence


def _deadline(partitions: Partitions) -> str:
    if partitions.due_at_ms is None:
        return (
            f"within {exact_duration(partitions.grace_ms)} of its end"
            if partitions.grace_ms
            else "by its end"
        )
    minutes, seconds = divmod(partitions.due_at_ms // SECOND, 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
    days = {0: "on the day it starts", 1: "on the day after it starts"}
    return f"by {clock} {days.get(partitions.due_day, f'{partitions.due_day} days after it starts')}"


def _clock(contract: Contract) -> str:
    remarks = _calendar(contract.calendar) if contract.calendar else []
    due_at = contract.partitions is not None and contract.partitions.due_at_ms is not None
    if contract.timezone != "UTC" or due_at or contract.freshness.due:
        remarks.append(f"{contract.timezone} time")
    return f" ({', '.join(remarks)})" if remarks else ""


def _calendar(calendar: Calendar) -> list[str]:
    names = [_DAY_NAMES[day] for day in sorted(calendar.days)]
    if 2 < len(names) == max(calendar.days) - min(calendar.days) + 1:
        names = [] if len(names) == 7 else [f"{names[0]} to {names[-1]}"]
    return [*names, f"except {calendar.holidays} holidays"] if calendar.holidays else names


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
