"""Child processes whose CPU time and memory are watched from outside."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
POLL_SECONDS = 0.02


class BenchmarkError(Exception):
    """A run that crashed, hung or gave a wrong answer. It yields no figure."""


def now_ms():
    return int(time.time() * 1000)


def wait_for(condition, what, processes=(), seconds=300):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        # Looked at first, since a process may meet the condition and then exit.
        ended = [each for each in processes if not each.running]
        if result := condition():
            return result
        if ended or time.monotonic() > deadline:
            reason = "the process ended" if ended else f"{seconds} s passed"
            logs = "\n".join(each.log[-3000:] for each in ended or processes)
            raise BenchmarkError(f"{reason} before {what}\n{logs}")
        time.sleep(POLL_SECONDS)


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


class Process:
    """Starts at once, and is killed on leaving a `with` block. Times are epoch seconds."""

    def __init__(self, command, log_file, env=None):
        self._log_file = Path(log_file)
        self._cpu = []
        self.peak_rss = 0
        self.spawned = time.time()
        with self._log_file.open("wb") as log:
            self._child = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, cwd=ROOT, env=os.environ | (env or {})
            )
        self._watched = psutil.Process(self._child.pid)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while self._child.returncode is None:
            self._sample()
            time.sleep(POLL_SECONDS)

    def _sample(self):
        with contextlib.suppress(psutil.Error):
            self._cpu.append((time.time(), sum(self._watched.cpu_times()[:2])))
            self.peak_rss = max(self.peak_rss, self._watched.memory_info().rss)

    def cpu_seconds(self, until):
        """User and system time of all threads, from the spawn to that moment."""
        return max((used for moment, used in self._cpu if moment <= until), default=0.0)

    @property
    def running(self):
        return self._child.poll() is None

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    def stop(self, how=signal.SIGKILL):
        self._child.send_signal(how)
        self._child.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
