"""What the harness asks of a Python peer, and how the peer reports back."""

import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

job = SimpleNamespace(**json.loads(sys.argv.pop()))
folder = Path(job.folder)
total = sum(job.end_offsets)

# The latest good run's completion, its watermark, and the count of silent successes.
NOTHING_YET = (0, 0, 0)
# librdkafka otherwise pauses fetching for up to a second whenever its local queue fills.
STEADY_FETCHING = {"fetch.queue.backoff.ms": "10", "fetch.wait.max.ms": "50"}


def mark(what, at_ms=None):
    # Not print: Faust redirects that to its log.
    os.write(1, f"\nmark {what} {at_ms or int(time.time() * 1000)}\n".encode())


def answer(state):
    (folder / "answer.json").write_text(json.dumps(state))
    mark("answered")
