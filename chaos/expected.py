"""The episodes that the committed input has to cause. Nothing here comes from the tracker's own rules."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import orjson

from chaos.workload import GARBAGE, THRESHOLDS_MS

# A broker stamps a record a moment before readers can see it, so a closer race may go either way.
RACE_MS = 500


@dataclass
class Episode:
    resolved: bool = False
    # Decided by a race. If it does come, it must still come once.
    optional: bool = False


def expected_episodes(records, end_ms):
    """By pipeline, type and opening time."""
    histories = defaultdict(list)
    for record in records:
        if GARBAGE not in record.value:
            event = orjson.loads(record.value)
            histories[event["pipeline"]].append((record.arrival_ms, event))
    episodes = {}
    for name, history in histories.items():
        history.sort(key=itemgetter(0))
        found = _breaches(history, THRESHOLDS_MS[name.partition("-")[0]], end_ms) | _bad_runs(history)
        episodes |= {(name, *key): episode for key, episode in found.items()}
    return episodes


def _defect(event):
    if event.get("rows_written") == 0:
        return "silent_success"
    return "bad_watermark" if event["max_event_time_ms"] > event.get("completed_ms", 1e18) else None


def _is_good(event):
    return event.get("status") != "failed" and not _defect(event)


def _bad_runs(history):
    """The workload never sends two in a row, so each is an episode, which any later good run ends."""
    last_good_ms = max((event.get("completed_ms", 0) for _, event in history if _is_good(event)), default=0)
    return {
        (kind, event["completed_ms"]): Episode(resolved=last_good_ms > event["completed_ms"])
        for _, event in history
        if (kind := _defect(event))
    }


def _breaches(history, threshold_ms, end_ms):
    good = (
        (arrival, event["max_event_time_ms"] + threshold_ms) for arrival, event in history if _is_good(event)
    )
    instants = [(arrival, max(due for _, due in group)) for arrival, group in groupby(good, itemgetter(0))]
    episodes, current, deadline, set_ms = {}, None, 0, 0
    for arrival, due in [*instants, (end_ms, 0)]:
        if deadline and not current and arrival > deadline - RACE_MS:
            missed = arrival > deadline + 1
            # It was fresh for so short a time that the episode before may never have been seen to end.
            barely_fresh = bool(episodes) and deadline - set_ms < RACE_MS
            episode = episodes["breach", deadline] = Episode(not missed, optional=not missed or barely_fresh)
            current = episode if missed else None
        if due > deadline:
            deadline, set_ms = due, arrival
        if current and arrival <= deadline:
            current.resolved, current = True, None
    return episodes
