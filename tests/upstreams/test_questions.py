"""The small requests with which the proxy finds out about an engine."""

import asyncio
from contextlib import aclosing

from proxy.upstreams.client import Connections


def test_a_question_is_asked_again_if_the_engine_closes_the_connection_on_it():
    answers = iter([b"", b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}"])

    async def serve(reader, writer):
        await reader.readuntil(b"}")
        writer.write(next(answers))
        writer.close()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, aclosing(Connections()) as connections:
            client = connections.client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", None)
            return await client.query("/tokenize", {}, {"prompt": "Hello"})

    assert asyncio.run(ask()) == (200, {})
