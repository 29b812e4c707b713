import re
from itertools import pairwise

import pytest

from proxy.core.conversation import Size
from proxy.models import profile
from tests.support.requests import assistant, calling, image, sizes_in, tool_result, urls_in, user
from tests.support.routes import on_every_route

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
        ("internvl", 3072, 1),
        ("internvl", 10_000, 13),
        ("deepseek", 3072, 2),
        ("smolvlm", 4096, 5),
    ],
)
def test_images_fit_and_use_at_least_half_the_room(sanitizer_for, model, context, count):
    sanitizer = sanitizer_for(model, context=context)
    assert "image_resized" in sanitizer.chat(user(*[PHOTO] * count)).fixes
    room = context - min(1024, context // 4)
    assert room / 2 <= sum(costs(sanitizer.last, model)) <= room


def test_the_costliest_shrinks_and_the_small_keeps_its_bytes(start):
    proxy, engine = start()
    response = proxy.chat(user(image(640, 480), PHOTO))
    assert urls_in(engine.last)[0] == image(640, 480)["image_url"]["url"]
    assert response.headers["x-vlm-proxy-images"] == "messages[0].content[1]=4032x3024->1456x1092"


def test_a_huge_max_tokens_is_clamped_and_blurs_nothing(sanitizer_for):
    sanitizer = sanitizer_for()
    assert sanitizer.chat(user(image(1920, 1080)), max_completion_tokens=100_000).fixes == {"max_tokens_clamped"}
    assert 4096 - 2693 - 20 < sanitizer.last["max_completion_tokens"] < 4096 - 2693


SCREEN = image(1280, 720)  # 1,198 tokens


def words(count):
    return "word " * count


@pytest.mark.parametrize("text", [5000, 6900])
def test_the_answer_takes_no_pixel_from_a_new_image_that_fits(sanitizer_for, text):
    sanitizer, question = sanitizer_for(context=8192), user(words(text), SCREEN)
    assert sanitizer.chat(question, max_tokens=4096).fixes == {"max_tokens_clamped"}
    assert sanitizer.last["messages"] == [question]


@pytest.mark.parametrize(
    ("text", "max_tokens", "fixes"),
    [
        (6400, 4096, {"max_tokens_clamped"}),
        (6400, None, set()),
        (6800, 100, set()),
        (6800, None, {"image_resized"}),
        (7700, None, {"image_evicted"}),
    ],
)
def test_an_old_image_gives_way_only_if_under_512_tokens_are_left(sanitizer_for, text, max_tokens, fixes):
    outcome = sanitizer_for("qwen3", context=7900).chat(
        user(SCREEN), assistant(), user(words(text)), max_tokens=max_tokens
    )
    assert outcome.fixes == fixes


def test_an_icon_is_not_evicted_for_a_note_that_costs_more(sanitizer_for):
    messages = [user(image(28, 28)), assistant(), user(words(2800), SCREEN)]
    assert sanitizer_for().chat(*messages).fixes == set()


def test_older_images_shrink_before_the_newest(sanitizer_for):
    sanitizer = sanitizer_for("qwen3", context=4096)
    assert sanitizer.chat(*[user(SCREEN), assistant()] * 4, user(SCREEN)).fixes == {"image_resized"}
    assert sizes_in(sanitizer.last) == [(960, 512)] * 4 + [(1280, 720)]


def test_a_model_that_answers_in_pixels_loses_old_images_and_sees_the_others_whole(sanitizer_for):
    sanitizer = sanitizer_for(context=8192)
    assert sanitizer.chat(*[user(SCREEN), assistant()] * 6, user(SCREEN)).fixes == {"image_evicted"}
    assert set(sizes_in(sanitizer.last)) == {(1280, 720)}


def test_a_further_question_about_a_large_photo_sends_the_same_photo(sanitizer_for):
    sanitizer = sanitizer_for(context=8192)
    sanitizer.chat(user(PHOTO))
    sanitizer.chat(user(PHOTO), assistant(), user("What else?"))
    assert urls_in(sanitizer.bodies[0]) == urls_in(sanitizer.bodies[1])


@on_every_route
@pytest.mark.parametrize("after", [[], [user("Go on.")]], ids=["alone", "before a user's text"])
def test_an_agent_is_told_when_its_newest_screenshot_has_no_room(sanitizer_for, route, after):
    outcome = sanitizer_for().on(route, user(words(3900)), calling(), tool_result(SCREEN), *after)
    assert outcome.refusal[:2] == (400, "context_length_exceeded")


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
        user("word " * 30_200), assistant(), *[user(image(448, 448)), assistant()] * 10, user("And the last?")
    )
    assert 2 <= len(urls_in(sanitizer.last)) <= 6


def test_once_some_are_evicted_the_rest_keep_one_size_however_many_they_are(sanitizer_for):
    sanitizer = sanitizer_for("deepseek")
    sent = set()
    for turns in range(12, 20):
        sanitizer.chat(*[user(image(1280, 720)), assistant()] * (turns - 1), user(image(1280, 720)))
        sent |= set(sizes_in(sanitizer.last)[:-1])
    assert len(sent) == 1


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
        ("qwen3", {"context": 8192, "max_images": 8}),
        ("qwen3", {"context": 8192}),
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
        assert newest == messages[-1]["content"][1]
        assert len(urls_in(sanitizer.last)) <= flags.get("max_images", 100)
        past_limit.append("image_evicted" in outcome.fixes)
        messages.append(assistant())
    sent = [body["messages"] for body in sanitizer.bodies]
    kept = [
        after[: len(before) - 1] == before[:-1]  # The newest image may shrink once it is old.
        for (before, after), past in zip(pairwise(sent), past_limit[1:], strict=True)
        if past
    ]
    assert len(kept) > 30
    assert sum(kept) / len(kept) >= 0.7
