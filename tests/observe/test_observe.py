import json
import os
from pathlib import Path

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request
from starlette.responses import Response

from proxy.app import create_app
from proxy.core.conversation import Route
from proxy.observe.logs import MOST_WAITING, RequestLog
from proxy.settings.schema import Settings
from tests.support.engine import chunk, completion, refusal, stream
from tests.support.requests import image, user
from tests.support.routes import body_for
from tests.support.servers import Client, samples, serving, wait_for

CHAT = "/v1/chat/completions"


def test_metrics_tell_what_happened(start):
    proxy, engine = start(max_image_tokens=102)
    engine.reply = lambda body: (
        stream(chunk("a", "stop")) if len(engine.requests) > 1 else completion(prompt_tokens=115)
    )
    proxy.chat(user(image(1120, 1120)))
    proxy.chat(user(image(1120, 1120)), stream=True)
    proxy.chat(user("word " * 5000))
    seen = samples(proxy)
    assert seen["overhead_seconds_sum", "alias"] > 0
    assert {
        ("requests_total", "alias", CHAT, "200"): 2,
        ("requests_total", "alias", CHAT, "400"): 1,
        ("fixes_total", "image_resized", "alias"): 2,
        ("refusals_total", "context_length_exceeded", "alias"): 1,
        ("image_tokens_saved_total", "alias"): 2 * (1602 - 102),
        ("cache_lookups_total", "hit"): 2,  # An image that shrinks is looked at for print, and then rendered.
        ("cache_lookups_total", "miss"): 2,
        ("prompt_tokens_total", "predicted", "alias"): 102 + 8,
        ("prompt_tokens_total", "actual", "alias"): 115,
        ("overhead_seconds_count", "alias"): 2,
        ("first_token_seconds_count", "alias"): 1,
    }.items() <= seen.items()


def test_clients_cannot_add_series(start):
    proxy, _ = start()
    counts = []
    for name in ("one", "two"):
        proxy.chat(user("Hi"), model=name)
        proxy.get(f"/{name}")
        counts.append(len(samples(proxy)))
    assert counts[0] == counts[1]


def test_several_workers_add_up_and_each_request_is_one_line_without_secrets(command, engine_for, tmp_path):
    engine, log = engine_for(), tmp_path / "log"
    engine.reply = lambda body: refusal("Bad SECRET") if body.get("seed") else completion()
    with log.open("w") as output:
        environment = os.environ | {"VLM_PROXY_UPSTREAM": engine.url, "VLM_PROXY_API_KEY": "SECRET"}
        proxy = command("--workers", 2, "--upstream-api-key", "SECRET2", env=environment, stdout=output, stderr=output)
    wait_for(lambda: log.read_text().count("Template:") == 2, 60)
    for number in range(40):  # each on a connection of its own
        headers = {"authorization": "Bearer SECRET", "x-request-id": f"r{number}" if number else "not usable"}
        response = httpx.post(
            proxy.url + CHAT, json={"messages": [user("SECRET", image())], "seed": number % 2}, headers=headers
        )
        assert response.headers["x-request-id"] == engine.headers[-1]["x-request-id"]
        assert (response.headers["x-request-id"] == headers["x-request-id"]) == bool(number)
    wait_for(lambda: log.read_text().count('"request_id"') == 40)
    for _ in range(6):
        proxy.get("/healthz", headers={"connection": "close"})
        assert [samples(proxy)["requests_total", "alias", CHAT, status] for status in ("200", "400")] == [20, 20]
    lines = {
        entry["request_id"]: entry
        for line in log.read_text().splitlines()
        if line.startswith("{") and (entry := json.loads(line))
    }
    assert {"route": CHAT, "model": "alias", "status": 400, "error": "engine_rejected", "images": 1}.items() <= lines[
        "r39"
    ].items()
    assert "SECRET" not in log.read_text()
    assert "base64" not in log.read_text()


def test_a_span_joins_the_clients_trace_to_the_engines(start, stack, monkeypatch):
    spans = []

    async def collector(scope, receive, send):
        exported = ExportTraceServiceRequest.FromString(await Request(scope, receive).body())
        spans.extend(
            span for resource in exported.resource_spans for group in resource.scope_spans for span in group.spans
        )
        await Response()(scope, receive, send)

    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    proxy, engine = start(otlp_endpoint=stack.enter_context(serving(collector)))
    proxy.chat(user("Hi"), headers={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})
    (span,) = wait_for(lambda: spans)
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (CHAT, "ab" * 16, "cd" * 8)
    assert engine.headers[-1]["traceparent"] == f"00-{'ab' * 16}-{span.span_id.hex()}-01"
    assert "vlm_proxy.fixes" in {attribute.key for attribute in span.attributes}


