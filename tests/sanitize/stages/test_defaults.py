import pytest

from proxy.reply.choices import ReplyFilter
from tests.support.engine import chunk, completion, stream, streamed_text
from tests.support.requests import fixes_of, user

RECIPE = {"temperature": 0, "skip_special_tokens": False}
LEAKY = "<doctag>a<|end_of_role|>b</doctag><|end_of_text|>"


def recipe_in(body):
    return {name: body[name] for name in RECIPE if name in body}


@pytest.mark.parametrize(
    ("operators", "clients", "sent"),
    [
        ({}, {}, RECIPE),
        ({}, {"temperature": None, "top_p": 1, "n": 1}, RECIPE),
        ({"temperature": 0.3}, {}, RECIPE | {"temperature": 0.3}),
        ({"temperature": 0.3}, {"temperature": 1}, RECIPE | {"temperature": 1}),
        ({}, {"skip_special_tokens": True}, RECIPE | {"skip_special_tokens": True}),
        ({"skip_special_tokens": None}, {}, {"temperature": 0}),
        ({}, {"n": 2}, {"skip_special_tokens": False}),
        ({}, {"top_p": 0.9}, {"skip_special_tokens": False}),
    ],
)
def test_the_client_outranks_the_operator_who_outranks_the_profile(sanitizer_for, operators, clients, sent):
    sanitizer = sanitizer_for("docling", defaults=operators)
    assert sanitizer.chat(user("Hi"), **clients).fixes == {"default_applied"}
    assert recipe_in(sanitizer.last) == sent


def test_a_request_that_follows_the_recipe_has_nothing_reported(sanitizer_for):
    assert sanitizer_for("docling").chat(user("Hi"), **RECIPE).fixes == set()


@pytest.mark.parametrize(("kind", "sent"), [("lmdeploy", RECIPE), ("sglang", RECIPE), ("other", {"temperature": 0})])
def test_an_engine_gets_only_the_defaults_that_it_takes(sanitizer_for, kind, sent):
    sanitizer = sanitizer_for("docling", kind)
    sanitizer.chat(user("Hi"))
    assert recipe_in(sanitizer.last) == sent


def test_the_fields_of_a_launch_flag_go_only_to_releases_that_have_it(sanitizer_for):
    for release, expected in [("0.20.0", {"no_repeat_ngram_size": 100, "mine": 1}), ("0.35.0", {"mine": 1})]:
        sanitizer = sanitizer_for(release=release, profile="mineru")
        sanitizer.chat(user("Hi"), vllm_xargs={"mine": 1})
        assert sanitizer.last["vllm_xargs"] == expected


def test_the_fields_of_a_launch_flag_do_not_go_to_text_completions(start):
    """There, vLLM refuses a list in `vllm_xargs`."""
    proxy, engine = start(release="0.20.0", profile="deepseek-ocr")
    assert proxy.post("/v1/completions", json={"prompt": "Hi"}).status_code == 200
    assert (recipe_in(engine.last), "vllm_xargs" in engine.last) == (RECIPE, False)


@pytest.mark.parametrize("fields", [{}, {"ignore_eos": True}, {"include_stop_str_in_output": True}])
def test_the_markup_arrives_without_the_tokens_of_the_chat_format(start, fields):
    proxy, engine = start("docling")
    engine.reply = lambda body: completion(LEAKY)
    response = proxy.chat(user("Hi"), **fields)
    assert response.json()["choices"][0]["message"]["content"] == "<doctag>ab</doctag>"
    assert fixes_of(response) == {"default_applied"}
    engine.reply = lambda body: stream(chunk(LEAKY[:14]), chunk(LEAKY[14:-4]), chunk(LEAKY[-4:], "stop"))
    assert streamed_text(proxy.chat(user("Hi"), stream=True, **fields)) == "<doctag>ab</doctag>"


def test_a_client_that_asks_for_every_token_gets_them(sanitizer_for):
    call = sanitizer_for("docling").chat(user("Hi"), skip_special_tokens=False, include_stop_str_in_output=True).call
    ReplyFilter(call.plan.reply_rules).apply(reply := completion(LEAKY), whole=True)
    assert reply["choices"][0]["message"]["content"] == LEAKY
