"""Long histories, which come back with every turn."""

import asyncio
import time
from statistics import mean

from aiohttp import web

from benchmarks import pictures
from benchmarks.client import Question, connected, cpu_ms_each, dialogue, require, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.script import Script
from benchmarks.server import free_port

_MEASURED_TURNS = 3


async def screenshots(harness: Harness, agents: int, images: int) -> str:
    """The agents take turns. Each resends its history, which ends with `images` screenshots, and adds a new one."""
    proxy = await harness.proxy(await harness.engine(), *ONE_MEGAPIXEL)
    histories = [
        [user("And now?", pictures.unseen(pictures.screenshot())) for _ in range(images)] for _ in range(agents)
    ]
    costs = [
        await cpu_ms_each(proxy, [Question.of(*dialogue(history[:length])) for history in histories])
        for length in range(images - _MEASURED_TURNS, images + 1)
    ]
    return f"{mean(costs[1:]) / 1000:.2f} s of CPU a turn, against {costs[0] / 1000:.2f} s with nothing cached"


async def one_url_hangs(harness: Harness, count: int) -> str:
    async def serve(request: web.Request) -> web.Response:
        if request.match_info["number"] == str(count - 1):
            await asyncio.sleep(60)
        return web.Response(body=pictures.photo((320, 240)))

    site, port = web.Application(), free_port()
    site.add_routes([web.get("/{number}", serve)])
    runner = web.AppRunner(site, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        proxy = await harness.proxy(await harness.engine(), "--allow-media-host", f"127.0.0.1:{port}")
        parts = [{"type": "image_url", "image_url": {"url": f"http://127.0.0.1:{port}/{n}"}} for n in range(count)]
        messages, script = dialogue([{"role": "user", "content": parts}, user("And now?")]), Script()
        question = Question(Question.of(*messages, script=script).body, script.pieces(4, count - 1)[0])
        waits = []
        async with connected(proxy) as client:
            for _ in range(2):
                started = time.monotonic()
                await client.ask(question)
                waits.append(time.monotonic() - started)
    finally:
        await runner.cleanup()
    require(waits[1] < waits[0] / 2, "the second turn waited for the URL again")
    return f"{count - 1} arrive. The first turn takes {waits[0]:.1f} s, and the next {waits[1]:.2f} s"
