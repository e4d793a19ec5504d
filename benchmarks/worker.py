"""Our worker, run with its defaults as users run it."""

import json
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager

import yaml

from benchmarks.processes import Process
from dev.broker import free_port


class Worker(Process):
    def __init__(self, kafka, app_id, folder, contracts, topics):
        """`contracts` maps names to contracts; `topics` maps the roles of existing inputs to their names."""
        folder.mkdir(exist_ok=True)
        contracts_file = folder / "contracts.yaml"
        contracts_file.write_text(yaml.safe_dump({"pipelines": contracts}))
        self.address = f"127.0.0.1:{free_port()}"
        self.data_dir = folder / "data"
        command = [sys.executable, "-m", "tracker", "run", "--broker", kafka.address, "--app-id", app_id]
        command += ["--contracts", contracts_file, "--data-dir", self.data_dir, "--listen", self.address]
        command += [f"--{role}-topic={topic}" for role, topic in topics.items()]
        super().__init__(command, folder / "log")

    def get(self, path):
        with urllib.request.urlopen(f"http://{self.address}{path}", timeout=60) as response:
            return response.read()

    def readiness(self):
        """The fields of /readyz, with `ready` set from its status. Empty until the worker listens."""
        try:
            return json.loads(self.get("/readyz")) | {"ready": True}
        except urllib.error.HTTPError as not_ready:
            return json.load(not_ready) | {"ready": False}
        except OSError:
            return {}


@contextmanager
def fleet(size, kafka, app_id, folder, contracts, topics):
    with ExitStack() as stack:
        yield [
            stack.enter_context(Worker(kafka, app_id, folder / f"worker-{number}", contracts, topics))
            for number in range(size)
        ]


def all_ready(workers):
    return all(worker.readiness().get("ready") for worker in workers)


def all_committed(workers):
    states = (worker.readiness() for worker in workers)
    return all(state.get("reading_since_ms") and state["uncommitted_records"] == 0 for state in states)


def state_of(workers):
    rows = (row for worker in workers for row in json.loads(worker.get("/api/pipelines")))
    return {row["pipeline"]: (row["watermark_ms"], row["silent_success_runs"]) for row in rows}
