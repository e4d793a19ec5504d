"""Times a command from spawn to exit, and checks its answer."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.processes import BenchmarkError, Process
from benchmarks.report import spread

FRESHNESS = [sys.executable, "-m", "tracker"]
MOST_REPEATS = 5
# A case is not begun again once it has taken this long in all.
ENOUGH_SECONDS = 3


class _Command(Process):
    def wait(self):
        return self._child.wait()


def expect(what, found, wanted):
    if found != wanted:
        raise BenchmarkError(f"wrong {what}: {str(found)[:200]}, not {str(wanted)[:200]}")


def once(command, check, exits=(0,)):
    """(seconds, peak memory in bytes). `check` is given all that the command printed."""
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        _Command(command, Path(folder) / "out") as run,
    ):
        code = run.wait()
        seconds = time.time() - run.spawned
        if code not in exits:
            raise BenchmarkError(f"exit {code}\n{run.log[-3000:]}")
        try:
            check(run.log)
        except (ValueError, KeyError) as error:
            raise BenchmarkError(f"unreadable output: {error!r}\n{run.log[:1000]}") from None
        return seconds, run.peak_rss


def repeated(attempt):
    """The figures of a case. `attempt` gives (seconds, peak memory in bytes)."""
    seconds, peaks = [], []
    while len(seconds) < MOST_REPEATS and sum(seconds) < ENOUGH_SECONDS:
        took, peak = attempt()
        seconds.append(took)
        peaks.append(peak)
    return {"seconds": spread(seconds), "repeats": len(seconds), "peak_rss_mb": max(peaks) / 1e6}


def timed(command, check, exits=(0,)):
    return repeated(lambda: once(command, check, exits))
