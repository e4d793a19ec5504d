"""The worker processes, seen from outside."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

from dev.broker import free_port

ROOT = Path(__file__).resolve().parent.parent
SHARDS = 6
WORKERS = 3
PATIENCE_SECONDS = 120


class ChaosError(Exception):
    """A fault did not strike, or the workers did not get over it."""


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise ChaosError(f"waited {seconds} s in vain until {what}")
        time.sleep(0.1)
    return result


class Worker:
    def __init__(self, folder, launcher_options, options):
        folder.mkdir()
        self.name = folder.name
        self.data_dir = folder / "data"
        self.log = folder / "log"
        self.process = None
        self._trap = folder / "trap"
        self._address = f"127.0.0.1:{free_port()}"
        self._command = [sys.executable, "-m", "chaos.launcher", self._trap, *launcher_options, "run"]
        self._command += [*options, "--data-dir", self.data_dir, "--listen", self._address]
        # Workers start hundreds of times, and compiling their modules would be half of each start.
        self._env = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": f"{folder.parent}/pyc",
        }

    def start(self):
        self.process = subprocess.Popen(
            self._command, cwd=ROOT, env=self._env, stderr=subprocess.PIPE, bufsize=0
        )
        # Through a pipe, so that a limit on the worker's files does not silence it.
        threading.Thread(target=self._copy_log, args=[self.process.stderr], daemon=True).start()

    def _copy_log(self, pipe):
        with pipe, self.log.open("ab", buffering=0) as log:
            shutil.copyfileobj(pipe, log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def terminate(self):
        self.process.terminate()
        self.await_exit(0)

    def await_exit(self, expected):
        wait_until(lambda: self.process.poll() is not None, f"{self.name} exits")
        code, self.process = self.process.returncode, None
        if code != expected:
            raise ChaosError(f"{self.name} exited with {code}, not {expected}:\n{self.log_tail()}")

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def set_trap(self, action, step):
        draft = self._trap.with_suffix(".new")
        draft.write_text(f"{action.name} {step}")
        draft.rename(self._trap)

    def await_trap(self):
        wait_until(lambda: not self._trap.exists(), f"the trap in {self.name} springs")

    def log_tail(self):
        return self.log.read_text(errors="replace")[-3000:]

    def get(self, path):
        """The status and the JSON of the answer, or (None, None) if there is neither."""
        try:
            try:
                answer = urllib.request.urlopen(f"http://{self._address}{path}", timeout=10)
            except urllib.error.HTTPError as error:
                answer = error
            with answer:
                return answer.status, json.load(answer)
        except (OSError, ValueError):
            return None, None

    def readiness(self):
        if self.process.poll() is not None:
            raise ChaosError(f"{self.name} exited by itself with {self.process.poll()}:\n{self.log_tail()}")
        return self.get("/readyz")[1] or {"ready": False, "reason": "no answer"}


class Fleet:
    def __init__(self, folder, launcher_options, options):
        self.workers = [Worker(folder / f"worker-{n}", launcher_options, options) for n in range(WORKERS)]

    def await_watching(self, without=()):
        """Until the running workers are ready and own each shard once."""
        workers = [each for each in self.workers if each.process and each not in without]
        states = []

        def watching():
            states[:] = [worker.readiness() for worker in workers]
            if all(state["ready"] and state["shards"] for state in states):
                return sorted(shard for state in states for shard in state["shards"]) == list(range(SHARDS))
            return False

        try:
            wait_until(watching, "every shard is watched")
        except ChaosError as error:
            raise ChaosError(f"{error}\n{states}") from None

    def kill(self):
        for worker in self.workers:
            worker.kill()
