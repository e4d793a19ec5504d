"""One run: set the stage, strike, let everything settle, and judge."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from random import Random

import orjson

from benchmarks.report import progress
from chaos import judge
from chaos.expected import RACE_MS, expected_episodes
from chaos.faults import KINDS, Stage
from chaos.fleet import ChaosError, Fleet, wait_until
from chaos.kafka import ALERTS, APP_ID, LANDINGS, REJECTED, RUNS, Kafka
from chaos.workload import CONTRACTS, THRESHOLDS_MS, Workload, now_ms
from dev.broker import Broker
from tracker.formats.contracts import load_contracts

# Holds last as long as the outage did, and up to two minutes while old events arrive.
_HOLDS_END_SECONDS = 240


def run(folder, rounds, seed, events_per_second, launcher_options):
    began, contracts = time.monotonic(), folder / "contracts.yaml"
    contracts.write_text(CONTRACTS)
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(folder / "broker"))
        kafka = Kafka(broker.address)
        kafka.create_topics()
        options = ["--broker", broker.address, "--app-id", APP_ID, "--contracts", contracts]
        fleet = Fleet(folder, launcher_options, options)
        stack.callback(fleet.kill)
        stage = Stage(broker, kafka, fleet, Workload(kafka, seed, events_per_second))
        stage.workload.start()
        stack.callback(stage.workload.stop)
        for worker in fleet.workers:
            worker.start()
        fleet.await_watching()
        faults = _strike(stage, rounds, Random(seed))
        end_ms, served = _settle(stage)
        records = kafka.committed(RUNS) + kafka.committed(LANDINGS)
        alerts, refusals = ([orjson.loads(r.value) for r in kafka.committed(t)] for t in (ALERTS, REJECTED))
    expected, findings = expected_episodes(records, end_ms), judge.Findings()
    judge.judge_alerts(expected, alerts, findings)
    judge.judge_refusals(records, refusals, findings)
    judge.judge_states(records, load_contracts([contracts]), end_ms, served, findings)
    return {
        "seed": seed,
        "faults": faults,
        "findings": asdict(findings),
        "checked": {
            "input_records": len(records),
            "pipelines": len(served),
            "episodes_expected": sum(not each.optional for each in expected.values()),
            "episodes_left_to_a_race": sum(each.optional for each in expected.values()),
            "alert_records": len(alerts),
            "held_records": sum(each["held_by"] is not None for each in alerts),
            "pages": sum(each["page"] for each in alerts),
            "refusals": len(refusals),
        },
        "takeover_seconds": stage.takeover_seconds,
        "full_disk_by": stage.full_disk_by,
        "seconds": round(time.monotonic() - began),
    }


def _strike(stage, rounds, random):
    struck, total = Counter(), sum(map(len, rounds))
    with ThreadPoolExecutor() as pool:
        for names in rounds:
            began, victims = time.monotonic(), random.sample(stage.fleet.workers, len(names))
            strikes = [
                pool.submit(KINDS[name].strike, stage, victim, Random(random.random()))
                for name, victim in zip(names, victims, strict=True)
            ]
            what = " and ".join(f"{name} ({each.name})" for name, each in zip(names, victims, strict=True))
            try:
                for strike in strikes:
                    strike.result()
                stage.fleet.await_watching()
            except ChaosError as error:
                raise ChaosError(f"{what}: {error}") from None
            struck.update(names)
            progress(
                f"{time.strftime('%X')} {struck.total()}/{total} {what}: {time.monotonic() - began:.1f} s"
            )
    return {name: struck[name] for name in KINDS if name in struck}


def _settle(stage):
    """Stop the traffic, and give a time at which nothing is in flight, with the API's answers as of then."""
    workers, workload = stage.fleet.workers, stage.workload
    workload.calm = True
    time.sleep((THRESHOLDS_MS["flaky"] + 2 * RACE_MS) / 1000)

    def nothing_is_held():
        status, rows = workers[0].get("/api/pipelines")
        return status == 200 and not any(row["held_by"] for row in rows)

    wait_until(nothing_is_held, "no alert is held", _HOLDS_END_SECONDS)
    workload.stop()
    workload.flush()
    end_ms = now_ms()

    def has_committed(worker):
        state = worker.readiness()
        return (
            state["ready"]
            and now_ms() - state["clock_lag_seconds"] * 1000 > end_ms + RACE_MS
            and not (state["uncommitted_records"])
        )

    wait_until(lambda: all(map(has_committed, workers)), "all input is in a checkpoint")
    names = [row["pipeline"] for row in _ask(workers[0], "/api/pipelines")]
    served = {name: _ask(workers[n % len(workers)], f"/api/pipelines/{name}") for n, name in enumerate(names)}
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.await_exit(0)
    return end_ms, served


def _ask(worker, path):
    return wait_until(lambda: (got := worker.get(path))[0] == 200 and got, f"{worker.name} serves {path}")[1]
