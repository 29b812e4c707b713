import asyncio

import pytest

from proxy.core.errors import ProxyError
from proxy.core.memory import MemoryLimiter


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def waiting(reservation, amount):
    task = asyncio.ensure_future(reservation.add(amount))
    await settle()
    assert not task.done()
    return task


def test_a_request_waits_until_there_is_room_and_text_does_not():
    async def scenario():
        limiter = MemoryLimiter(100, exempt=10)
        with limiter.reserve() as first, limiter.reserve() as second, limiter.reserve() as text:
            await first.add(90)
            task = await waiting(second, 40)
            await text.add(10)
            assert (limiter.held, limiter.queued) == (80, 1)
            first.release()
            await task
            await second.add(200)  # Alone, it has nothing to wait for.
        assert (limiter.held, limiter.queued) == (0, 0)

    asyncio.run(scenario())


@pytest.mark.parametrize("declared", [0, 20])
def test_half_read_bodies_all_finish_and_exceed_the_limit_by_one_at_most(declared):
    limiter, peaks = MemoryLimiter(100, exempt=0), []

    async def upload():
        with limiter.reserve(expected=declared) as reservation:
            for _ in range(10):
                await asyncio.gather(reservation.add(1), reservation.add(1))
                peaks.append(limiter.held)

    async def scenario():
        await asyncio.wait_for(asyncio.gather(*(upload() for _ in range(60))), 20)

    asyncio.run(scenario())
    assert (len(peaks), limiter.held) == (600, 0)
    assert 80 <= max(peaks) <= 120


def test_a_request_that_waits_in_several_tasks_is_not_stuck_behind_one_that_needs_its_memory():
    async def scenario():
        limiter = MemoryLimiter(100, exempt=0)
        await (holder := limiter.reserve()).add(100)
        with limiter.reserve() as several:
            first = await waiting(several, 60)
            between = await waiting(limiter.reserve(), 60)
            second = await waiting(several, 10)
            holder.release()
            await asyncio.wait_for(asyncio.gather(first, second), 5)
        await between

    asyncio.run(scenario())


def test_keys_and_sizes_take_turns():
    limiter, order = MemoryLimiter(100, exempt=0), []

    async def upload(key, declared):
        with limiter.reserve(key, declared) as reservation:
            await reservation.add(60)
            order.append((key, declared))
            await settle()

    async def scenario():
        await asyncio.gather(*(upload("batch", 60) for _ in range(9)), upload("other", 60), upload("batch", 3))

    asyncio.run(scenario())
    assert order[2:4] == [("other", 60), ("batch", 3)]


def test_a_full_queue_refuses_the_client_that_filled_it():
    async def scenario():
        limiter = MemoryLimiter(100, max_queued=3, exempt=0)
        await (holder := limiter.reserve()).add(100)
        *batch, last = [await waiting(limiter.reserve("batch"), 10) for _ in range(3)]
        bystander = await waiting(limiter.reserve("bystander"), 10)
        with pytest.raises(ProxyError, match="--max-queued") as refused:
            await last
        assert (refused.value.status, refused.value.code) == (503, "overloaded")
        batch[0].cancel()
        holder.release()
        await asyncio.gather(batch[1], bystander)
        assert (limiter.held, limiter.queued) == (20, 0)

    asyncio.run(scenario())


def test_a_queue_that_does_not_move_is_given_up_on_and_the_callers_clock_stands_still(monkeypatch):
    monkeypatch.setattr("proxy.core.memory.LONGEST_WAIT", 0.05)

    async def scenario():
        limiter = MemoryLimiter(100, exempt=0)
        await limiter.reserve().add(100)
        with pytest.raises(ProxyError, match="waited"):
            async with asyncio.timeout(0.01) as clock:
                await limiter.reserve().add(1, clock)

    asyncio.run(scenario())


def test_small_requests_borrow_while_large_ones_fill_the_limit_and_no_client_takes_all():
    async def scenario():
        limiter = MemoryLimiter(100, exempt=0, reserve=20)
        await limiter.reserve("documents").add(150)
        await (first := limiter.reserve("photos", 8)).add(8)
        second = await waiting(limiter.reserve("photos", 8), 8)
        await waiting(limiter.reserve("large", 11), 1)
        await limiter.reserve("other", 8).add(8)
        first.release()
        await second
        assert (limiter.held, limiter.borrowed) == (150, 16)

    asyncio.run(scenario())
