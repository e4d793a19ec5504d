"""The Harborlight month, and the figures that it must give."""

import json
import random
from datetime import UTC, datetime

from tests.support.processes import EXAMPLES, freshness
from tracker.model.times import DAY, HOUR, to_ms

FOLDER = EXAMPLES / "harborlight"
FILES = (FOLDER / "landings.jsonl", FOLDER / "runs.jsonl")
CONTRACTS = FOLDER / "contracts.yaml"
START = to_ms(datetime(2026, 9, 1, tzinfo=UTC))
END = START + 30 * DAY
TARGETS = ("--targets", "0.95,0.97,0.99,0.999")
MONTH = ("--contracts", CONTRACTS, "--until", END)

SLIS = {
    "combined": (685, 720),
    "freshness": (695, 720),
    "correctness": (714, 720),
    "coverage": (716, 720),
    "availability": (27, 30),
}
INCIDENTS = [
    (4, {"late": 3}),
    (9, {"late": 14}),
    (15, {"incorrect": 6}),
    (21, {"late": 8}),
    (27, {"incomplete": 4}),
]
BREACHES = [("09-04 01:51:56", "09-04 03:21:00"), ("09-09 01:55:33", "09-09 14:32:00")]
_AT_ONCE = [(4, 0), (9, 0), (15, 5), (21, 1), (27, 2)]
# By target: the budget, the night on which it ran out, and the night and hour of each burn-rate page.
BY_TARGET = {
    0.95: (36, None, [(4, 1), (9, 1), (15, 6), (21, 4), (27, 3)]),
    0.97: (21.6, 15, _AT_ONCE),
    0.99: (7.2, 9, _AT_ONCE),
    0.999: (0.72, 4, _AT_ONCE),
}


def json_of(*args, **settings):
    result = freshness(*args, "--format", "json", **settings)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def jumbled(items):
    """Each once, twice or three times, in no order."""
    rng = random.Random(3)
    copies = [each for each in items for _ in range(rng.randint(1, 3))]
    return rng.sample(copies, len(copies))


def as_lines(items):
    return "".join(json.dumps(each) + "\n" for each in items)


def scores(figures):
    return {name: (sli["good"], sli["total"]) for name, sli in figures["slis"].items()}


def night_and_hour(ms, start=START):
    return (ms - start) // DAY + 1, (ms - start) % DAY // HOUR


def assert_partition_figures(report, start=START):
    """Of a report with `TARGETS`, on the month moved to begin at `start`."""

    def night(ms):
        return ms and night_and_hour(ms, start)[0]

    assert {name: scores(report)[name] for name in SLIS} == SLIS
    assert [(night(each["start_ms"]), each["faults"]) for each in report["incidents"]] == INCIDENTS
    assert [each["bad_partitions"] for each in report["incidents"]] == [3, 14, 6, 8, 4]
    budget = report["budget"]
    assert [budget[key] for key in ("target", "allowed", "spent", "pages")] == [0.97, 21.6, 35, 5]
    assert night(budget["exhausted_at_ms"]) == 15
    assert {
        each["target"]: (
            each["allowed"],
            night(each["exhausted_at_ms"]),
            [night_and_hour(ms, start) for ms in each["paged_partitions_ms"]],
        )
        for each in report["targets"]
        if each["policy"] == "burn_rate"
    } == BY_TARGET
    naive = [each for each in report["targets"] if each["policy"] == "every_bad_partition"]
    assert [(each["pages"], each["incidents_caught"]) for each in naive] == [(35, 5)] * 4


def assert_every_figure(replayed):
    def clock(ms):
        return f"{datetime.fromtimestamp(ms / 1000, UTC):%m-%d %H:%M:%S}"

    report = replayed["pipelines"]["orders"]
    assert_partition_figures(report)
    assert [(clock(each["start_ms"]), clock(each["end_ms"])) for each in report["breaches"]] == BREACHES
    assert report["overall"]["slis"] == report["slis"]
