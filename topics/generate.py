"""Writes the files here that follow from the code: `python -m topics.generate`."""

import json
from pathlib import Path

import msgspec
import yaml

from tracker.model.alerts import Alert
from tracker.model.commands import Command
from tracker.model.refusals import Refusal
from tracker.store.layout import Position
from tracker.stream.topics import DEFAULT_PARTITIONS, SETTINGS, SINGLE_PARTITION

FOLDER = Path(__file__).parent
NOTE = "Written by `python -m topics.generate`."
TYPES = {"alert": Alert, "command": Command, "refusal": Refusal, "position": Position}


def schema_of(kind):
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="#/definitions/{name}")
    if "$ref" in root:
        root = definitions.pop(kind.__name__)
    # OpenAPI's keyword, which means something else in AsyncAPI.
    root.pop("discriminator", None)
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": NOTE}
    return head | root | ({"definitions": definitions} if definitions else {})


def files():
    settings = {
        role: {"partitions": 1 if role in SINGLE_PARTITION else DEFAULT_PARTITIONS, "config": dict(config)}
        for role, config in SETTINGS.items()
    }
    schemas = {
        f"schemas/{name}.json": json.dumps(schema_of(kind), indent=2) + "\n" for name, kind in TYPES.items()
    }
    return {"settings.yaml": f"# {NOTE}\n{yaml.safe_dump(settings, sort_keys=False)}", **schemas}


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
