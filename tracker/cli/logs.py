"""Logs go to stderr, as text or as JSON Lines."""

import logging
from functools import wraps
from typing import Any

import click
import orjson

from tracker.cli.options import Handler, option
from tracker.model.times import format_time


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": format_time(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(entry).decode()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    if record.name.startswith("tracker"):
        return True
    # The producer warns of each retry, and a transaction that follows closely on another is often retried.
    return record.levelno >= (
        logging.ERROR if record.name.startswith("aiokafka.producer") else logging.WARNING
    )


def log_options(handler: Handler) -> Handler:
    @option("--log-format", type=click.Choice(["text", "json"]), default="text")
    @option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
    @wraps(handler)
    def with_logs(log_format: str, log_level: str, **rest: Any) -> Any:
        stream = logging.StreamHandler()
        text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
        stream.setFormatter(JsonFormatter() if log_format == "json" else text)
        # Libraries stay at warnings whatever the level: their debug output includes credentials and URLs.
        stream.addFilter(_is_worth_logging)
        logging.basicConfig(level=logging.WARNING, handlers=[stream], force=True)
        logging.getLogger("tracker").setLevel(log_level.upper())
        return handler(**rest)

    return with_logs
