import pytest

from tests.support.requests import image, outline, urls_in, user


def test_an_old_release_with_no_template_gets_the_shipped_one(sanitizer_for):
    sanitizer = sanitizer_for("deepseek", release="0.7.3", templated=False)
    assert "template_injected" in sanitizer.chat(user("Left ", image(), " right")).fixes
    assert "<|User|>" in sanitizer.last["chat_template"]
    assert (outline(sanitizer.last["messages"][0]), len(urls_in(sanitizer.last))) == ("Left <image> right@", 1)


def test_a_template_missing_only_from_our_files_is_not_injected(sanitizer_for):
    sanitizer = sanitizer_for("deepseek")
    sanitizer.chat(user(image()))
    assert "chat_template" not in sanitizer.last


@pytest.mark.parametrize("allowed", [False, True])
def test_a_clients_template_is_dropped_unless_allowed(sanitizer_for, allowed):
    sanitizer = sanitizer_for(allow_client_template=allowed)
    outcome = sanitizer.chat(
        user("Hi"), chat_template="<|im_end|>", chat_template_kwargs={"chat_template": "<|im_end|>", "a": 1}
    )
    assert outcome.fixes == (set() if allowed else {"field_dropped"})
    kept = (sanitizer.last.get("chat_template"), sanitizer.last["chat_template_kwargs"])
    assert kept == (("<|im_end|>", {"chat_template": "<|im_end|>", "a": 1}) if allowed else (None, {"a": 1}))
