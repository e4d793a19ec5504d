import json
import signal
import threading
from http.client import HTTPException
from itertools import count

from tests.support import on_call
from tests.support.on_call import lasting, run_at, write_contracts
from tests.support.processes import Tracker, freshness, now_ms, wait_for
from tracker.model.times import HOUR


def test_the_on_call_example_gives_its_table(tmp_path):
    with Tracker(tmp_path, on_call.SLAS) as tracker:
        assert tracker.post(on_call.runs_ending_now()) == {"accepted": 23, "refused": []}
        assert on_call.table_of(tracker.get("/api/pipelines")) == on_call.TABLE
        wait_for(lambda: len(tracker.alerts(page=True)) == 2)
        assert [json.loads(line) for line in tracker.stdout.splitlines()] == tracker.alerts()


def test_kill_9_loses_no_event_that_was_acknowledged_and_repeats_no_alert(tmp_path):
    acknowledged, at = [], now_ms()

    def post_until_it_dies(name):
        for number in count():
            try:
                tracker.post(run_at(at + number, name, rows=0))
            except (OSError, HTTPException):
                return
            acknowledged.append(name)

    with Tracker(tmp_path, write_contracts(tmp_path, **{"p*": "1h"})) as tracker:
        posters = [threading.Thread(target=post_until_it_dies, args=[f"p{n}"]) for n in range(4)]
        for poster in posters:
            poster.start()
        wait_for(lambda: len(acknowledged) > 200)
        tracker.stop()
        for poster in posters:
            poster.join()
        counted = {name: state[1] for name, state in lasting(tracker.start().get("/api/pipelines")).items()}
        assert all(counted[name] - acknowledged.count(name) in (0, 1) for name in set(acknowledged))
        ids = [alert["id"] for alert in tracker.get("/api/alerts?limit=100000")]
        assert len(ids) == len(set(ids)) == sum(counted.values())


def test_bad_events_are_named_and_kept_while_the_good_ones_count(tmp_path):
    with Tracker(tmp_path, write_contracts(tmp_path, p="1h")) as tracker:
        at = now_ms()
        lines = [b"{oops", json.dumps(run_at(at)).encode(), json.dumps(run_at(at + HOUR)).encode()]
        status, text = tracker.request("/events", b"\n".join(lines))
        assert (status, [each["index"] for each in json.loads(text)["refused"]]) == (422, [0, 2])
        assert tracker.get("/api/pipelines/p")["watermark_ms"] == at
        kept = (tracker.data_dir / "standalone" / "rejected.jsonl").read_text().splitlines()
        assert [json.loads(line)["value"].encode() for line in kept] == [lines[0], lines[2]]


def test_contracts_reload_and_a_broken_edit_keeps_the_last_good_set(tmp_path):
    contracts = write_contracts(tmp_path, p="1h")
    with Tracker(tmp_path, contracts) as tracker:
        tracker.post(run_at(now_ms(), max_event_time_ms=now_ms() - 2 * HOUR))
        contracts.write_text("pipelines: {p: {service_levels: {freshnes: 3h}}}")
        wait_for(lambda: "\nfreshness_contracts_load_ok 0" in tracker.request("/metrics")[1])
        assert "freshnes" in tracker.log
        assert 'freshness_in_breach{pipeline="p"} 1' in tracker.request("/metrics")[1]

        write_contracts(tmp_path, other="1h")
        tracker.process.send_signal(signal.SIGHUP)
        wait_for(lambda: tracker.alerts(state="resolved"))
        series = [line.split("{")[0] for line in tracker.request("/metrics")[1].splitlines() if '"p"' in line]
        assert "freshness_data_age_seconds" in series
        assert not {"freshness_in_breach", "freshness_max_age_seconds"} & set(series)


def test_partition_slis_and_budget_are_live_and_survive_a_restart(tmp_path):
    contracts = tmp_path / "contracts.yaml"
    contracts.write_text(
        "pipelines: {p: {service_levels: {partitions: {every: hour, target: 0.99, report_delay: 1s}}}}"
    )
    hour = now_ms() // HOUR * HOUR
    landed = {hour - n * HOUR: hour - n * HOUR + (HOUR + 1 if n == 3 else 1000) for n in range(11)}
    with Tracker(tmp_path, contracts) as tracker:
        tracker.post(
            [{"pipeline": "p", "partition_start_ms": s, "landed_ms": at} for s, at in landed.items()]
        )
        wait_for(lambda: tracker.alerts(type="burn_rate", page=True))
        assert tracker.stop(signal.SIGTERM) == 0
        pipeline = tracker.start().get("/api/pipelines/p")
        combined = pipeline["slis"]["combined"]
        assert (combined["total"] - combined["good"], pipeline["budget"]["allowed"]) == (1, 7.2)
        assert 'freshness_burn_rate{pipeline="p",window="12"} 8.33' in tracker.request("/metrics")[1]
        assert len(tracker.alerts(page=True)) == 1


def test_a_second_tracker_is_kept_out_of_a_data_folder(tmp_path):
    with Tracker(tmp_path, on_call.SLAS):
        second = freshness(*Tracker(tmp_path, on_call.SLAS).command[3:])
        assert (second.returncode, "another tracker is using" in second.stderr) == (2, True)


def test_a_typed_url_wins_over_a_broker_in_the_environment(tmp_path):
    with Tracker(tmp_path, on_call.SLAS) as tracker:
        result = freshness("alerts", "--url", tracker.url, env={"FRESHNESS_BROKER": "127.0.0.1:1"})
        assert result.returncode == 0, result.stderr
        assert freshness("alerts", "--url", tracker.url, "--broker", "127.0.0.1:1").returncode == 2
