"""Probes, the routes that are passed on, and those that are not served."""

import threading

import httpx
import pytest
from starlette.responses import JSONResponse

from tests.support.engine import chunk, completion, stream
from tests.support.requests import error_of, image, message_of, user
from tests.support.servers import wait_for


def test_the_engines_probes_need_no_key_and_tell_its_health_at_once(start):
    proxy, engine = start(api_key="mine")
    assert [each.status_code for each in (proxy.get("/health"), proxy.get("/ping"), proxy.post("/ping"))] == [200] * 3
    assert proxy.get("/version").status_code == 401
    engine.loading = True
    assert proxy.get("/health").status_code == 503


def test_tokenize_gives_the_id_of_a_vision_token(start):
    proxy, _ = start()
    assert proxy.post("/tokenize", json={"prompt": "<|image_pad|>"}).json() == {"tokens": [711]}


def test_a_404_names_the_flag_and_is_counted_under_one_label(start):
    proxy, _ = start()
    assert "because it administers the engine" in message_of(proxy.post("/v1/load_lora_adapter"))
    assert "--allow-route" in message_of(proxy.get("/anything"))
    assert 'vlm_proxy_requests_total{model="",route="other",status="404"} 2.0' in proxy.get("/metrics").text


def test_a_listed_route_finds_its_model_in_a_form_or_in_the_query(engine_for, proxy_to):
    first, second = engine_for(), engine_for()
    models = {"a": {"upstreams": [first.url]}, "b": {"upstreams": [second.url], "engine_model": "alias"}}
    proxy = proxy_to(models=models, allow_route=["/v1/audio/transcriptions", "/v1/audio/voices"])
    sound = b'\xff\r\nContent-Disposition: form-data; name="model"\r\n\r\na\r\n'
    assert proxy.post("/v1/audio/transcriptions", data={"model": "b"}, files={"file": sound}).status_code == 200
    assert b'name="model"\r\n\r\nalias\r\n' in second.raw[-1]
    assert sound in second.raw[-1]
    assert (proxy.get("/v1/audio/voices?model=b&x=1").status_code, second.query) == (200, "model=alias&x=1")
    assert (proxy.get("/v1/audio/voices").status_code, first.route) == (200, "/v1/audio/voices")
    assert error_of(proxy.post("/v1/audio/transcriptions", files={"file": b""})) == (404, "model_not_found", "model")


def test_load_metrics_are_asked_for_and_passed_back(start):
    proxy, engine = start()
    engine.reply = lambda _: JSONResponse(completion(), headers={"endpoint-load-metrics": "TEXT a=1"})
    response = proxy.chat(user("Hi"), headers={"endpoint-load-metrics-format": "TEXT"})
    assert (engine.headers[-1]["endpoint-load-metrics-format"], response.headers["endpoint-load-metrics"]) == (
        "TEXT",
        "TEXT a=1",
    )


class TestASlowStream:
    @pytest.fixture(autouse=True)
    def _impatient(self, monkeypatch):
        monkeypatch.setattr("proxy.server.endpoint.KEEP_ALIVE_SECONDS", 0.5)

    @pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/messages"])
    def test_gets_its_headers_and_comments_before_the_first_token(self, start, route):
        proxy, engine = start()
        engine.reply = lambda _: stream(chunk(role="assistant"), go_on, chunk("Late", "stop"))
        go_on = threading.Event()
        body = {"messages": [user(image(2, 2))], "stream": True, "max_tokens": 9}
        with httpx.stream("POST", proxy.url + route, json=body) as response:
            lines = filter(None, response.iter_lines())
            assert [next(lines), next(lines)] == [": keep-alive"] * 2
            go_on.set()
            assert "Late" in "".join(lines)
        assert response.headers["x-vlm-proxy-images"] == "messages[0].content[0]=2x2->4x4"

    def test_that_fails_ends_with_an_error_event(self, start):
        proxy, engine = start(engine_timeout=1.5)
        engine.reply = lambda _: None
        response = proxy.chat(user("Hi"), stream=True)
        assert (response.status_code, '"code":"engine_timeout"' in response.text) == (200, True)

    def test_is_closed_when_its_client_leaves(self, start):
        proxy, engine = start()
        engine.reply = lambda _: None
        with httpx.stream("POST", proxy.url + "/v1/chat/completions", json={"messages": [user("Hi")], "stream": True}):
            wait_for(lambda: engine.open_requests == 1)
        wait_for(lambda: engine.open_requests == 0)
