"""The routes on which an engine describes itself."""

import pytest

from tests.support.requests import error_of

PROPS = {
    "model_path": "/home/me/models/eye.gguf",
    "modalities": {"vision": True},
    "media_marker": "<__media_1__>",
    "lora": [{"path": "C:\\Users\\me\\style.gguf", "scale": 1}],
    "chat_template": "</s>/",
}


@pytest.fixture
def engine(engine_for):
    engine = engine_for()
    describe = engine.describe

    async def with_descriptions(path, body):
        shown = {"modelfile": "FROM /home/me/blob", "details": {"parent_model": "/home/me/blob"}, "asked": body}
        return {"/props": PROPS, "/api/show": shown, "/api/tags": {"models": []}}.get(path) or await describe(
            path, body
        )

    engine.describe = with_descriptions
    return engine


def test_a_description_has_no_folder_of_the_engines_machine(engine, proxy_to):
    assert proxy_to(engine.url).get("/props").json() == {
        "model_path": "eye.gguf",
        "modalities": {"vision": True},
        "lora": [{"path": "style.gguf", "scale": 1}],
        "chat_template": "</s>/",
    }


def test_it_needs_the_key_and_cannot_be_written(engine, proxy_to):
    proxy, key = proxy_to(engine.url, api_key="mine"), {"authorization": "Bearer mine"}
    assert (proxy.get("/props").status_code, proxy.post("/props", json={}, headers=key).status_code) == (401, 405)


def test_only_configured_models_are_described(engine, proxy_to):
    proxy = proxy_to(models={"eye": {"upstreams": [engine.url], "engine_model": "alias"}})
    shown = proxy.post("/api/show", json={"model": "eye"}).json()
    assert shown == {"details": {"parent_model": "blob"}, "asked": {"model": "alias"}}
    assert error_of(proxy.post("/api/show", json={"model": "other"}))[1] == "model_not_found"
    assert (proxy.get("/api/tags").status_code, proxy_to(engine.url).get("/api/tags").json()) == (404, {"models": []})


def test_one_model_can_be_retrieved(engine, proxy_to):
    proxy = proxy_to(models={"team/eye": {"upstreams": [engine.url], "engine_model": "alias"}})
    assert [proxy.get("/v1/models/team/eye").json()] == proxy.get("/v1/models").json()["data"]
    assert error_of(proxy.get("/v1/models/alias"))[:2] == (404, "model_not_found")
