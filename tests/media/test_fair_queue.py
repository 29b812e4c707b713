import asyncio
import random
from collections import Counter

from proxy.media.fair_queue import FairQueue


class Jobs:
    """Jobs that run until they are ended. The first letter of a job's name is its client."""

    def __init__(self, capacity):
        self.queue, self.tasks, self.running = FairQueue(capacity), {}, {}

    async def start(self, **amounts):
        for name, amount in amounts.items():
            self.tasks[name] = asyncio.create_task(self._run(name, amount))
        return await self._settled()

    async def end(self, *names):
        for name in names:
            self.tasks.pop(name).cancel()
        return await self._settled()

    async def _run(self, name, amount):
        async with self.queue.taking(name[0], amount):
            self.running[name] = amount
            try:
                await asyncio.Event().wait()
            finally:
                del self.running[name]

    async def _settled(self):
        for _ in range(3):
            await asyncio.sleep(0)
        return set(self.running)


def test_clients_take_turns():
    async def scenario():
        jobs = Jobs(1)
        assert await jobs.start(a1=1, z1=1, a2=1, a3=1, a4=1, b1=1, b2=1) == {"a1", "z1"}
        for ended, begun in [("a1", "a2"), ("a2", "b1"), ("b1", "a3"), ("a3", "b2"), ("b2", "a4")]:
            assert await jobs.end(ended) == {begun, "z1"}

    asyncio.run(scenario())


def test_a_large_job_that_waits_holds_up_no_other_client_and_still_gets_its_turn():
    async def scenario():
        jobs = Jobs(50)
        assert await jobs.start(a1=12, b1=120, c1=12, a2=12, c2=12) == {"a1", "c1"}
        assert await jobs.end("a1") == {"b1", "c1"}

    asyncio.run(scenario())


def test_the_bounds_hold_and_nothing_is_lost_however_jobs_come_and_go():
    async def scenario():
        jobs, chance = Jobs(8), random.Random(0)
        for number in range(2000):
            if len(jobs.tasks) > chance.randrange(12):
                await jobs.end(*chance.sample(sorted(jobs.tasks), min(2, len(jobs.tasks))))
            else:
                await jobs.start(**{f"{chance.choice('abc')}{number}": chance.choice([1, 1, 2, 5, 8])})
            held = sum((Counter({name[0]: amount}) for name, amount in jobs.running.items()), Counter())
            assert held.total() <= 10
            assert max(held.values(), default=0) <= 8
            assert bool(jobs.running) == bool(jobs.tasks)
        await jobs.end(*jobs.tasks)
        assert await jobs.start(a=8, b=2) == {"a", "b"}

    asyncio.run(scenario())
