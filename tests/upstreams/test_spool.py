"""Requests that an engine holds for long take no memory, and can still be retried."""

import asyncio
import gc
import json
import random
import re
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import JSONResponse, Response

from proxy.core.conversation import Route
from proxy.core.memory import MIB, MemoryLimiter
from proxy.upstreams.backlog import Backlog
from proxy.upstreams.spool import HeldRequest, Spool
from tests.support.engine import Engine, completion, refusal
from tests.support.files import flag
from tests.support.requests import assistant, data_url, encoded, image_part, user
from tests.support.routes import body_for
from tests.support.servers import serving, wait_for

_WAITING = ThreadPoolExecutor(8)


@pytest.fixture(autouse=True)
def _delivered_at_once(monkeypatch):
    monkeypatch.setattr("proxy.upstreams.client._CROSSING_SECONDS", 0.01)
    monkeypatch.setattr("proxy.upstreams.backlog._PATIENCE_SECONDS", 0.01)


class Held(Response):
    """A reply that waits for an event."""

    def __init__(self, event, reply):
        self.event, self.reply = event, reply

    async def __call__(self, *arguments):
        await asyncio.get_running_loop().run_in_executor(_WAITING, self.event.wait, 60)
        await self.reply(*arguments)


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def clients(release):
    with ThreadPoolExecutor(8) as pool:
        yield pool
        release.set()


def scan(size=MIB):
    return image_part(data_url(encoded(flag()) + random.Random(0).randbytes(size)))


def gauge(proxy, name):
    return float(re.search(rf"^vlm_proxy_{name} (.*)", proxy.get("/metrics").text, re.MULTILINE)[1])


def is_spooled(proxy):
    return gauge(proxy, 'held_bytes{place="spool"}') and not gauge(proxy, 'held_bytes{place="memory"}')


def test_more_calls_than_fit_the_memory_all_reach_the_engine(start, release, clients):
    proxy, engine = start(max_inflight_mib=1)
    engine.reply = lambda _: Held(release, JSONResponse(completion()))
    answers = clients.map(lambda _: proxy.chat(user(scan())).status_code, range(6))
    wait_for(lambda: engine.open_requests == 6)
    release.set()
    assert list(answers) == [200] * 6
    wait_for(lambda: gauge(proxy, 'held_bytes{place="spool"}') == 0)


@pytest.mark.parametrize("case", [Route.CHAT, Route.MESSAGES, Route.RESPONSES, "batch", "escaped", "observe_only"])
def test_spooling_really_frees_the_memory(start, release, clients, stack, case):
    proxy, engine = start(max_inflight_mib=1, cache_mib=1, observe_only=case == "observe_only")
    received, route = threading.Event(), case if isinstance(case, Route) else Route.CHAT

    async def forgetful(request, send):
        while (await request.receive()).get("more_body"):
            pass
        received.set()
        await Held(release, JSONResponse(completion()))(request.scope, request.receive, send)

    engine._chat = forgetful
    body = {"model": "alias", **body_for(route, [user(scan(4 * MIB))])}
    if case == "batch":
        route, body["messages"] = Route.CHAT_BATCH, [body["messages"]]
    content = json.dumps(body).replace("/", "\\/" if case == "escaped" else "/").encode()
    tracemalloc.start()
    stack.callback(tracemalloc.stop)
    gc.disable()  # The memory must not wait for a collection.
    stack.callback(gc.enable)
    answer = clients.submit(proxy.post, route, content=content)
    wait_for(lambda: received.is_set() and is_spooled(proxy))
    wait_for(lambda: tracemalloc.get_traced_memory()[0] < 3 * MIB)
    release.set()
    assert answer.result().status_code == 200


def test_a_spooled_request_is_retried_under_the_limit_that_the_engine_reports(start, release, clients):
    proxy, engine = start(max_inflight_mib=1)
    too_many = Held(release, refusal("At most 1 image(s) may be provided in one prompt."))
    engine.reply = lambda _: too_many if len(engine.requests) == 1 else completion()
    answer = clients.submit(proxy.chat, user(scan()), assistant(), user(newest := scan(MIB + 1)))
    wait_for(lambda: is_spooled(proxy))
    release.set()
    assert (answer.result().status_code, engine.raw[-1].count(b"base64,")) == (200, 1)
    assert engine.last["messages"][-1]["content"] == [newest]


@pytest.fixture
def frozen_url(folders, stack, release):
    """An engine that reads no chat until it is released."""
    frozen = Engine(folders / "qwen")
    answer_when_thawed = frozen._chat

    async def unread(request, send):
        await Held(release, lambda *_: answer_when_thawed(request, send))()

    frozen._chat = unread
    return stack.enter_context(serving(frozen))


def test_an_engine_that_stops_reading_leaves_memory_for_others(proxy_to, engine_for, frozen_url, release, clients):
    models = {"frozen": {"upstreams": [frozen_url]}}
    proxy, large = proxy_to(engine_for().url, models=models, max_inflight_mib=20), scan(12 * MIB)
    answers = clients.map(lambda _: proxy.chat(user(large), model="frozen").status_code, range(3))
    wait_for(lambda: gauge(proxy, 'held_bytes{place="spool"}') > 24 * MIB)
    assert proxy.chat(user(scan())).status_code == 200
    release.set()
    assert list(answers) == [200] * 3


def test_a_burst_that_waited_for_a_trial_does_not_all_go_to_an_engine_that_stops_reading(
    proxy_to, engine_for, frozen_url, release, clients, monkeypatch
):
    monkeypatch.setattr("proxy.upstreams.health._TRIAL_STEPS", 200)
    monkeypatch.setattr("proxy.upstreams.affinity.score", lambda _, url: url != frozen_url)
    models = {"alias": {"upstreams": [frozen_url, engine_for().url]}}
    proxy, large = proxy_to(models=models, max_inflight_mib=60), scan(12 * MIB)
    wait_for(lambda: proxy.get("/metrics").text.count('"} 1.0') == 2)  # Both are healthy.
    answers = clients.map(lambda _: proxy.chat(user(large)).status_code, range(4))
    wait_for(lambda: gauge(proxy, 'held_bytes{place="spool"}') > 12 * MIB)
    release.set()
    assert list(answers) == [200] * 4


def test_a_client_that_leaves_a_full_backlog_makes_room_for_only_one_other(monkeypatch):
    monkeypatch.setattr("proxy.upstreams.backlog._GAP_SECONDS", 0)

    async def scenario():
        backlog, sent = Backlog(10), []

        async def send(number):
            if backlog.is_full:
                await backlog.wait_for_room(lambda: None)
            with backlog.counting(11):
                sent.append(number)
                await asyncio.Event().wait()

        tasks = [asyncio.create_task(send(number)) for number in range(4)]
        for leaving in range(3):
            for _ in range(20):
                await asyncio.sleep(0)
            assert (sent, backlog.queued) == ([*range(leaving + 1)], 3 - leaving)
            tasks[leaving].cancel()

    asyncio.run(scenario())


@pytest.mark.parametrize("cause", ["limit", "folder"])
def test_a_request_that_cannot_be_spooled_stays_in_memory(monkeypatch, tmp_path, caplog, cause):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))

    async def scenario():
        limiter, spool = MemoryLimiter(100, exempt=0), Spool(0 if cause == "limit" else MIB)
        await (reservation := limiter.reserve()).add(90)
        held = HeldRequest("request", reservation, spool)
        held.set_aside()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return limiter.held, spool.used, await held.get()

    assert asyncio.run(scenario()) == (90, 0, "request")
    assert ("cannot be written" in caplog.text) == (cause == "folder")
