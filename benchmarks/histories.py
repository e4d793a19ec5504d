"""Seeded pipeline histories with injected faults, on which the learned alerts are scored.

A seed fixes one pipeline: its schedule, seasons, trend, noise and faults. Nothing here knows the detector.
"""

import math
import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tracker.model.events import Landing, Run
from tracker.model.times import DAY, HOUR, MINUTE, to_datetime, to_ms

DAYS = 70
# The days before are free of faults, and are not scored.
SCORED_FROM_DAY = 21
ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo")
# The local hours at which each runs (None: one at random), and whether it rests at weekends.
SHAPES = {
    "hourly": (range(24), False),
    "office hours": (range(8, 19), True),
    "six-hourly": (range(0, 24, 6), False),
    "daily": (None, False),
    "weekdays": (None, True),
    "irregular": ((), False),
}
FAULTS = ("drop", "spike", "missed", "late")


@dataclass
class Fault:
    kind: str
    # The volume's factor, the updates missed, or the delay as a share of the usual interval.
    size: float
    # From when the first touched update was due until the last one arrived.
    start_ms: int
    end_ms: int


@dataclass
class Update:
    due_ms: int
    at_ms: int
    rows: float
    failed_ms: int = 0


@dataclass
class History:
    name: str
    shape: str
    timezone: str
    period_ms: int
    scored_from_ms: int
    events: list
    faults: list[Fault]
    # When each update arrived, and its rows.
    updates: list[tuple[int, int]]


def history(seed):
    dice = random.Random(seed)
    shape, zone = list(SHAPES)[seed % len(SHAPES)], ZoneInfo(dice.choice(ZONES))
    # Some histories span a change of the clocks.
    first_day = datetime(2026, 1, 5, tzinfo=zone) + timedelta(days=dice.randrange(300))
    period, dues = _schedule(dice, shape, first_day)
    volume = _volume(dice, zone, dues[0])
    updates = _updates(dice, dues, period, volume)
    scored_from = to_ms(first_day) + SCORED_FROM_DAY * DAY
    faults = _inject(dice, updates, period, scored_from, regular=shape != "irregular")
    updates.sort(key=lambda update: update.at_ms)
    name = f"p{seed}"
    lands = shape in ("hourly", "daily") and dice.random() < 0.4
    events = [event for update in updates for event in _events(name, update, period, lands)]
    arrived = [(update.at_ms, _rows(update)) for update in updates]
    return History(name, shape, zone.key, period, scored_from, events, faults, arrived)


def _between(dice, low, high):
    return math.exp(dice.uniform(math.log(low), math.log(high)))


def _schedule(dice, shape, first_day):
    hours, rests = SHAPES[shape]
    if shape == "irregular":
        period, at, dues = round(_between(dice, HOUR, 4 * HOUR)), to_ms(first_day), []
        while (at := at + round(dice.gammavariate(8, period / 8))) < to_ms(first_day) + DAYS * DAY:
            dues.append(at)
        return period, dues
    hours = hours or [dice.randrange(24)]
    minute = dice.choice((0, 0, 15, 30, 45))
    days = [first_day + timedelta(days=count) for count in range(DAYS)]
    days = [day for day in days if not (rests and day.weekday() > 4)]
    dues = {to_ms(day.replace(hour=hour, minute=minute)) for day in days for hour in hours}
    return (hours[1] - hours[0]) * HOUR if len(hours) > 1 else DAY, sorted(dues)


def _volume(dice, zone, start_ms):
    level, growth = _between(dice, 500, 5e6), dice.choice((0, dice.uniform(-0.003, 0.01)))
    swing, peak = dice.choice((0, dice.uniform(0.2, 0.9))), dice.uniform(10, 20)
    week = [1.0] * 7
    if dice.random() < 0.6:
        weekend = dice.choice((dice.uniform(0.3, 0.8), dice.uniform(0.3, 0.8), dice.uniform(1.1, 1.5)))
        week = [dice.uniform(0.92, 1.08) * (weekend if day > 4 else 1) for day in range(7)]
    spread = _between(dice, 0.02, 0.12)
    # Busy and quiet days move all of a day's updates together.
    moods = [dice.gauss(0, spread / 3) for _ in range(DAYS + 2)]

    def rows(due_ms):
        local, day = to_datetime(due_ms, zone), (due_ms - start_ms) / DAY
        hour = swing * math.cos((local.hour + local.minute / 60 - peak) * math.tau / 24)
        # Log-normal, so skewed to the right, and with a heavier tail than that.
        noise = dice.gauss(0, spread * (2 if dice.random() < 0.03 else 1)) + moods[int(day)]
        return level * week[local.weekday()] * math.exp(growth * day + hour + noise)

    return rows


def _updates(dice, dues, period, volume):
    takes = min(period * dice.uniform(0.03, 0.2), dice.uniform(10, 60) * MINUTE)
    jitter, fails = dice.uniform(0.05, 0.35), dice.choice((0, 0.01, 0.03))
    updates = []
    for due in dues:
        update = Update(due, due + round(takes * dice.lognormvariate(0, jitter)), volume(due))
        # A prompt retry is ordinary life, and no fault.
        if dice.random() < fails:
            update.failed_ms = due + round((update.at_ms - due) * dice.uniform(0.1, 0.6))
            update.at_ms += update.failed_ms - due
        updates.append(update)
    return updates


def _inject(dice, updates, period, from_ms, regular):
    faults, at = [], from_ms + dice.uniform(0, 12) * DAY
    while (first := next((i for i, u in enumerate(updates[:-8]) if u.due_ms >= at), None)) is not None:
        # Without a schedule, nothing is late and one missed update is no event.
        kind = dice.choice(FAULTS if regular else ("drop", "spike", "missed", "missed"))
        start = updates[first].due_ms
        if kind == "missed":
            size = dice.choice((1, 1, 2, 3) if regular else (3, 4, 6))
            lost = sum(updates.pop(first).rows for _ in range(size))
            last = updates[first]
            last.rows += dice.choice((0, lost))
        elif kind == "late":
            size, last = dice.uniform(0.25, 0.75), updates[first]
            last.at_ms += round(size * period)
        else:
            size = 1 - dice.uniform(0.35, 0.95) if kind == "drop" else _between(dice, 1.5, 5)
            for last in updates[first : first + dice.choice((1, 1, 2, 3))]:
                last.rows *= size
        faults.append(Fault(kind, size, start, last.at_ms))
        at = last.at_ms + dice.uniform(6, 18) * DAY
    return faults


def _rows(update):
    return max(1, round(update.rows))


def _events(name, update, period, lands):
    if lands:
        yield Landing(name, update.due_ms - period, update.at_ms, _rows(update), None, None, update.due_ms)
        return
    if update.failed_ms:
        yield Run(name, f"r{update.due_ms}", update.failed_ms, "failed")
    yield Run(name, f"r{update.due_ms}", update.at_ms, "success", update.due_ms, _rows(update))
