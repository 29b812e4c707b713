"""Which replica gets a request, and what happens when it fails."""

import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.engine import chunk, completion, refusal, stream
from tests.support.requests import assistant, image, user
from tests.support.servers import wait_for

BUSY = "The engine is currently busy and cannot accept new requests. Please try again later or on a different instance."


@pytest.fixture
def engines(engine_for):
    return [engine_for() for _ in range(3)]


@pytest.fixture
def balancing(proxy_to):
    def start(engines):
        proxy = proxy_to(models={"alias": {"upstreams": [engine.url for engine in engines]}})
        wait_for(lambda: proxy.get("/metrics").text.count('"} 1.0') == len(engines))  # All are healthy.
        return proxy

    return start


def counts(engines):
    return sorted(len(engine.requests) for engine in engines)


def test_a_conversation_stays_on_one_replica_through_any_proxy(balancing, engines):
    proxies, messages = [balancing(engines), balancing(engines[::-1])], [user(image(), "What is it?")]
    for turn in range(6):
        assert proxies[turn % 2].chat(*messages).status_code == 200
        messages += [assistant(), user("And?")]
    assert counts(engines) == [0, 0, 6]


def test_a_cache_key_decides_and_other_openings_spread(balancing, engines):
    proxy = balancing(engines)
    for number in range(6):
        proxy.chat(user(f"Question {number}"), prompt_cache_key="session")
    assert counts(engines) == [0, 0, 6]
    shades = iter(range(255))
    wait_for(lambda: proxy.chat(user(image(colour=(next(shades), 0, 0)), "Read this.")) and counts(engines)[0])


def test_an_overloaded_replica_is_passed_over(balancing, engines, stack):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: stream(chunk("a"), hang=True)
    for _ in range(6):
        stack.enter_context(proxy.create(user("Hi"), stream=True))
    assert counts(engines) == [0, 1, 5]


def test_a_sick_replica_is_ejected_after_three_failures_and_later_taken_back(balancing, engines, monkeypatch):
    monkeypatch.setattr("proxy.upstreams.health._TRIAL_STEPS", 3000)
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr("proxy.upstreams.health.time", clock)
    sick, proxy = engines[0], balancing(engines)
    sick.reply = lambda _: refusal("Sick.", 500)

    def failures():
        with ThreadPoolExecutor(8) as clients:
            return sum(clients.map(lambda number: proxy.chat(user(str(number))).status_code != 200, range(36)))

    assert (failures(), len(sick.requests)) == (3, 3)
    clock.now += 11
    assert failures() == 1
    clock.now += 11  # The second ejection lasts 20 s.
    assert failures() == 0
    sick.reply, clock.now = lambda _: completion(), clock.now + 11
    assert (failures(), len(sick.requests) > 5) == (0, True)


def test_the_last_replica_is_never_ejected(balancing, engines):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: refusal("Sick.", 503)
    assert {proxy.chat(user("Hi")).status_code for _ in range(12)} == {503}
    assert counts(engines) == [3, 3, 6]


@pytest.mark.parametrize(("reply", "streamed"), [(refusal(BUSY, 503), False), (refusal("Sick.", 500), True)])
def test_a_request_that_generated_nothing_goes_to_the_next_replica(balancing, engines, reply, streamed):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: reply if sum(counts(engines)) == 1 else stream(chunk("a", "stop"))
    assert (proxy.chat(user("Hi"), stream=streamed).status_code, counts(engines)) == (200, [0, 1, 1])


def test_a_request_that_fails_everywhere_ejects_no_more_than_its_own_replica(balancing, engines):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: refusal("The template raised.", 500)
    for _ in range(3):  # The official clients try this often.
        assert proxy.chat(user("Hi"), stream=True).status_code == 502
    healthy = re.findall(r"^vlm_proxy_replica_healthy.* (.*)", proxy.get("/metrics").text, re.MULTILINE)
    assert sorted(healthy) == ["0.0", "1.0", "1.0"]


def test_a_full_queue_that_is_reported_inside_a_stream_sends_the_request_on(balancing, engine_for):
    engines = [engine_for(kind="sglang") for _ in range(2)]
    proxy, full = balancing(engines), {"error": {"message": "The request queue is full.", "code": 503}}
    for engine in engines:
        engine.reply = lambda _: stream(full if sum(counts(engines)) == 1 else chunk("a", "stop"))
    assert (proxy.chat(user("Hi"), stream=True).status_code, counts(engines)) == (200, [1, 1])
