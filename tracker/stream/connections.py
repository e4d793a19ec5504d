"""Makes aiokafka's connections work under uvloop when a socket breaks."""

from functools import cache
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError


@cache
def mend_connections() -> None:
    """A write to a socket that has just broken raises RuntimeError in uvloop, and aiokafka expects OSError.

    That would end a client's background tasks for good. It has no way to choose the connection's class.
    """
    original = AIOKafkaConnection.send

    def send(connection: Any, request: Any, expect_response: bool = True) -> Any:
        try:
            return original(connection, request, expect_response)
        except RuntimeError as error:
            if connection._writer is None or not connection._writer.is_closing():
                raise
            connection.close(reason=CloseReason.CONNECTION_BROKEN)
            raise KafkaConnectionError(f"Connection at {connection.host}:{connection.port} broken") from error

    AIOKafkaConnection.send = send
