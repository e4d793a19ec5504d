"""What the real Prometheus and Alertmanager of the tests have in common."""

import json
import shutil
import subprocess
import urllib.request
from pathlib import Path

from dev.broker import free_port
from tests.support.processes import wait_for


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"{names[0]} is missing: run `make tools`"
    return found


class Server:
    """Subclasses give `command()`. The address stays the same over a restart."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.process = None

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = [*self.command(), f"--web.listen-address={self.address}"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(self._ready)
        except BaseException:
            self.stop()
            raise
        return self

    def _ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            with urllib.request.urlopen(f"{self.url}/-/ready", timeout=5):
                return True
        except OSError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=30) as response:
            return json.load(response)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
