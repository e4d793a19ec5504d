"""What a report is asked for: which pipelines, which targets, which month."""

import re
from collections.abc import Sequence
from datetime import datetime
from fractions import Fraction
from zoneinfo import ZoneInfo

from tracker.core.engine import Engine
from tracker.core.pipeline import Pipeline
from tracker.core.views import watched
from tracker.model.contracts import compile_pattern
from tracker.model.errors import UserError
from tracker.model.times import to_ms

MOST_TARGETS = 20


def matching(engine: Engine, patterns: Sequence[str]) -> list[Pipeline]:
    """By name. Without patterns, all of them."""
    wanted = [compile_pattern(engine.roster.contracts.canonical(each)) for each in patterns]
    found = (p for p in watched(engine.pipelines) if not wanted or any(w.match(p.name) for w in wanted))
    return sorted(found, key=lambda each: each.name)


def parse_targets(text: str) -> list[Fraction]:
    """Shares or percentages, as in `0.95,99,99.9%`."""
    targets = []
    for each in map(str.strip, text.split(",")):
        number = re.fullmatch(r"(\d{0,3}\.?\d{1,9}) ?(%?)", each, re.ASCII)
        value = Fraction(number[1]) if number else Fraction(0)
        target = value / 100 if value > 1 or (number and number[2]) else value
        if not 0 < target < 1:
            raise UserError(f"{each!r} is no target: write a share below 1 or a percentage, as in 0.95,99.9")
        targets.append(target)
    if len(targets) > MOST_TARGETS:
        raise UserError(f"there are {len(targets)} targets; the limit is {MOST_TARGETS}")
    return sorted(set(targets))


def month_bounds(month: str, zone: ZoneInfo) -> tuple[int, int]:
    found = re.fullmatch(r"(2\d{3})-(0?[1-9]|1[0-2])", month, re.ASCII)
    if not found:
        raise UserError(f"{month!r} is no month: write it as 2026-09")
    year, number = map(int, found.groups())
    following = datetime(year + number // 12, number % 12 + 1, 1, tzinfo=zone)
    return to_ms(datetime(year, number, 1, tzinfo=zone)), to_ms(following)
