"""Which weights answer to a name, and whose profile the request gets."""

import pytest

from tests.support.engine import Engine, completion, refusal
from tests.support.requests import error_of, image, message_of, sizes_in, user
from tests.support.servers import serving, wait_for

ADAPTER = {"id": "tuned", "object": "model", "owned_by": "vllm", "root": "/adapters/tuned", "parent": "alias"}


class StrictEngine(Engine):
    """Refuses the names that it does not list, as vLLM does."""

    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.reply = lambda body: self.refusal_of(body) or completion()

    def refusal_of(self, body):
        if body["model"] in [card["id"] for card in self.cards]:
            return None
        return refusal(f"The model `{body['model']}` does not exist.", 404)

    async def describe(self, path, body):
        return (body and self.refusal_of(body)) or await super().describe(path, body)


@pytest.fixture(autouse=True)
def _slow_polls(_quick_polls, monkeypatch):
    """Only a request's own reading of the list can then notice a change."""
    monkeypatch.setattr("proxy.upstreams.upstream.POLL_SECONDS", {False: 0.05, True: 600})


@pytest.fixture
def strict(stack, folders):
    def start(*more_cards, **options):
        engine = StrictEngine(folders / "qwen", **options)
        engine.cards += more_cards
        engine.url = stack.enter_context(serving(engine))
        return engine

    return start


@pytest.mark.parametrize("kind", ["vllm", "lmdeploy", "sglang"])
def test_the_base_model_never_answers_for_a_name_that_could_be_an_adapters(engine_for, proxy_to, caplog, kind):
    engine = engine_for(kind=kind)  # It answers to any name, as SGLang does.
    refused = proxy_to(models={"eyes": {"upstreams": [engine.url]}}).chat(user("Hi"), model="eyes")
    assert (error_of(refused), engine.requests) == ((404, "model_not_found", "model"), [])
    assert "set engine_model to one of these: alias" in message_of(refused)
    assert caplog.text.count("does not list eyes") == 1


def test_a_name_stands_for_the_only_model_of_a_server_without_adapters(strict, proxy_to, caplog):
    caplog.set_level("INFO")
    engine = strict(kind="other")
    proxy = proxy_to(models={"eyes": {"upstreams": [engine.url]}})
    assert [proxy.chat(user("Hi"), model="eyes").status_code for _ in range(2)] == [200, 200]
    assert (engine.last["model"], caplog.text.count("does not list eyes")) == ("alias", 1)


def test_an_adapter_answers_from_the_moment_it_is_loaded_and_is_never_replaced_by_its_base(strict, proxy_to):
    engine = strict()
    proxy = proxy_to(models={"tuned": {"upstreams": [engine.url]}})
    engine.cards.append(ADAPTER)
    proxy.chat(user(image(4032, 3024)), model="tuned")
    assert (engine.last["model"], sizes_in(engine.last)) == ("tuned", [(1736, 1288)])
    engine.cards.remove(ADAPTER)
    proxy.get("/v1/models")
    assert error_of(proxy.chat(user("Hi"), model="tuned"))[:2] == (404, "model_not_found")


@pytest.mark.parametrize("entry", ["tuned", "other"])
def test_an_engine_model_is_never_replaced(strict, proxy_to, entry):
    proxy = proxy_to(models={entry: {"upstreams": [strict().url], "engine_model": "tuned"}})
    assert error_of(proxy.chat(user("Hi"), model=entry))[:2] == (404, "model_not_found")
    assert proxy.answers("/readyz")


def test_an_adapter_goes_to_the_replica_that_has_it(strict, proxy_to):
    without, loaded = strict(), strict(ADAPTER)
    proxy = proxy_to(models={"tuned": {"upstreams": [without.url, loaded.url]}})
    wait_for(lambda: proxy.chat(user("Hi"), model="tuned") and loaded.requests)
    without.requests.clear()
    assert [proxy.chat(user("Hi"), model="tuned").status_code for _ in range(4)] == [200] * 4
    assert without.requests == []


def test_a_name_stands_for_none_of_several_models(strict, proxy_to):
    engine = strict({"id": "second", "root": "Qwen2-VL"}, kind="other")
    proxy = proxy_to(models={"eyes": {"upstreams": [engine.url]}})
    assert (proxy.chat(user("Hi"), model="eyes").status_code, engine.last["model"]) == (404, "eyes")


def test_an_unlisted_name_gets_the_engines_404_and_not_the_first_models_limits(strict, proxy_to):
    proxy = proxy_to(strict().url)
    assert error_of(proxy.chat(user("word " * 6000), model="typo"))[:2] == (404, "model_not_found")


def test_an_unlisted_name_among_several_models_gets_no_profile(start):
    proxy, engine = start()
    engine.cards.append(engine.card | {"id": "second", "root": "Qwen2-VL"})
    assert proxy.chat(user("word " * 6000), model="third").status_code == 200
    assert set(engine.last) == {"model", "messages"}


def test_a_model_that_was_listed_just_now_gets_its_own_profile(start, folders):
    proxy, engine = start()
    engine.cards.append(engine.card | {"id": "second", "root": str(folders / "internvl")})
    proxy.chat(user("<IMG_CONTEXT>"), model="second")
    assert engine.last["messages"] == [user("<\u200bIMG_CONTEXT>")]


def test_a_server_that_answers_to_any_name_keeps_its_only_models_profile(start):
    proxy, engine = start(kind="sglang")
    proxy.chat(user(image(4032, 3024)), model="gpt-4o")
    assert (engine.last["model"], sizes_in(engine.last)) == ("gpt-4o", [(1736, 1288)])


def test_lmdeploys_model_has_its_profile_beside_adapters_from_the_first_request(strict, proxy_to):
    engine = strict({"id": "tuned", "root": "tuned"}, kind="lmdeploy", release="0.18", key="mine")
    proxy = proxy_to(models={"eyes": {"upstreams": [engine.url], "engine_model": "alias"}})
    proxy.chat(user("Hi"), model="eyes", headers={"authorization": "Bearer mine"})
    assert (engine.last["model"], "<|im_end|>" in engine.last["stop"]) == ("alias", True)
