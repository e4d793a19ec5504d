"""Seeded event files and contracts, with the answers that they must give."""

from collections import Counter

import orjson
import yaml

from benchmarks import events, spellings
from benchmarks.answers import Reference
from benchmarks.events import GRACE_MINUTES, HOUR, MINUTE
from benchmarks.interfaces.timing import expect
from benchmarks.workloads import SEED, Workload

# 2026-10-01T00:59:00Z, by when the last hour's partitions are due and have landed.
END_MS = 1_790_812_800_000 + 59 * MINUTE
HOURS = 720
RUNS = Workload(pipelines=1000)


def write_contracts(folder, contracts=RUNS.contracts):
    path = folder / "contracts.yaml"
    # Without the copy, entries that are one object would be written as YAML aliases.
    path.write_text(yaml.safe_dump({"pipelines": orjson.loads(orjson.dumps(contracts))}))
    return path


def as_line(event):
    return spellings.epoch(event)[0] + b"\n"


def write_runs(path, size, end_ms=END_MS):
    reference = Reference()
    with path.open("wb") as file:
        for _, run in RUNS.history("runs", size, end_ms):
            reference.add(run)
            file.write(as_line(run))
    return reference


def write_nights(path, pipelines):
    """Thirty nights of hourly landings. Gives the number of lines, and of bad partitions."""
    lines, bad = 0, set()
    with path.open("wb") as file:
        for _, each in events.landings(HOURS * pipelines, pipelines, END_MS, SEED):
            late = each.landed_ms > each.partition_start_ms + HOUR + GRACE_MINUTES * MINUTE
            if late or not each.row_count or not each.reconciled:
                bad.add((each.pipeline, each.partition_start_ms))
            file.write(as_line(each))
            lines += 1
    return lines, len(bad)


def check_status(reference, text):
    state = {row["pipeline"]: (row["watermark_ms"], row["silent_success_runs"]) for row in orjson.loads(text)}
    reference.check_state(state, deduplicates=True)


def check_replay(reference, text):
    silent = Counter(name for name, _ in set(reference.silent))
    found = {name: each["silent_success_runs"] for name, each in orjson.loads(text)["pipelines"].items()}
    expect("silent successes", found, {name: silent[name] for name in reference.latest})


def check_combined(good, total, text):
    slis = [each["slis"]["combined"] for each in orjson.loads(text)["pipelines"].values()]
    expect("combined SLI", [sum(each[part] for each in slis) for part in ("good", "total")], [good, total])
