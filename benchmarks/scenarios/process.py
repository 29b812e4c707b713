"""What the proxy's surroundings can do to it."""

import asyncio
import os
import re
import socket
import sys
import time
from contextlib import suppress

from benchmarks.client import Question, connected, require, user
from benchmarks.harness import Harness
from benchmarks.script import Script
from benchmarks.server import free_port


async def nobody_reads_stdout(harness: Harness, count: int) -> str:
    engine, port, pipe = await harness.engine(), free_port(), harness.folder / "unread"
    os.mkfifo(pipe)
    harness.stack.callback(os.close, os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
    command = [sys.executable, "-m", "proxy", "serve", "--upstream", engine.url, "--port", port]
    proxy = await harness.start("vlm-proxy", ["sh", "-c", 'exec "$@" >"$0" 2>&1', pipe, *command], port, "/readyz")
    async with connected(proxy) as client:
        await client.ask_all((Question.of(user("Hi")) for _ in range(count)), 16)
    dropped = re.search(r"^vlm_proxy_log_lines_dropped_total (\d+)", await proxy.get("/metrics") or "", re.MULTILINE)
    require(dropped and int(dropped[1]), "no line was counted as dropped")
    proxy.process.terminate()
    await asyncio.to_thread(proxy.process.wait, 30)
    return f"All answered. {int(dropped[1] if dropped else 0):,} lines are dropped and counted, and SIGTERM still works"


async def sigterm(harness: Harness, workers: int) -> str:
    proxy = await harness.proxy(await harness.engine(), "--workers", workers)
    async with connected(proxy) as client:
        stream = asyncio.ensure_future(client.ask(Question.of(user("Hi"), script=Script(chunks=80, gap=0.1))))
        await asyncio.sleep(3)  # By then the other workers have started too.
        proxy.process.terminate()
        started = time.monotonic()
        with suppress(ConnectionRefusedError):
            while not stream.done():
                socket.create_connection(("127.0.0.1", proxy.port), 5).close()
                await asyncio.sleep(0.05)
        seconds = time.monotonic() - started
        require(not stream.done(), "connections were accepted for as long as a request was open")
        await stream
    return f"New connections are refused after {seconds:.1f} s, and the open stream arrives whole"
