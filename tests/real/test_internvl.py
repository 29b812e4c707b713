"""InternVL's real tilers, where the shape sets the cost."""

import openai
import pytest

from tests.support import printed
from tests.support.requests import calling, fixes_of, image, said, user

LABELS = "".join(f"Frame{n}: <IMAGE_TOKEN>\n" for n in range(1, 14)) + "What happens?"
LABELLED = "".join(f"Frame{n}:<img><IMG_CONTEXT></img>" for n in range(1, 14)) + "Whathappens?"


def frames(**hints):
    return user(LABELS, *(image(480, 360, (n, 0, 0), **hints) for n in range(13)))


def squeezed(prompt):
    return "".join(prompt.split())


class TestConvertedOnLmdeploy:
    ENGINE = ("lmdeploy", "internvl_hf", "--session-len", "40960")

    def test_without_the_proxy_thirteen_frames_overflow(self, engine):
        with pytest.raises(openai.BadRequestError, match=r"Input length \(433\d\d\)"):
            engine.create(frames(max_dynamic_patch=1))

    def test_the_tile_hint_is_enforced(self, engine, proxy):
        response = proxy.chat(frames(max_dynamic_patch=1))
        assert LABELLED in squeezed(engine.prompt_of(response))
        assert response.json()["usage"]["prompt_tokens"] < 3600

    def test_without_the_hint_they_fit_and_use_half_the_room(self, engine, proxy):
        response = proxy.chat(frames())
        assert LABELLED in squeezed(engine.prompt_of(response))
        assert 40960 / 2 < response.json()["usage"]["prompt_tokens"] < 40960 - 1024

    @pytest.mark.parametrize("flags", [(), ("--engine-release", "0.10")])
    @pytest.mark.parametrize("question", ["Read it.", "<IMAGE_TOKEN>Read it."])
    def test_each_slice_follows_its_label_and_costs_what_was_predicted(self, engine, proxy_with, flags, question):
        proxy, message = proxy_with(*flags), user(printed.filled_part(300, 12000, type_size=14), question)
        response = proxy.chat(message)
        labelled = "".join(f"Slice{number}:<img><IMG_CONTEXT></img>" for number in (1, 2))
        whole = "<img><IMG_CONTEXT></img>Thesameimageagainin2slices,toptobottom,whichmayoverlap."
        assert f"{whole}{labelled}Readit." in squeezed(engine.prompt_of(response))
        budget = proxy.post("/proxy/explain", json={"model": proxy.model, "messages": [message]}).json()["budget"]
        assert response.json()["usage"]["prompt_tokens"] == pytest.approx(budget["text"] + budget["images"], abs=8)

    def test_a_tools_screenshot_moves_to_a_user_turn(self, engine, proxy):
        messages = [user("Look"), calling(), said("tool", image(), tool_call_id="call_1")]
        response = proxy.chat(*messages)
        assert "user\nFrom tool call call_1:\n<img><IMG_CONTEXT></img>" in engine.prompt_of(response)
        assert "image_moved" in fixes_of(response)

    def test_the_form_for_release_0_10_gives_the_same_prompt(self, engine, proxy_with):
        response = proxy_with("--engine-release", "0.10").chat(frames(max_dynamic_patch=1))
        assert "parts_merged" in fixes_of(response)
        assert LABELLED in squeezed(engine.prompt_of(response))


class TestOriginalOnLmdeploy:
    ENGINE = ("lmdeploy", "internvl")

    @pytest.mark.parametrize(
        ("size", "hints"),
        [
            ((3200, 200), {"detail": "medium"}),
            ((2400, 1600), {"detail": "low"}),
            ((900, 900), {"max_dynamic_patch": 1}),
        ],
    )
    def test_a_hint_means_what_it_means_directly(self, engine, proxy, size, hints):
        question = user(image(*size, **hints), "What is it?")
        response = proxy.chat(question)
        assert (response.json()["usage"], fixes_of(response)) == (engine.chat(question).json()["usage"], set())

    def test_detail_high_raises_the_limit_as_it_does_directly(self, engine, proxy):
        plain, high = (user(image(1400, 400, **hints), "What is it?") for hints in ({}, {"detail": "high"}))
        tokens = proxy.create(high).usage.prompt_tokens
        assert tokens == engine.create(high).usage.prompt_tokens > engine.create(plain).usage.prompt_tokens

    def test_detail_high_that_overflows_is_fitted(self, engine, proxy):
        question = user(image(2400, 1600, detail="high"), "What is it?")
        assert engine.chat(question).status_code == 400
        assert 1794 < proxy.create(question).usage.prompt_tokens < 1850
