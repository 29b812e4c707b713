"""Which replica gets a request, and what happens when it fails."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from starlette.responses import Response, StreamingResponse

from tests.support.engine import Engine, chunk, completion, refusal, stream, streamed_text
from tests.support.requests import assistant, fixes_of, image, user
from tests.support.servers import serving, wait_for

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


BROKEN = Response(b"{", headers={"content-length": "9"})


def healthy(proxy):
    return re.findall(r"^vlm_proxy_replica_healthy.* (.*)", proxy.get("/metrics").text, re.MULTILINE).count("1.0")


@pytest.mark.parametrize(("sickness", "failing"), [(refusal("Sick.", 500), 0), (BROKEN, 1)])
def test_a_sick_replica_is_ejected_after_three_failures_and_later_taken_back(
    balancing, engines, monkeypatch, sickness, failing
):
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr("proxy.upstreams.health.time", clock)
    sick, proxy = engines[0], balancing(engines)
    sick.reply = lambda _: sickness

    def failures_and_calls():
        sick.requests.clear()
        return sum(proxy.chat(user(str(number))).status_code != 200 for number in range(48)), len(sick.requests)

    assert failures_and_calls() == (3 * failing, 3)
    clock.now += 11
    assert failures_and_calls() == (failing, 1)
    clock.now += 11  # The second ejection lasts 20 s.
    assert failures_and_calls() == (0, 0)
    sick.reply, clock.now = lambda _: completion(), clock.now + 11
    assert (failures_and_calls()[0], len(sick.requests) > 3) == (0, True)


def broken_halfway(_):
    async def events():
        yield f"data: {json.dumps(chunk('So far'))}\n\n"
        await asyncio.sleep(0.01)
        raise ConnectionResetError

    return StreamingResponse(events(), media_type="text/event-stream")


@pytest.mark.parametrize("streamed", [False, True])
def test_a_replica_that_breaks_off_its_answers_is_ejected(balancing, engines, streamed):
    proxy = balancing(engines)
    engines[0].reply = broken_halfway
    for number in range(48):
        proxy.chat(user(str(number)), stream=streamed)
    assert len(engines[0].requests) == 3


def test_requests_of_one_length_without_a_conversation_count_one_by_one(balancing, engines):
    proxy = balancing(engines)
    engines[0].reply = lambda _: BROKEN
    for number in range(30):
        proxy.post("/v1/embeddings", json={"model": "alias", "input": f"item {number:02}"})
    assert len(engines[0].requests) == 3


def test_a_conversation_that_keeps_failing_moves_on_only_after_a_while(balancing, engines, monkeypatch):
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr("proxy.upstreams.health.time", clock)
    proxy, messages = balancing(engines), [user("Hi")]
    proxy.chat(*messages)
    max(engines, key=lambda engine: len(engine.requests)).reply = lambda _: BROKEN
    statuses = []
    for seconds in (0, 0, 0, 0, 20, 20, 0):
        clock.now += seconds
        messages.append(user("Try again."))
        statuses.append(proxy.chat(*messages).status_code)
    assert statuses == [503] * 6 + [200]


def test_the_last_replica_is_never_ejected(balancing, engines):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: BROKEN
    assert {proxy.chat(user(str(number))).status_code for number in range(30)} == {503}
    assert healthy(proxy) == 1


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("reply", [refusal(BUSY, 503), refusal("Sick.", 503), refusal("Sick.", 500)])
def test_a_server_error_before_any_output_goes_to_the_next_replica(balancing, engines, reply, streamed):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: reply if sum(counts(engines)) == 1 else stream(chunk("a", "stop"))
    assert (proxy.chat(user("Hi"), stream=streamed).status_code, counts(engines)) == (200, [0, 1, 1])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("reply", "calls"), [(refusal("Internal server error", 500), 2), (BROKEN, 1)])
def test_a_request_that_fails_everywhere_takes_few_calls_and_ejects_no_replica(
    balancing, engines, reply, calls, streamed
):
    proxy = balancing(engines)
    for engine in engines:
        engine.reply = lambda _: reply
    for tries in range(1, 7):
        assert proxy.chat(user(image(), "Hi"), stream=streamed).status_code in (502, 503)
        assert sum(counts(engines)) == tries * calls
    assert healthy(proxy) == 3


def test_a_prompt_goes_to_the_replica_that_it_fits_untouched(balancing, engine_for):
    short, long = engine_for(context=2048), engine_for(context=8192)
    proxy = balancing([short, long])
    for number in range(8):
        assert proxy.chat(user(f"{number} " + "a " * 3000)).status_code == 200
        assert not fixes_of(proxy.chat(user(str(number), image(1500, 1500))))
    assert (len(short.requests), len(long.requests)) == (0, 16)
    questions = map(str, range(10_000))
    wait_for(lambda: proxy.chat(user(next(questions))) and short.requests)


def test_a_server_error_does_not_send_a_request_to_a_shorter_context(balancing, engine_for):
    short, long = engine_for(context=2048), engine_for(context=8192)
    proxy = balancing([short, long])
    long.reply = lambda _: refusal("Sick.", 500) if len(long.requests) % 2 else completion()
    for number in range(6):
        reply = proxy.chat(user(str(number), image(1500, 1500)))
        assert (reply.status_code, bool(fixes_of(reply))) == (200, False)


def test_a_resize_that_the_context_did_not_cause_stays_on_its_replica(proxy_to, engine_for):
    short, long = engine_for(context=8192), engine_for(context=32768)
    proxy = proxy_to(models={"alias": {"upstreams": [short.url, long.url]}}, max_image_tokens=256)
    wait_for(lambda: healthy(proxy) == 2)
    for number in range(24):
        proxy.chat(user(str(number), image(600, 600)))
    assert short.requests


class Freezing(Engine):
    is_frozen = False

    async def describe(self, path, body):
        await asyncio.sleep(5 if self.is_frozen else 0)
        return await super().describe(path, body)


@pytest.mark.parametrize("reply", [None, stream(chunk("So far"), hang=True)])
def test_a_frozen_replica_is_noticed_and_its_requests_end(stack, folders, proxy_to, reply):
    engine = Freezing(folders / "qwen")
    proxy = proxy_to(stack.enter_context(serving(engine)), health_timeout=1)

    def freeze(_):
        engine.is_frozen = True
        return reply

    engine.reply = freeze
    assert "engine_timeout" in proxy.chat(user("Hi"), stream=True).text
    assert (proxy.answers("/readyz"), proxy.chat(user("Hi")).status_code) == (False, 503)
    engine.is_frozen = False
    wait_for(lambda: proxy.answers("/readyz"))


def test_a_replica_stays_frozen_over_a_reload(stack, folders, proxy_to, tmp_path, caplog):
    caplog.set_level("INFO")
    engine, file = Freezing(folders / "qwen"), tmp_path / "proxy.yaml"
    file.write_text(f"upstream: {stack.enter_context(serving(engine))}\nhealth_timeout: 1\n")
    proxy = proxy_to(config=file)
    engine.is_frozen = True
    wait_for(lambda: not proxy.answers("/readyz"))
    file.write_text(file.read_text() + "max_image_tokens: 900\n")
    wait_for(lambda: "is reloaded" in caplog.text)
    assert (proxy.chat(user("Hi")).status_code, engine.requests) == (503, [])


@pytest.mark.parametrize("kind", ["vllm", "other"])
def test_an_engine_that_still_writes_or_may_be_a_simple_server_is_not_frozen(stack, folders, proxy_to, kind):
    engine = Freezing(folders / "qwen", kind)
    proxy = proxy_to(stack.enter_context(serving(engine)), health_timeout=1)

    async def slowly():
        engine.is_frozen = True
        for _ in range(40):
            await asyncio.sleep(0.05)
            if kind == "vllm":
                yield ": still working\n\n"
        engine.is_frozen = False
        yield f"data: {json.dumps(chunk('Done.', 'stop'))}\n\n"

    engine.reply = lambda _: StreamingResponse(slowly(), media_type="text/event-stream")
    assert streamed_text(proxy.chat(user("Hi"), stream=True)) == "Done."


@pytest.mark.parametrize("status", [400, 431, 502])
def test_a_header_that_a_gateway_refuses_fails_only_its_own_request(stack, folders, proxy_to, caplog, status):
    engine = Engine(folders / "qwen")

    async def gateway(scope, receive, send):
        is_too_long = any(len(value) > 8192 for _, value in scope["headers"])
        await (Response("Header too large", status) if is_too_long else engine)(scope, receive, send)

    proxy = proxy_to(stack.enter_context(serving(gateway)))
    assert proxy.chat(user("Hi"), model="typo", headers={"x-long": "a" * 9000}).status_code >= 400
    assert (proxy.answers("/readyz"), "Waiting for" in caplog.text) == (True, False)
    assert (proxy.chat(user("Hi")).status_code, engine.paths.count("/version")) == (200, 1)


def test_a_full_queue_that_is_reported_inside_a_stream_sends_the_request_on(balancing, engine_for):
    engines = [engine_for(kind="sglang") for _ in range(2)]
    proxy, full = balancing(engines), {"error": {"message": "The request queue is full.", "code": 503}}
    for engine in engines:
        engine.reply = lambda _: stream(full if sum(counts(engines)) == 1 else chunk("a", "stop"))
    assert (proxy.chat(user("Hi"), stream=True).status_code, counts(engines)) == (200, [1, 1])
