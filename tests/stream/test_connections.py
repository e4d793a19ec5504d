import asyncio

import pytest
import uvloop
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from tracker.stream.cluster import Cluster


def test_a_request_on_a_socket_that_has_just_broken_is_a_connection_error(broker):
    async def request():
        options = Cluster(broker).client_options()
        host, port = options.pop("bootstrap_servers")[0].split(":")
        connection = await create_conn(host, int(port), **options)
        connection._writer.transport.abort()
        # One turn of the loop: uvloop has closed the socket, and aiokafka has not heard of it.
        await asyncio.sleep(0)
        assert connection._writer is not None
        with pytest.raises(KafkaConnectionError):
            await connection.send(MetadataRequest([]))
        assert not connection.connected()

    uvloop.run(request())
