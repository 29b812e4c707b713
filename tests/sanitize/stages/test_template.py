import pytest

from tests.support.requests import fixes_of, image, outline, urls_in, user


def test_an_old_release_with_no_template_gets_the_shipped_one(start):
    proxy, engine = start("deepseek", release="0.7.3", templated=False)
    assert "template_injected" in fixes_of(proxy.chat(user("Left ", image(), " right")))
    assert "<|User|>" in engine.last["chat_template"]
    assert (outline(engine.last["messages"][0]), len(urls_in(engine.last))) == ("Left <image> right@", 1)


def test_a_template_missing_only_from_our_files_is_not_injected(start):
    proxy, engine = start("deepseek")
    proxy.chat(user(image()))
    assert "chat_template" not in engine.last


@pytest.mark.parametrize("allowed", [False, True])
def test_a_clients_template_is_dropped_unless_allowed(start, allowed):
    proxy, engine = start(allow_client_template=allowed)
    response = proxy.chat(
        user("Hi"), chat_template="<|im_end|>", chat_template_kwargs={"chat_template": "<|im_end|>", "a": 1}
    )
    assert fixes_of(response) == (set() if allowed else {"field_dropped"})
    kept = (engine.last.get("chat_template"), engine.last["chat_template_kwargs"])
    assert kept == (("<|im_end|>", {"chat_template": "<|im_end|>", "a": 1}) if allowed else (None, {"a": 1}))
