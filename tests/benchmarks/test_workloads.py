from collections import Counter
from datetime import UTC

import pytest

from benchmarks import events, spellings
from benchmarks.answers import Reference
from benchmarks.events import Run
from benchmarks.processes import BenchmarkError
from tracker.formats.native import decode_events
from tracker.formats.openlineage import LineageReader
from tracker.model.contracts import ContractSet

END_MS = 1_800_000_000_000 + 30 * events.MINUTE


def test_a_history_of_runs_has_the_size_and_the_faults_that_it_promises():
    history = list(events.runs(20_000, 50, END_MS, seed=1))
    assert history == list(events.runs(20_000, 50, END_MS, seed=1))
    stamps, runs = zip(*history, strict=True)
    assert len(runs) == 20_000
    assert len({run.pipeline for run in runs}) == 50
    assert list(stamps) == sorted(stamps)
    assert END_MS - 1000 < stamps[-1] <= END_MS
    assert all(run.max_event_time_ms <= run.completed_ms <= stamp for stamp, run in history)
    first_seen = {run: stamp for stamp, run in reversed(history)}
    failed = sum(run.status == "failed" for run in runs)
    empty = sum(run.status == "success" and run.rows_written == 0 for run in runs)
    late = sum(stamp - run.completed_ms >= events.RUN_GAP_MS for run, stamp in first_seen.items())
    repeated = len(runs) - len(first_seen)
    assert (failed, empty, late, repeated) == pytest.approx((400, 200, 200, 200), rel=0.25)


def test_skew_favours_a_few_pipelines_and_starves_none():
    counts = Counter(run.pipeline for _, run in events.runs(5000, 100, END_MS, seed=1, skewed=True))
    assert max(counts.values()) > 500
    assert len(counts) == 100
    assert min(counts.values()) >= 8


def test_landings_are_hourly_mostly_on_time_and_stamped_as_they_land():
    history = list(events.landings(2000, 20, END_MS, seed=1))
    assert len(history) == pytest.approx(2000, rel=0.03)
    assert [stamp for stamp, _ in history] == sorted(stamp for stamp, _ in history)
    assert all(landing.landed_ms <= stamp <= END_MS for stamp, landing in history)
    allowed = events.HOUR + events.GRACE_MINUTES * events.MINUTE
    assert 0 < sum(each.landed_ms - each.partition_start_ms > allowed for _, each in history) < 60


@pytest.mark.parametrize("history", [events.runs, events.landings])
@pytest.mark.parametrize("spelling", [spellings.epoch, spellings.iso])
def test_the_tracker_reads_each_spelling_as_the_event_that_was_meant(history, spelling):
    meant = [event for _, event in history(200, 10, END_MS, seed=1)]
    read, refused = decode_events([value for event in meant for value in spelling(event)], lambda _: UTC)
    assert refused == []
    assert [tuple(getattr(event, field) for field in meant[0]._fields) for event in read] == meant


def test_the_tracker_reads_openlineage_records_as_the_runs_that_were_meant():
    meant = [run for _, run in events.runs(500, 10, END_MS, seed=1, prefix=f"{spellings.NAMESPACE}/job")]
    values = [value for run in meant for value in spellings.openlineage(run)]
    read, refused = LineageReader({}, ContractSet()).decode(values)
    assert refused == []

    def successes(runs):
        good = (run for run in runs if getattr(run, "status", None) == "success")
        return {(run.pipeline, run.completed_ms, run.max_event_time_ms, run.rows_written) for run in good}

    assert successes(read) == successes(meant)


@pytest.fixture
def reference():
    reference = Reference()
    for run in [
        Run("a", "older window", 200, "success", 150, 5),
        Run("a", "arrived late", 190, "success", 180, 5),
        Run("a", "failed", 300, "failed", 290, 0),
        Run("a", "empty", 400, "success", 390, 0),
        Run("a", "empty", 400, "success", 390, 0),
    ]:
        reference.add(run)
    return reference


def test_a_repeated_silent_run_counts_once_only_for_an_engine_that_deduplicates(reference):
    reference.check_state({"a": (150, 1)}, deduplicates=True)
    reference.check_state({"a": (150, 2)}, deduplicates=False)
    reference.check_emitted([("a", "empty"), ("a", "empty")])


@pytest.mark.parametrize("state", [{}, {"a": (180, 1)}, {"a": (150, 2)}, {"a": (150, 1), "b": (1, 0)}])
def test_a_wrong_state_fails_the_run(reference, state):
    with pytest.raises(BenchmarkError, match="for 1 of 1 pipelines"):
        reference.check_state(state, deduplicates=True)


@pytest.mark.parametrize("emitted", [[], [("a", "empty"), ("a", "failed")]])
def test_a_wrong_output_fails_the_run(reference, emitted):
    with pytest.raises(BenchmarkError, match="silent successes"):
        reference.check_emitted(emitted)
