import asyncio

import pytest

from proxy.core.errors import ProxyError
from proxy.core.memory import MemoryLimiter


def test_bytes_in_flight_are_bounded_with_a_short_wait():
    async def scenario():
        limiter = MemoryLimiter(100, timeout=0.05, exempt=0)
        with limiter.reserve() as first, limiter.reserve() as second:
            await first.add(80)
            with pytest.raises(ProxyError) as refused:
                await second.add(30)
            assert (refused.value.status, refused.value.code) == (503, "overloaded")
            asyncio.get_running_loop().call_soon(first.release)
            await second.add(30)
            await second.add(200)  # alone, it has nothing to wait for
        assert limiter.free == 100
        limiter = MemoryLimiter(100, timeout=0.05, exempt=10)
        with limiter.reserve() as upload, limiter.reserve() as text:
            await upload.add(110)
            await text.add(10)
            assert (limiter.free, text.held) == (0, 0)

    asyncio.run(scenario())


def test_half_read_bodies_do_not_starve_one_another():
    async def upload(limiter):
        with limiter.reserve() as lease:
            for _ in range(20):
                await lease.add(1)
                await asyncio.sleep(0)

    async def scenario():
        limiter = MemoryLimiter(100, timeout=3600, exempt=0)
        uploads = asyncio.gather(*(upload(limiter) for _ in range(20)), return_exceptions=True)
        outcomes = await asyncio.wait_for(uploads, 20)
        assert outcomes.count(None) >= 5  # as many as fit at once
        assert {outcome.code for outcome in outcomes if outcome} == {"overloaded"}
        assert limiter.free == 100

    asyncio.run(scenario())
