from tests.support.requests import image, user


def test_the_engine_counts_text_only_when_a_bound_does_not_settle_it(start):
    proxy, engine = start(root="Qwen2.5-VL")
    proxy.chat(user("Hi", image()))
    assert "/tokenize" not in engine.paths
    proxy.chat(user("word " * 1000))
    assert engine.paths.count("/tokenize") == 1
