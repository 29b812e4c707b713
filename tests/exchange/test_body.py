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
from proxy.core.memory import MIB
from proxy.exchange.spool import Spool
from tests.support.engine import completion, refusal
from tests.support.files import flag
from tests.support.requests import assistant, data_url, encoded, image_part, user
from tests.support.routes import body_for
from tests.support.servers import wait_for

_WAITING = ThreadPoolExecutor(8)


@pytest.fixture(autouse=True)
def _delivered_at_once(monkeypatch):
    monkeypatch.setattr("proxy.exchange.body.IDLE_SECONDS", 0.01)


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


@pytest.mark.parametrize("cause", ["limit", "folder"])
def test_a_request_that_cannot_be_spooled_stays_in_memory(monkeypatch, tmp_path, caplog, cause):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    spool = Spool(0 if cause == "limit" else MIB)
    assert (asyncio.run(spool.write([b"request"], 7)), spool.used) == (None, 0)
    assert ("cannot be written" in caplog.text) == (cause == "folder")


def test_another_keys_photo_does_not_wait_for_documents_that_fill_the_memory(start, release, clients):
    proxy, engine = start(max_inflight_mib=8, api_key=["scanner", "other"])
    page = Held(release, JSONResponse(completion()))
    engine.reply = lambda body: completion() if body["messages"][0]["content"][-1]["text"] == "Quick" else page
    body = {"messages": [user(scan(7 * MIB), "Read it.")], "vlm_proxy": {"split": "pages"}}
    documents = clients.map(lambda _: proxy.post(json=body, headers={"x-api-key": "scanner"}).status_code, range(3))
    wait_for(lambda: engine.open_requests and gauge(proxy, "queued_requests"))
    assert proxy.chat(user(scan(MIB // 2), "Quick"), headers={"x-api-key": "other"}).status_code == 200
    assert gauge(proxy, "queued_requests")
    release.set()
    assert list(documents) == [200] * 3
