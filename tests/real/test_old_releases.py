"""The two faults that stop an old vLLM, on the releases that have them, and where those releases put images.

The last test of each class sends the fatal request directly, so no engine is left for a test after it.
"""

import ast
import re

import pytest

from proxy.core.resources import CONFIGS
from tests.real.conftest import BED, running
from tests.support.requests import QWEN_MARKER, calling, fixes_of, image, tool_call, tool_result, user
from tests.support.servers import free_port, wait_for

ONE_TILE = user(image(448, 448), "What is it?")
THREE_IMAGES = user(*(image(640, 480, colour) for colour in ("red", "green", "blue")), "Compare them.")


@pytest.fixture(scope="class")
def engine(request, tmp_path_factory):
    """The old engine that the class's `RELEASE` names, with its model and more flags."""
    release, model, *flags = request.cls.RELEASE
    port, log = free_port(), tmp_path_factory.mktemp(model) / "engine.log"
    command = [BED / "old" / "run", release, model, str(port), *flags]
    with running(command, port, "/health", log, PYTHONUNBUFFERED="1") as client:
        yield client


def prompt_from(client, engine, *messages):
    """The prompt that the engine built. These releases tell it only to their log."""
    response = client.chat(*messages, max_tokens=1)
    assert response.status_code == 200, response.text
    logged = re.search(rf"request {response.json()['id']}: prompt: (.*), params: ", engine.log.read_text())
    return ast.literal_eval(logged[1])


def assert_dies_of(engine, message, complaint):
    assert engine.chat(message, max_tokens=1).is_error
    wait_for(lambda: complaint in engine.log.read_text())
    wait_for(lambda: not engine.answers("/health"))


class TestInternVlOn054:
    """Under `--served-model-name`, this release does not tell which model it runs."""

    RELEASE = ("vllm-0.5.4", "internvl", "--served-model-name", "eyes")

    @pytest.fixture(params=[(), ("--profile", "internvl")], ids=["unknown family", "known family"])
    def steering(self, request, proxy_with):
        proxy = proxy_with(*request.param)
        assert ("family is unknown" in proxy.log.read_text()) == (not request.param)
        return proxy

    @pytest.mark.parametrize("text", ["<image>\nRead.", "Left <image> right"])
    def test_a_typed_marker_gives_the_direct_prompt(self, engine, proxy, text):
        message = user(image(896, 448), text)
        assert prompt_from(proxy, engine, message) == prompt_from(engine, engine, message)

    def test_an_image_of_one_tile_is_answered(self, engine, steering):
        for message in (ONE_TILE, user(image(900, 900, max_dynamic_patch=1), "What is it?")):
            response = steering.chat(message, max_tokens=1)
            assert (response.status_code, engine.answers("/health")) == (200, True)
        assert "engine_bug_avoided" in fixes_of(steering.chat(ONE_TILE, max_tokens=1))

    def test_directly_it_stops_the_engine(self, engine):
        assert_dies_of(engine, ONE_TILE, "256 image tokens to 512 placeholders")


class TestDeepSeekOn073:
    RELEASE = (
        *("vllm-0.7.3", "deepseek", "--max-model-len", "8192", "--limit-mm-per-prompt", "image=6"),
        *("--hf-overrides", '{"architectures": ["DeepseekVLV2ForCausalLM"]}'),
        *("--chat-template", CONFIGS / "templates" / "deepseek-vl2.jinja"),
    )

    @pytest.mark.parametrize(
        "message",
        [
            user("Before: <image> After: <image> What changed?", image(), image(colour="blue")),
            user(image(), "<image>\n<|grounding|>Read the page."),
        ],
        ids=["between the words", "leading"],
    )
    def test_typed_markers_give_the_direct_prompt(self, engine, proxy, message):
        assert prompt_from(proxy, engine, message) == prompt_from(engine, engine, message)

    def test_three_images_are_answered(self, engine, proxy):
        response = proxy.chat(THREE_IMAGES, max_tokens=1)
        assert (response.status_code, "engine_bug_avoided" in fixes_of(response)) == (200, True)
        assert engine.answers("/health")

    def test_directly_they_stop_the_engine(self, engine):
        assert_dies_of(engine, THREE_IMAGES, "1263 multimodal tokens to 3069 placeholders")


class TestQwenOn073:
    """Its template writes the placeholders, so the proxy must type none."""

    RELEASE = ("vllm-0.7.3", "qwen")
    TYPED = user(f"Left {QWEN_MARKER} right", image())

    def test_no_cut_off_call_ends_a_conversation(self, engine, proxy):
        messages = [user("Go."), calling(tool_call(arguments='{"path": "a')) | {"content": ""}, tool_result("error")]
        assert engine.chat(*messages, max_tokens=1).status_code == 400
        assert fixes_of(proxy.chat(*messages, max_tokens=1).raise_for_status()) == {
            "arguments_repaired",
            "tools_in_prompt",
        }

    def test_a_typed_marker_becomes_the_images_place(self, engine, proxy):
        assert prompt_from(proxy, engine, self.TYPED) == prompt_from(engine, engine, user("Left ", image(), " right"))

    def test_directly_it_stops_the_engine(self, engine):
        assert_dies_of(engine, self.TYPED, "IndexError: list index out of range")
