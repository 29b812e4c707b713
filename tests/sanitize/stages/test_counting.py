from tests.support.requests import image, user


def test_the_engine_counts_text_only_when_a_bound_does_not_settle_it(sanitizer_for):
    sanitizer = sanitizer_for(root="Qwen2.5-VL")
    sanitizer.chat(user("Hi", image()))
    assert "/tokenize" not in sanitizer.engine.paths
    sanitizer.chat(user("word " * 1000))
    assert sanitizer.engine.paths.count("/tokenize") == 1
