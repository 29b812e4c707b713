"""Models whose chat template is missing, blind to images, or strict."""

import re

import openai
import pytest
from starlette.responses import Response

from tests.support.engine import Engine
from tests.support.models import NO_SYSTEM_BESIDE_IMAGES, chatml
from tests.support.requests import QWEN_MARKER, calling, error_of, fixes_of, image, message_of, said, user
from tests.support.servers import serving

QUESTION = [said("system", "Be brief."), user("Left ", image(), " right")]
PROMPT = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nLeft @ right<|im_end|>\n<|im_start|>assistant\n"
SHORT = {"max_tokens": 2, "return_token_ids": True}


def folded(prompt):
    return re.sub(r"<\|vision_start\|>(<\|image_pad\|>)+<\|vision_end\|>|(<image>)+", "@", prompt)


class TestNoneOnTrustingVllm:
    ENGINE = ("vllm", "qwen_no_template", "--trust-request-chat-template")

    def test_the_shipped_template_is_injected(self, engine, proxy):
        with pytest.raises(openai.BadRequestError, match="chat template"):
            engine.create(*QUESTION)
        response = proxy.chat(*QUESTION, **SHORT)
        assert "template_injected" in fixes_of(response)
        assert folded(engine.prompt_of(response)) == PROMPT

    def test_it_renders_tools_and_their_calls(self, engine, proxy):
        tools = [{"type": "function", "function": {"name": "screenshot", "parameters": {"type": "object"}}}]
        messages = [user("Look"), calling(), said("tool", "Done", tool_call_id="call_1")]
        prompt = engine.prompt_of(proxy.chat(*messages, tools=tools, tool_choice="none", **SHORT))
        assert re.search(
            r'<tools>.*"screenshot".*<tool_call>\n{"name": "screenshot", "arguments": {}}.*Done', prompt, re.S
        )

    def test_a_system_message_that_is_refused_beside_an_image_joins_the_user(self, engine, proxy_with, tmp_path):
        source = NO_SYSTEM_BESIDE_IMAGES + chatml(QWEN_MARKER)
        (template := tmp_path / "mine.jinja").write_text(source)
        assert "No system message" in message_of(engine.chat(*QUESTION, chat_template=source))
        prompt = engine.prompt_of(proxy_with("--chat-template", template).chat(*QUESTION, **SHORT))
        assert folded(prompt).startswith("<|im_start|>user\nBe brief.\n\nLeft @ right<|im_end|>")

    def test_the_operators_template_wins_and_a_clients_is_dropped(self, engine, proxy_with, tmp_path):
        (template := tmp_path / "mine.jinja").write_text("{% for m in messages %}[{{ m.content }}]{% endfor %}")
        response = proxy_with("--chat-template", template).chat(*QUESTION, chat_template="{{ 7 * 7 }}", **SHORT)
        assert folded(engine.prompt_of(response)) == "[Be brief.][Left @ right]"


class TestNoneOnWaryVllm:
    ENGINE = ("vllm", "qwen_no_template")

    def test_the_error_names_the_flag(self, engine, proxy):
        assert "--trust-request-chat-template" not in message_of(engine.chat(*QUESTION))
        refused = proxy.chat(*QUESTION)
        assert error_of(refused) == (400, "chat_template_missing", "messages")
        assert "--trust-request-chat-template" in message_of(refused)


class TestBlindOnWaryVllm:
    ENGINE = ("vllm", "qwen_blind_template")

    def test_the_request_is_repaired_and_the_flag_logged_once(self, engine, proxy):
        assert engine.chat(*QUESTION, **SHORT).status_code == 400
        for _ in range(2):
            assert folded(engine.prompt_of(proxy.chat(*QUESTION, **SHORT))) == PROMPT
        assert proxy.log.read_text().count("--trust-request-chat-template") == 1

    def test_a_video_goes_as_images(self, engine, proxy):
        response = proxy.chat(user({"type": "video", "video": [image()["image_url"]["url"]] * 3}), **SHORT)
        frames = "".join(f"Video 1, frame {number} of 3:@" for number in (1, 2, 3))
        assert f"user\n{frames}<|im_end|>" in folded(engine.prompt_of(response))


class TestNoneOnLmdeploy:
    ENGINE = ("lmdeploy", "qwen_no_template")

    def test_the_proxy_renders_the_prompt(self, engine, proxy):
        assert "<|im_start|>" not in engine.prompt_of(engine.chat(*QUESTION))
        response = proxy.chat(*QUESTION)
        assert "template_injected" in fixes_of(response)
        assert folded(engine.prompt_of(response)) == PROMPT

    def test_a_prefill_is_left_open(self, engine, proxy):
        assert folded(engine.prompt_of(proxy.chat(*QUESTION, said("assistant", "It is")))) == PROMPT + "It is"


class TestDeepSeekOnVllmsFrontEnd:
    """Its language model does not run on a CPU. Chat requests are recorded, then put to the real /tokenize."""

    ENGINE = ("render", "deepseek")

    @pytest.fixture
    def prompt_for(self, engine, folders, stack, proxy_to):
        class Recorder(Engine):
            async def describe(self, path, body):
                response = engine.post(path, json=body) if body else engine.get(path)
                return Response(response.content, response.status_code)

        recorder = Recorder(folders / "deepseek")
        proxy = proxy_to(stack.enter_context(serving(recorder)))

        def prompt_for(*messages):
            assert proxy.chat(*messages, model=engine.model).status_code == 200
            tokens = engine.post("/tokenize", json={"messages": recorder.last["messages"]}).json()["tokens"]
            assert len(tokens) < 4096
            return folded(engine.post("/detokenize", json={"tokens": tokens}).json()["prompt"])

        return prompt_for

    def test_images_stay_beside_their_labels_and_fit(self, prompt_for):
        assert "Before: @ After: @" in prompt_for(user("Before: ", image(4032, 3024), " After: ", image(4032, 3024)))

    def test_an_agents_messages_are_made_to_alternate(self, engine, prompt_for):
        messages = [
            user("One"),
            user("Two"),
            calling(),
            said("tool", "Shot", image(), tool_call_id="call_1"),
            user("Three"),
        ]
        assert engine.post("/tokenize", json={"messages": messages}).status_code == 400
        assert re.search(
            r"User\|>: One\n\nTwo.*Assistant.*User\|>: Result of.*Shot.*@Three", prompt_for(*messages), re.S
        )