def test_a_request_log_that_cannot_be_written_is_reported_once(caplog):
    with Path(os.devnull).open() as read_only:
        requests = RequestLog(read_only)
        for _ in range(3):
            requests.write({"status": 200})
            requests.writer.flush(10)
    assert (caplog.text.count("The request log cannot be written"), requests.writer.dropped) == (1, 3)


def test_lines_that_nobody_reads_are_dropped_and_counted_and_the_rest_stay_whole():
    reading, writing = os.pipe()
    with os.fdopen(reading) as reader, os.fdopen(writing, "w") as stream:
        requests, count = RequestLog(stream), MOST_WAITING + 5000
        for number in range(count):
            requests.write({"number": number})
        kept = count - requests.writer.dropped
        assert MOST_WAITING <= kept < count
        numbers = [json.loads(reader.readline())["number"] for _ in range(kept)]
        assert numbers == sorted(set(numbers))


def test_a_line_has_the_keys_name_the_tokens_and_the_sizes_on_every_route(engine_for, stack, tmp_path):
    engine, log = engine_for(), tmp_path / "log"
    usage = {"prompt_tokens": 110, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 96}}
    in_other_words = {"input_tokens": 110, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 96}}

    def reply(body):
        if body.get("stream"):
            return stream(chunk("a", "stop"), {"choices": [], "usage": usage})
        return {"output": [], "usage": in_other_words} if "input" in body else completion() | {"usage": usage}

    engine.reply = reply
    settings = Settings(upstream=engine.url, api_key={"scanner": "one", "agent": "two"}, max_image_tokens=102)
    app = create_app(settings, request_log=stack.enter_context(log.open("w")))
    proxy, key = Client(stack.enter_context(serving(app, lifespan="on")), "alias"), {"x-api-key": "two"}
    question = user(image(1120, 1120))
    assert proxy.chat(question, headers={"x-api-key": "agent"}).status_code == 401
    proxy.chat(question, headers=key, stream=True, stream_options={"include_usage": True})
    for route in (Route.CHAT, Route.MESSAGES, Route.RESPONSES, Route.EMBEDDINGS):
        proxy.post(route, json={"model": "alias", **body_for(route, [question])}, headers=key)
    wait_for(lambda: log.read_text().count("\n") == 6)
    refused, *lines = map(json.loads, log.read_text().splitlines())
    assert "key" not in refused
    for line in lines:
        assert (line["key"], line["image_sizes"]) == ("agent", ["1120x1120->280x280"])
        assert [line[f"{kind}_tokens"] for kind in ("prompt", "completion", "cached")] == [110, 7, 96]


@pytest.mark.parametrize("order", [("usage", "data"), ("data", "usage")])
def test_the_usage_is_logged_from_either_end_of_a_long_reply(engine_for, stack, tmp_path, order):
    engine, log = engine_for(), tmp_path / "log"
    fields = {"usage": {"prompt_tokens": 110}, "data": ["é" * 5000, "é" * 5000]}
    engine.reply = lambda _: {name: fields[name] for name in order}
    app = create_app(Settings(upstream=engine.url), request_log=stack.enter_context(log.open("w")))
    proxy = Client(stack.enter_context(serving(app, lifespan="on")), "alias")
    proxy.post(Route.EMBEDDINGS, json={"model": "alias", "input": "Hi"})
    assert json.loads(wait_for(log.read_text)).get("prompt_tokens") == 110


def test_gauges_show_what_is_open_and_held(start):
    proxy, engine = start()
    engine.reply = lambda _: stream(chunk("a"), hang=True)
    with proxy.create(user(image(8000, 20)), stream=True):
        seen = samples(proxy)
    (replica,) = [key[1:] for key in seen if key[0] == "replica_healthy"]
    assert [seen["replica_healthy", *replica], seen["replica_open_requests", *replica]] == [1, 1]
    assert [seen["open_requests",], seen["queued_requests",], seen["held_bytes", "memory"]] == [1, 0, 0]
    assert seen["held_bytes", "cache"] > 0
    engine.loading = True
    wait_for(lambda: [samples(proxy)[key] for key in [("open_requests",), ("replica_healthy", *replica)]] == [0, 0])


def test_an_engines_own_metrics_are_passed_on_behind_the_key(proxy_to, engine_for):
    first, second, key = engine_for(), engine_for(), {"x-api-key": "mine"}
    alone = proxy_to(first.url, api_key="mine")
    assert alone.get("/metrics/engine").status_code == 401
    assert alone.get("/metrics/engine", headers=key).text == "open_requests 0\n"
    both = proxy_to(models={"alias": {"upstreams": [first.url, second.url]}})
    assert both.get("/metrics/engine", params={"upstream": second.url}).status_code == 200
    for params in ({}, {"upstream": alone.url}):
        assert both.get("/metrics/engine", params=params).status_code == 400
    assert [engine.paths.count("/metrics") for engine in (first, second)] == [1, 1]
