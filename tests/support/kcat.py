"""Kafka through kcat, which shares no code with the product and hashes keys differently."""

import json
import subprocess


def produce(broker, topic, values, *options, key=None):
    lines = [value if isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    command = ["kcat", "-P", "-b", broker, "-t", topic, *options, *(["-k", key] if key else [])]
    subprocess.run(command, input=b"\n".join(lines) + b"\n", check=True, timeout=60)


def consume(broker, topic, **wanted):
    """The committed records' JSON values."""
    command = ["kcat", "-C", "-e", "-q", "-b", broker, "-t", topic, "-X", "fetch.wait.max.ms=20"]
    lines = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.splitlines()
    return [
        each for each in map(json.loads, lines) if all(each[key] == value for key, value in wanted.items())
    ]
