"""One worker under steady load, long past its retention: do memory and the data folder level off?"""

import sys
import time

import psutil

from benchmarks import report, traffic
from benchmarks.processes import BenchmarkError, Process, folder_bytes, wait_for
from benchmarks.topics import add_broker_option, connect
from benchmarks.worker import Worker, all_ready
from dev.broker import free_port

# Memory and disk rise and fall with RocksDB's flushes and compactions, so peaks are compared. Steady growth
# from zero would put the peak of the last third 50% above that of the middle one.
MOST_GROWTH = 0.15
ROWS = 15
_MIB = 1024 * 1024
# The product keeps its SLO window and a week more at least, whatever --retention says.
_SHORTENED = """
import tracker.model.contracts
tracker.model.contracts.DEFAULT_WINDOW_MS = {window_ms}
import tracker.core.engine
tracker.core.engine.WEEK = 0
from tracker.cli.main import main
main()
"""


class ForgetfulWorker(Worker):
    """With one shard, whose RocksDB is compacted four times as often as each of four would be."""

    def __init__(self, kafka, app_id, folder, retention_seconds):
        contracts = folder / "contracts.yaml"
        contracts.write_text('pipelines: {"job*": {service_levels: {freshness: 1h}}}')
        self.address, self.data_dir = f"127.0.0.1:{free_port()}", folder / "data"
        command = [sys.executable, "-c", _SHORTENED.format(window_ms=retention_seconds * 1000 // 2), "run"]
        command += ["--broker", kafka.address, "--app-id", app_id, "--contracts", contracts, "--shards", 1]
        command += ["--data-dir", self.data_dir, "--listen", self.address]
        Process.__init__(self, [*command, "--retention", f"{retention_seconds}s"], folder / "log")

    def sample(self):
        if not self.running:
            raise BenchmarkError(f"the worker ended\n{self.log[-3000:]}")
        while True:
            try:
                disk = folder_bytes(self.data_dir)
            except FileNotFoundError:
                # A compaction removed it meanwhile.
                continue
            return {"memory": psutil.Process(self._child.pid).memory_info().rss, "disk": disk}


def measure(kafka, options):
    names, samples = [f"job{number}" for number in range(options.pipelines)], []
    with (
        kafka.scratch() as (app_id, folder),
        ForgetfulWorker(kafka, app_id, folder, options.retention) as worker,
    ):
        wait_for(lambda: all_ready([worker]), "the worker was ready", [worker])
        with traffic.steady(kafka, f"{app_id}.runs", names, options.rate) as sent:
            began = time.monotonic()
            for second in range(1, options.seconds + 1):
                time.sleep(max(began + second - time.monotonic(), 0))
                samples.append({"second": second, "events": sent.value, **worker.sample()})
            if not (state := worker.readiness())["ready"]:
                raise BenchmarkError(f"the worker did not keep up: {state['reason']}")
    return samples


def _parts(samples, count):
    return [samples[len(samples) * n // count : len(samples) * (n + 1) // count] for n in range(count)]


def _peak(samples, what):
    return max(each[what] for each in samples)


def main():
    parser = report.parser(__doc__)
    add_broker_option(parser)
    parser.add_argument("--seconds", type=int, default=270)
    parser.add_argument("--retention", type=int, default=30, metavar="SECONDS")
    parser.add_argument("--rate", type=int, default=10_000, help="events a second")
    parser.add_argument("--pipelines", type=int, default=5_000)
    options = parser.parse_args()
    if options.seconds < ROWS:
        parser.error(f"--seconds must be at least {ROWS}")
    with connect(options.broker) as kafka:
        samples = measure(kafka, options)
    rows = [
        [part[-1]["second"], f"{part[-1]['events']:,}"]
        + [f"{_peak(part, what) / _MIB:.1f}" for what in ("memory", "disk")]
        for part in _parts(samples, ROWS)
    ]
    title = f"Peaks, with a retention of {options.retention} s"
    report.print_table(title, ["until second", "events", "memory MiB", "data folder MiB"], rows)
    _, middle, last = _parts(samples, 3)
    growth = {what: _peak(last, what) / _peak(middle, what) - 1 for what in ("memory", "disk")}
    verdicts = {
        what: f"{what}: {share:+.0%} from the middle third to the last" for what, share in growth.items()
    }
    print("", *verdicts.values(), sep="\n")
    failures = [verdicts[what] for what, share in growth.items() if share > MOST_GROWTH]
    report.finish(options.json, {"samples": samples, "growth": growth}, failures)


if __name__ == "__main__":
    main()
