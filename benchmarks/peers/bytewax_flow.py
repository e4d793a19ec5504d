"""Bytewax, with recovery on, through its batch operators."""

import gc
import pickle
import sqlite3
import time
from datetime import timedelta

import bytewax.operators as op
import orjson
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.run import cli_main
from job import NOTHING_YET, STEADY_FETCHING, answer, folder, job, mark


class MarkedSource(KafkaSource):
    """Marks the start of the first read that returns records. An operator would see them a round too late."""

    marked = False

    def build_part(self, *args):
        part = super().build_part(*args)
        read = part.next_batch

        def next_batch():
            began_ms = int(time.time() * 1000)
            batch = read()
            if batch and not self.marked:
                self.marked = True
                mark("first-record", began_ms)
            return batch

        part.next_batch = next_batch
        return part


def successes(messages):
    runs = [orjson.loads(message.value) for message in messages]
    return [(run["pipeline"], run) for run in runs if run["status"] == "success"]


class Track(op.StatefulBatchLogic):
    def __init__(self, resumed):
        *latest, self.silent = resumed or NOTHING_YET
        self.latest = tuple(latest)

    def on_batch(self, runs):
        out = []
        for run in runs:
            if run["rows_written"] == 0:
                self.silent += 1
                value = orjson.dumps({"pipeline": run["pipeline"], "run_id": run["run_id"]})
                out.append(KafkaSinkMessage(run["pipeline"], value))
            elif (candidate := (run["completed_ms"], run["max_event_time_ms"])) > self.latest:
                self.latest = candidate
        return out, self.RETAIN

    def snapshot(self):
        return (*self.latest, self.silent)


flow = Dataflow("freshness")
# Without `tail`, the flow takes its last snapshot and returns at the end of the topic.
source = MarkedSource([job.broker], [job.topic], tail=False, batch_size=5000, add_config=STEADY_FETCHING)
keyed = op.flat_map_batch("decode", op.input("runs", flow, source), successes)
silent_successes = op.key_rm("unkey", op.stateful_batch("track", keyed, Track))
# The sink flushes after every batch, so lingering would only make the flow wait.
op.output("silent", silent_successes, KafkaSink([job.broker], job.output, add_config={"linger.ms": "0"}))

gc.disable()
init_db_dir(folder, 1)
cli_main(flow, epoch_interval=timedelta(seconds=5), recovery_config=RecoveryConfig(folder))
mark("durable")

snapshots = sqlite3.connect(folder / "part-0.sqlite3").execute(
    "SELECT state_key, ser_change FROM snaps WHERE step_id LIKE '%track%' ORDER BY snap_epoch"
)
answer({name: pickle.loads(state) for name, state in snapshots})
