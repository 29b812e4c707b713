import pytest
from starlette.responses import Response

from tests.support.engine import Engine, chunk, stream
from tests.support.requests import error_of, fixes_of, image, message_of, sizes_in, user
from tests.support.servers import free_port, serving, wait_for


def test_requests_go_by_model_with_each_models_own_settings(proxy_to, engine_for):
    small, large, other = engine_for(), engine_for("internvl"), engine_for()
    other.card["id"], large.card["id"] = "unlisted", "adapter"
    models = {
        "alias": {"upstreams": [small.url], "aliases": ["gpt-4o"], "defaults": {"temperature": 0, "max_tokens": 9}},
        "large": {"upstreams": [large.url], "max_image_tokens": 2000, "engine_model": "adapter", "disable": ["stops"]},
    }
    proxy = proxy_to(other.url, models=models, max_image_tokens=102)
    question = user(image(1000, 1000))
    assert "default_applied" in fixes_of(proxy.chat(question, model="gpt-4o", max_completion_tokens=5))
    assert (small.last["model"], small.last["temperature"], "max_tokens" in small.last, sizes_in(small.last)) == (
        "alias",
        0,
        False,
        [(280, 280)],
    )
    proxy.chat(question, model="alias", temperature=1)
    assert (small.last["temperature"], small.last["max_tokens"]) == (1, 9)
    proxy.chat(question, model="large")
    assert (set(large.last), large.last["model"], sizes_in(large.last)) == (
        {"model", "messages", "stream", "stream_options"},
        "adapter",
        [(896, 896)],
    )
    proxy.chat(question, model="anything")
    assert other.last["model"] == "anything"
    listed = {model.id: model.max_model_len for model in proxy.openai.models.list()}
    assert listed == dict.fromkeys(["alias", "gpt-4o", "large", "unlisted"], 4096)


def test_an_unknown_model_is_told_the_known_ones(proxy_to, engine_for):
    refused = proxy_to(models={"qwen": {"upstreams": [engine_for().url]}}).chat(user("Hi"), model="gpt")
    assert (error_of(refused), "qwen" in message_of(refused)) == ((404, "model_not_found", "model"), True)


def test_a_replica_that_takes_no_connection_is_passed_over_and_later_taken_back(proxy_to, engine_for, folders):
    steady, flaky, port = engine_for(), Engine(folders / "qwen"), free_port()
    questions = map(str, range(10_000))
    with serving(flaky, port) as url:
        proxy = proxy_to(models={"alias": {"upstreams": [url, steady.url]}})
        wait_for(lambda: proxy.chat(user(next(questions))) and flaky.requests)
    asked = flaky.last["messages"][0]  # It is one of those that belong to this replica.
    assert [proxy.chat(asked).status_code for _ in range(4)] == [200] * 4
    assert proxy.answers("/readyz")
    flaky.requests.clear()
    with serving(flaky, port):
        wait_for(lambda: proxy.chat(asked) and flaky.requests)


@pytest.mark.parametrize("key", [None, "mine"])
def test_an_engine_replaced_without_an_outage_is_discovered_anew(start, folders, key):
    (proxy, engine), mine = start(key=key), {"authorization": "Bearer mine"}
    proxy.chat(user("Hi"), headers=mine)
    engine.card["root"] = str(folders / "internvl")
    wait_for(lambda: proxy.chat(user("Hi"), headers=mine) and 703 in engine.last["stop_token_ids"])


def test_observe_only_forwards_the_very_bytes_and_reports(start):
    proxy, engine = start(observe_only=True)
    engine.reply = lambda _: Response("Theirs<|im_end|>", 418)
    for content, would_fix, would_refuse in [
        (
            b'{ "messages": [{"role": "user", "content": "<|image_pad|>"}], "max_tokens": 9 }',
            "stop_tokens_added,token_defused",
            None,
        ),
        (b'{"messages": 5}', None, "invalid_request"),
    ]:
        response = proxy.post(content=content)
        assert (engine.raw[-1], response.status_code, response.text) == (content, 418, "Theirs<|im_end|>")
        reported = [response.headers.get(f"x-vlm-proxy-{name}") for name in ("fixes", "would-fix", "would-refuse")]
        assert reported == [None, would_fix, would_refuse]
    engine.reply = lambda _: stream(chunk("a"), hang=True)
    with proxy.create(user("Hi"), stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "a"
    wait_for(lambda: engine.open_requests == 0)
