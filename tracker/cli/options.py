"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from datetime import UTC, datetime
from functools import wraps
from inspect import isfunction
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from tracker.model.alerts import AlertType
from tracker.model.times import EARLIEST_MS, LATEST_MS, parse_duration, to_ms

Handler = Callable[..., Any]
Decorator = Callable[[Handler], Handler]


class _Parsed(click.ParamType):
    """click's own wrapper for a function drops the reason that it gives."""

    def __init__(self, parse: Callable[[str], Any]) -> None:
        self.name = parse.__name__.strip("_")
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def option(flag: str, *names: str, **settings: Any) -> Decorator:
    """A click option that also reads FRESHNESS_<OPTION>."""
    variable = "FRESHNESS_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    if isfunction(settings.get("type")):
        settings["type"] = _Parsed(settings["type"])
    return click.option(flag, *names, envvar=variable, **{"show_default": True, **settings})


def stack(*decorators: Decorator) -> Decorator:
    def decorate(handler: Handler) -> Handler:
        for decorator in reversed(decorators):
            handler = decorator(handler)
        return handler

    return decorate


def instant(text: str) -> int:
    """Epoch milliseconds or ISO 8601; UTC unless it has an offset."""
    if text.isdecimal():
        if not EARLIEST_MS <= int(text) <= LATEST_MS:
            raise ValueError(f"{text} is not a time in epoch milliseconds")
        return int(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither epoch milliseconds nor an ISO 8601 time") from None
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def duration(text: str) -> int:
    return parse_duration(text)


def contracts_option(*, required: bool = True) -> Decorator:
    kind = click.Path(exists=True, path_type=Path)
    about = "A contract file or folder. May repeat."
    return option("--contracts", "contract_paths", type=kind, multiple=True, required=required, help=about)


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"{text!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def listen_option(default: str = "127.0.0.1:6066") -> Decorator:
    return option("--listen", type=host_and_port, default=default, metavar="HOST:PORT")


def shards_option() -> Decorator:
    about = "Partitions of new topics. The changelog's are the most workers that can share the pipelines."
    return option("--shards", type=click.IntRange(1, 256), default=4, help=about)


def format_option(*formats: str) -> Decorator:
    choices = formats or ("table", "json", "csv")
    return option("--format", "output_format", type=click.Choice(choices), default=choices[0])


def _is_overruled(name: str, rival: str) -> bool:
    """Of --url and --broker, the one that was typed wins over one from the environment."""
    source = click.get_current_context().get_parameter_source
    return source(name) is ParameterSource.ENVIRONMENT and source(rival) is ParameterSource.COMMANDLINE


def api_options(handler: Handler) -> Handler:
    """Gives the handler `api`: a `TrackerApi`, or None without --url."""

    @option("--url", help="A running tracker, such as http://127.0.0.1:6066.")
    @option("--token", help="Its API token. Prefer FRESHNESS_TOKEN.")
    @wraps(handler)
    def with_api(url: str | None, token: str | None, **rest: Any) -> Any:
        if url is None or _is_overruled("url", "brokers"):
            return handler(api=None, **rest)
        from tracker.web.client import TrackerApi

        return handler(api=TrackerApi(url, token), **rest)

    return with_api


def _route(text: str) -> tuple[str, str]:
    alert_type, _, topic = text.partition("=")
    if alert_type not in get_args(AlertType) or not topic:
        raise ValueError(f"write TYPE=TOPIC, with a type out of {', '.join(get_args(AlertType))}")
    return alert_type, topic


def kafka_options(handler: Handler) -> Handler:
    """Gives the handler `topics`, and `cluster`, which is None without --broker."""
    file = click.Path(exists=True, dir_okay=False)
    mechanisms = click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], case_sensitive=False)

    @option("--broker", "brokers", metavar="HOST:PORT", help="Kafka bootstrap servers, comma-separated.")
    @option("--app-id", default="freshness", help="The consumer group, and the prefix of every topic.")
    @option("--runs-topic", help="Default: APP_ID.runs.")
    @option("--landings-topic", help="Default: APP_ID.landings.")
    @option("--lineage-topic", help="OpenLineage events. Default: APP_ID.lineage.")
    @option("--alerts-topic", help="Default: APP_ID.alerts.")
    @option("--route", type=_route, multiple=True, metavar="TYPE=TOPIC", help="A topic for one alert type.")
    @option("--tls", is_flag=True, help="Connect with TLS. Implied by the other TLS and SASL options.")
    @option("--tls-ca", type=file, help="CA certificates (PEM) in place of the system's.")
    @option("--tls-cert", type=file, help="Client certificate (PEM), for mutual TLS.")
    @option("--tls-key", type=file, help="Its key, if in a file of its own.")
    @option("--sasl-mechanism", type=mechanisms, default="PLAIN")
    @option("--sasl-username")
    @option("--sasl-password", help="Prefer FRESHNESS_SASL_PASSWORD.")
    @option("--sasl-plaintext", is_flag=True, help="Use SASL without TLS.")
    @wraps(handler)
    def with_kafka(app_id: str, route: tuple[tuple[AlertType, str], ...], **rest: Any) -> Any:
        from tracker.stream.cluster import Cluster, Topics

        names = {role: rest.pop(f"{role}_topic") for role in ("runs", "landings", "lineage", "alerts")}
        settings = {each.name: rest.pop(each.name) for each in fields(Cluster)}
        cluster = Cluster(**settings) if settings["brokers"] and not _is_overruled("brokers", "url") else None
        return handler(cluster=cluster, topics=Topics.of(app_id, dict(route), **names), **rest)

    return with_kafka


def require_one(**sources: object) -> None:
    """Refuse unless exactly one of the named sources was given."""
    if sum(bool(source) for source in sources.values()) != 1:
        names = [name.upper() if name == "files" else f"--{name}" for name in sources]
        raise click.UsageError(f"give exactly one of {', '.join(names)}")
