"""How to reach a Kafka cluster, and what our topics are called on it."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from tracker.model.alerts import AlertType
from tracker.model.errors import UserError


@dataclass(frozen=True)
class Cluster:
    brokers: str
    tls: bool = False
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    # SASL without TLS exposes credentials and data, so it has to be asked for.
    sasl_plaintext: bool = False

    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.tls_ca or self.tls_cert or (self.sasl_username and not self.sasl_plaintext)):
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key)
        except OSError as error:
            raise UserError(f"cannot load the TLS certificates: {error}") from None
        return context

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that every aiokafka client takes."""
        from tracker.stream.connections import mend_connections

        mend_connections()
        context = self.ssl_context()
        protocol = "SSL" if context else "PLAINTEXT"
        options = {"bootstrap_servers": self.brokers.split(","), "ssl_context": context}
        if not self.sasl_username:
            return {**options, "security_protocol": protocol}
        if self.sasl_password is None:
            raise UserError("--sasl-username needs a password: set FRESHNESS_SASL_PASSWORD")
        return {
            **options,
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": self.sasl_mechanism or "PLAIN",
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password,
        }

    @asynccontextmanager
    async def explaining_errors(self) -> AsyncIterator[None]:
        """For commands that end when Kafka fails: says what failed in place of a traceback."""
        from aiokafka.errors import KafkaConnectionError, KafkaError, KafkaTimeoutError

        try:
            yield
        except KafkaConnectionError as error:
            hint = "check the address, and the TLS and SASL options"
            cause = await self._connection_failure() or error
            raise UserError(f"cannot connect to Kafka at {self.brokers}: {hint} ({cause})") from None
        except KafkaTimeoutError as error:
            raise UserError(f"Kafka at {self.brokers} stopped answering ({error})") from None
        except KafkaError as error:
            raise UserError(f"Kafka at {self.brokers} refused: {error}") from None

    async def _connection_failure(self) -> str | None:
        """aiokafka raises the same error for a wrong address, certificate or password, so try once more."""
        from aiokafka.conn import collect_hosts, create_conn
        from aiokafka.errors import KafkaError

        options = self.client_options()
        host, port, _ = collect_hosts(options.pop("bootstrap_servers"), randomize=False)[0]
        try:
            async with asyncio.timeout(2):
                (await create_conn(host, port, **options)).close()
        except (OSError, KafkaError) as error:
            return str(error)
        return None


@dataclass(frozen=True)
class Topics:
    app_id: str
    runs: str
    landings: str
    lineage: str
    commands: str
    alerts: str
    rejected: str
    changelog: str
    routes: Mapping[AlertType, str]

    @classmethod
    def of(
        cls, app_id: str = "freshness", routes: Mapping[AlertType, str] | None = None, **names: str | None
    ) -> "Topics":
        roles = ("runs", "landings", "lineage", "commands", "alerts", "rejected", "changelog")
        chosen = {role: names.get(role) or f"{app_id}.{role}" for role in roles}
        return cls(app_id=app_id, routes=routes or {}, **chosen)

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([self.runs, self.landings, self.lineage, self.commands]))

    @property
    def alert_topics(self) -> list[str]:
        return list(dict.fromkeys([self.alerts, *self.routes.values()]))
