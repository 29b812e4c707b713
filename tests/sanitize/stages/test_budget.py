import re
from itertools import pairwise

import pytest

from proxy.core.conversation import Size
from proxy.models import profile
from tests.support.requests import assistant, image, sizes_in, urls_in, user

PROFILES = {
    "qwen": "qwen2.5-vl",
    "qwen3": "qwen3-vl",
    "internvl": "internvl",
    "deepseek": "deepseek-vl2",
    "smolvlm": "smolvlm",
}
PHOTO = image(4032, 3024)


def costs(body, model="qwen"):
    sizes = sizes_in(body)
    return [profile.named(PROFILES[model]).geometry.tokens(Size(*size), len(sizes)) for size in sizes]


@pytest.mark.parametrize(
    ("model", "context", "count"),
    [
        ("qwen", 4096, 1),
        ("qwen3", 8192, 3),
        ("internvl", 4096, 1),
        ("internvl", 10_000, 13),
        ("deepseek", 4096, 2),
        ("smolvlm", 4096, 5),
    ],
)
def test_images_fit_and_use_at_least_half_the_room(sanitizer_for, model, context, count):
    sanitizer = sanitizer_for(model, context=context)
    assert "image_resized" in sanitizer.chat(user(*[PHOTO] * count)).fixes
    assert (context - 1024) / 2 <= sum(costs(sanitizer.last, model)) <= context - 1024


def test_the_costliest_shrinks_and_the_small_keeps_its_bytes(start):
    proxy, engine = start()
    response = proxy.chat(user(image(640, 480), PHOTO))
    assert urls_in(engine.last)[0] == image(640, 480)["image_url"]["url"]
    assert response.headers["x-vlm-proxy-images"] == "messages[0].content[1]=4032x3024->1456x1092"


def test_a_huge_max_tokens_is_clamped_and_blurs_nothing(sanitizer_for):
    sanitizer = sanitizer_for()
    assert sanitizer.chat(user(image(1920, 1080)), max_completion_tokens=100_000).fixes == {"max_tokens_clamped"}
    assert 4096 - 2693 - 20 < sanitizer.last["max_completion_tokens"] < 4096 - 2693


def test_text_is_never_cut_nor_refused_on_a_bound(sanitizer_for):
    sanitizer = sanitizer_for()
    fitting = user("extraordinarily " * 3900, image())
    assert (sanitizer.chat(fitting).fixes, sanitizer.last["messages"]) == (set(), [fitting])
    refused = sanitizer.chat(user("word " * 4100))
    assert refused.refusal == (400, "context_length_exceeded", "messages")
    assert re.search(r"is 4096 tokens. The text takes 41\d\d", refused.message)


def test_where_few_images_fit_the_latest_of_them_are_kept(sanitizer_for):
    sanitizer = sanitizer_for(context=32768)
    sanitizer.chat(
        user("word " * 29_200), assistant(), *[user(image(448, 448)), assistant()] * 10, user("And the last?")
    )
    assert len(urls_in(sanitizer.last)) == 6


def test_once_some_are_evicted_the_rest_keep_one_size_however_many_they_are(sanitizer_for):
    sanitizer = sanitizer_for("deepseek")
    sent = set()
    for turns in range(8, 16):
        sanitizer.chat(*[user(image(1280, 720)), assistant()] * (turns - 1), user(image(1280, 720)))
        sent |= set(sizes_in(sanitizer.last))
    assert sent == {(384, 216)}


def test_the_newest_turn_is_refused_rather_than_evicted_or_made_illegible(sanitizer_for):
    sanitizer = sanitizer_for()
    refused = sanitizer.chat(user(*[image(640, 480)] * 20), assistant("A prefill"))
    assert refused.refusal == (400, "context_length_exceeded", "messages")
    assert "20 image(s)" in refused.message


@pytest.mark.parametrize("flags", [{}, {"max_image_tokens": 1000}])
def test_reject_refuses_the_newest_turn_with_a_size_that_fits_and_repairs_the_history(sanitizer_for, flags):
    sanitizer = sanitizer_for(oversize="reject", **flags)
    refused = sanitizer.chat(user("Look", PHOTO))
    assert refused.refusal == (400, "image_too_large", "messages[0].content[1]")
    size = tuple(map(int, re.search(r"costs 15554 tokens.* At (\d+)x(\d+) it would fit", refused.message).groups()))
    assert sanitizer.chat(user("Look", image(*size))).fixes == set()
    assert sanitizer.chat(user(PHOTO), assistant(), user(image(*size))).accepted
    assert sizes_in(sanitizer.last)[-1] == size


@pytest.mark.parametrize(
    ("model", "cap", "least"),
    [("qwen", 100, 80), ("qwen3", 66, 66), ("internvl", 2000, 1794), ("deepseek", 1100, 1023)],
)
def test_the_cap_holds_however_large_the_context(sanitizer_for, model, cap, least):
    sanitizer = sanitizer_for(model, context=200_000, max_image_tokens=cap)
    sanitizer.chat(user(PHOTO))
    assert least <= costs(sanitizer.last, model)[0] <= cap


def test_processor_kwargs_change_what_an_image_costs(sanitizer_for):
    sanitizer = sanitizer_for(processor_kwargs={"max_pixels": 1_003_520})
    assert sanitizer.chat(user(PHOTO)).fixes == set()


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("qwen", {"context": 32768, "max_images": 8}),
        ("qwen", {"context": 8192, "max_images": 8}),
        ("qwen", {"context": 4096}),
        ("qwen", {"context": 16384}),
        ("internvl", {"context": 8192}),
    ],
)
def test_a_hundred_screenshots_never_get_stuck_and_mostly_keep_their_prefix(sanitizer_for, model, flags):
    sanitizer = sanitizer_for(model, **flags)
    messages, past_limit = [], []
    for turn in range(100):
        messages.append(user(f"Step {turn}", image(1280, 720, (turn * 2, 0, 0))))
        outcome = sanitizer.chat(*messages)
        assert outcome.accepted
        newest = sanitizer.last["messages"][-1]["content"][1]
        assert newest["type"] == "image_url"
        assert len(urls_in(sanitizer.last)) <= flags.get("max_images", 100)
        past_limit.append("image_evicted" in outcome.fixes)
        messages.append(assistant())
    sent = [body["messages"] for body in sanitizer.bodies]
    kept = [
        after[: len(before)] == before
        for (before, after), past in zip(pairwise(sent), past_limit[1:], strict=True)
        if past
    ]
    assert len(kept) > 30
    assert sum(kept) / len(kept) >= 0.7
