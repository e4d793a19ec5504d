"""The `anomaly` alert, through the real engine, against z-scores of 3 over 14 days on the same histories."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from math import sqrt

from benchmarks import report
from benchmarks.histories import FAULTS, SHAPES, history
from tracker.model.contracts import Contract, ContractSet, Learning
from tracker.model.times import DAY
from tracker.replay.driver import replayed

SEEDS = {"tuning": range(600), "held-out": range(70_000, 71_200)}
TRAINING_MS = 14 * DAY
SENSITIVITY = 3
GOAL_RECALL = 0.9
GOAL_FALSE_SHARE = 0.5
OURS, DEFAULT = "anomaly", "z-score by day (Elementary's default)"


def ours(past):
    """Every detector gives its alarms as (measure, from, until)."""
    contract = Contract(name=past.name, timezone=past.timezone, learn=Learning(anomaly=True))
    alerts = []
    with replayed([list(past.events)], ContractSet([contract]), on_alerts=alerts.extend):
        fired = [alert for alert in alerts if alert.type == "anomaly" and alert.state == "firing"]
    return [(alert.details["measure"], alert.at_ms, alert.at_ms) for alert in fired]


def by_update(past):
    gaps = [(after, after, after - before) for (before, _), (after, _) in pairwise(past.updates)]
    return {"volume": [(at, at, rows) for at, rows in past.updates], "gap": gaps}


def by_day(past):
    """Each whole UTC day's rows, and the longest time without an update that it saw."""
    times = [at for at, _ in past.updates]
    series = {"volume": [], "gap": []}
    for start in range((times[0] // DAY + 1) * DAY, times[-1] - DAY, DAY):
        first, end = bisect_left(times, start), bisect_left(times, start + DAY)
        longest = max(b - a for a, b in pairwise([*times[first - 1 : end], start + DAY]))
        series["volume"].append((start, start + DAY, sum(rows for _, rows in past.updates[first:end])))
        series["gap"].append((start, start + DAY, longest))
    return series


def z_scores(series, *, with_tested):
    """Volume in both directions, gaps only upwards. Flags in a row are one alarm, as ours are."""
    alarms = []
    for measure, points in series.items():
        starts = [start for start, _, _ in points]
        sums, squares = ([0, *accumulate(value**power for _, _, value in points)] for power in (1, 2))
        flagged = False
        for position, (start, end, value) in enumerate(points):
            first, last = bisect_left(starts, start - TRAINING_MS), position + with_tested
            count, total = last - first, sums[last] - sums[first]
            scatter = count * (squares[last] - squares[first]) - total**2
            score = (value - total / count) / sqrt(scatter / count / (count - 1)) if scatter else 0
            was_flagged, flagged = flagged, (abs(score) if measure == "volume" else score) > SENSITIVITY
            if flagged:
                alarms.append((measure, alarms.pop()[1] if was_flagged else start, end))
    return alarms


DETECTORS = {
    OURS: ours,
    DEFAULT: lambda past: z_scores(by_day(past), with_tested=True),
    "z-score by day, tested value left out": lambda past: z_scores(by_day(past), with_tested=False),
    "z-score by update, tested value left out": lambda past: z_scores(by_update(past), with_tested=False),
}


def score(seeds):
    """An alarm of either measure that overlaps a fault finds it. Any other alarm is false."""
    counts = defaultdict(Counter)
    for past in map(history, seeds):
        for name, detect in DETECTORS.items():
            raised = detect(past)
            alarms = [alarm for alarm in raised if alarm[2] >= past.scored_from_ms]
            young = [end for _, _, end in raised if 0 < past.scored_from_ms - end <= TRAINING_MS]
            counts[name, "all"].update(young=len(young))
            true = set()
            for fault in past.faults:
                hits = {alarm for alarm in alarms if alarm[1] <= fault.end_ms and alarm[2] >= fault.start_ms}
                true |= hits
                for group in ("all", past.shape, fault.kind):
                    counts[name, group].update(faults=1, found=bool(hits))
            for alarm in set(alarms) - true:
                for group in ("all", past.shape, alarm[0]):
                    counts[name, group].update(false=1)
    return counts


def _cells(count):
    return f"{count['found']} of {count['faults']} ({count['found'] / count['faults']:.1%})", count["false"]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("--seeds", choices=SEEDS, default="held-out")
    options = parser.parse_args()
    counts = score(SEEDS[options.seeds])
    rows = [
        (
            name,
            *_cells(counts[name, "all"]),
            *(counts[name, measure]["false"] for measure in ("volume", "gap")),
            counts[name, "all"]["young"],
        )
        for name in DETECTORS
    ]
    header = ("Detector", "Faults found", "False alarms", "of volume", "of gaps", "Alarms in weeks 2 and 3")
    report.print_table("Detectors", header, rows)
    rows = [(shape, *_cells(counts[OURS, shape]), *_cells(counts[DEFAULT, shape])) for shape in SHAPES]
    report.print_table("Schedules", ("Schedule", "Found", "False", "Default: found", "Default: false"), rows)
    rows = [(kind, _cells(counts[OURS, kind])[0], _cells(counts[DEFAULT, kind])[0]) for kind in FAULTS]
    report.print_table("Faults", ("Fault", "Found", "Default: found"), rows)
    mine, failures = counts[OURS, "all"], []
    if mine["found"] < GOAL_RECALL * mine["faults"]:
        failures.append(f"under {GOAL_RECALL:.0%} of the faults were found")
    if mine["false"] > GOAL_FALSE_SHARE * counts[DEFAULT, "all"]["false"]:
        failures.append(f"over {GOAL_FALSE_SHARE:.0%} of the default's false alarms were raised")
    report.finish(options.json, {name: dict(counts[name, "all"]) for name in DETECTORS}, failures)


if __name__ == "__main__":
    main()
