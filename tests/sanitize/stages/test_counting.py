from tests.support.requests import assistant, image, user


def test_the_engine_counts_text_only_when_a_bound_does_not_settle_it(sanitizer_for):
    sanitizer = sanitizer_for(root="Qwen2.5-VL")
    sanitizer.chat(user("Hi", image()))
    assert "/tokenize" not in sanitizer.engine.paths
    sanitizer.chat(user("word " * 1000))
    assert sanitizer.engine.paths.count("/tokenize") == 1


def test_text_far_beyond_the_context_is_refused_without_being_counted(sanitizer_for):
    sanitizer = sanitizer_for(root="Qwen2.5-VL")
    huge = [user("word " * 800_001), assistant(), user("word " * 800_000)]
    refused = sanitizer.chat(*huge)
    assert refused.refusal == (400, "context_length_exceeded", "messages")
    assert "at most 8000000 are taken" in refused.message
    assert "/tokenize" not in sanitizer.engine.paths
    assert sanitizer.chat(*huge, truncate_prompt_tokens=100).accepted
