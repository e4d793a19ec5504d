"""The product, run as its users run it."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from dev.broker import free_port

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
FRESHNESS = [sys.executable, "-m", "tracker"]


def now_ms():
    return int(time.time() * 1000)


def freshness(*args, stdin=None, env=None):
    command = [*FRESHNESS, *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=os.environ | (env or {}))


def wait_for(condition, seconds=60, interval=0.05):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(interval)
    return result


class Process:
    """A long-running `freshness` command, with its output in files that outlive a restart."""

    def __init__(self, folder, *args, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [*FRESHNESS, *map(str, args)]
        self.env = os.environ | (env or {})
        self.process = None

    def start(self):
        with (self.folder / "stdout").open("ab") as out, (self.folder / "stderr").open("ab") as err:
            self.process = subprocess.Popen(self.command, stdout=out, stderr=err, env=self.env)
        return self

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text()

    @property
    def log(self):
        return (self.folder / "stderr").read_text()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__(BaseException)
            raise

    def __exit__(self, failure, *_):
        self.stop()
        if failure:
            print(self.log[-6000:])


class Tracker(Process):
    """`freshness run`: standalone, or a worker when the arguments include --broker."""

    def __init__(self, folder, contracts, *args, env=None):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.data_dir = Path(folder) / "data"
        options = ["--contracts", contracts, "--data-dir", self.data_dir, "--listen", address]
        super().__init__(folder, "run", *options, *args, env=env)

    def start(self, wait=True):
        super().start()
        if wait:
            wait_for(self.ready)
        return self

    def ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.request("/readyz")[0] == 200
        except OSError:
            return False

    def request(self, path, body=None, headers=None, method=None):
        headers = {"Content-Type": "application/json"} | (headers or {})
        try:
            request = urllib.request.Request(self.url + path, body, headers, method=method)
            with urllib.request.urlopen(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def get(self, path):
        status, text = self.request(path)
        assert status == 200, text
        return json.loads(text)

    def post(self, events, path="/events"):
        status, text = self.request(path, json.dumps(events).encode())
        assert status // 100 == 2, text
        return json.loads(text)

    def alerts(self, **wanted):
        return [a for a in self.get("/api/alerts") if all(a[key] == value for key, value in wanted.items())]
