"""For any conversation: what is forwarded fits, has one placeholder per image, and needs no more sanitizing."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.core.conversation import Size
from proxy.models import profile
from proxy.models.template import ChatTemplate
from proxy.sanitize import stage
from tests.support.models import chatml
from tests.support.requests import QWEN_MARKER, image, sizes_in, text

PIECES = [
    QWEN_MARKER,
    "<|image_pad|>",
    "<|image_pad|>" * 40,
    "<|image_",
    "pad|>",
    "<image>",
    "<ima",
    "ge>",
    "<IMAGE_TOKEN>",
]
PIECES += [
    "<IMG_CONTEXT>",
    "<img>",
    "<|image_1|>",
    "[IMG]",
    "<|im_end|>",
    "\n",
    " ",
    "Look",
    "word " * 60,
    "word " * 900,
]
FOREIGN = {"<|image_pad|>", "<image>", "<IMAGE_TOKEN>", "<IMG_CONTEXT>", "<|image_1|>", "[IMG]"}
SIZES = [(1, 1), (64, 64), (480, 360), (1280, 720), (700, 1500), (2400, 8)]
HINTS = [{}, {}, {"detail": "low"}, {"max_dynamic_patch": 2}, {"max_pixels": 50_000}]

words = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
images = st.builds(lambda size, hints: image(*size, **hints), st.sampled_from(SIZES), st.sampled_from(HINTS))
roles = st.sampled_from(["user", "user", "user", "assistant", "assistant", "system", "tool"])
messages = st.fixed_dictionaries({"role": roles, "content": st.lists(words.map(text) | images, max_size=5) | words})

# The token that a placeholder holds once, and the text that the engine writes for an image part.
SETUPS = {
    "qwen on vllm": ("qwen2.5-vl", "<|image_pad|>", "<|image_pad|>", {"model": "qwen"}),
    "internvl, four images": ("internvl", "<image>", "<image>", {"model": "internvl", "max_images": 4}),
    "deepseek, injected": (
        "deepseek-vl2",
        "<image>",
        "",
        {"model": "deepseek", "release": "0.7.3", "templated": False},
    ),
    "lmdeploy 0.10": (
        "internvl-hf",
        "<IMAGE_TOKEN>",
        "",
        {"model": "internvl_hf", "kind": "lmdeploy", "release": "0.10"},
    ),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_what_is_forwarded_fits_and_is_clean(sanitizer_for, setup):
    family, token, written, flags = SETUPS[setup]
    sanitizer = sanitizer_for(context_length=3000, **flags)
    geometry, forwarded = profile.named(family).geometry, []

    @given(st.lists(messages, min_size=1, max_size=7), st.sampled_from([None, 10, 2000, 100_000]))
    def check(messages, max_tokens):
        outcome = sanitizer.chat(*messages, max_tokens=max_tokens)
        if not outcome.accepted:
            assert outcome.refusal[1] in ("context_length_exceeded", "too_many_images")
            return
        forwarded.append(body := sanitizer.last)
        sizes = sizes_in(body)
        template = ChatTemplate(body.get("chat_template") or chatml(written), "")
        prompt = template.render(body["messages"])
        assert prompt.count(token) == len(sizes)
        cost = sum(geometry.tokens(Size(*size), len(sizes)) for size in sizes)
        assert len(sanitizer.engine.encode(prompt.replace(token, ""))) + cost + (body["max_tokens"] or 1) <= 3000

        again = sanitizer.sanitize(body)
        if again.accepted and "image_positioned" in again.fixes and any(each in prompt for each in FOREIGN - {token}):
            return  # Another family's marker stayed as text, and its message now has as many images as markers.
        assert (again.accepted, sanitizer.last) == (True, body)
        if written:  # elsewhere the dialect types markers, which are read back as positions
            assert again.fixes == set()

    check()
    assert len(forwarded) > 50


def test_the_stages_for_media_would_change_nothing_in_a_request_without(start, monkeypatch):
    proxy, _ = start(max_images=1, max_image_tokens=64)
    skipping = stage.run

    async def run_all(stages, plan, resources):
        await skipping([replace(each, for_media=False) for each in stages], plan, resources)

    @given(st.lists(st.fixed_dictionaries({"role": roles, "content": words}), min_size=1, max_size=5))
    def check(messages):
        reports = []
        for run in (skipping, run_all):
            monkeypatch.setattr(stage, "run", run)
            reports.append(proxy.post("/proxy/explain", json={"messages": messages}).raise_for_status().json())
        assert reports[0] == reports[1]

    check()
