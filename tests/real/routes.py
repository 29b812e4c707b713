"""The other routes on a real engine that serves Qwen2.5-VL, through the official clients."""

import anthropic
import openai
import pytest

from tests.support.requests import QWEN_MARKER, picture_url, user

WORDS = f"{QWEN_MARKER}What is it?"


class OtherRoutes:
    @pytest.mark.parametrize("stream", [False, True])
    def test_a_photo_on_the_messages_route(self, engine, proxy, stream):
        def ask(client):
            source = {"type": "base64", "media_type": "image/jpeg", "data": picture_url(4032, 3024).partition(",")[2]}
            request = {
                "model": client.model,
                "max_tokens": 3,
                "messages": [user({"type": "image", "source": source}, WORDS)],
            }
            if not stream:
                return client.anthropic.messages.create(**request)
            with client.anthropic.messages.stream(**request) as events:
                return events.get_final_message()

        with pytest.raises(anthropic.APIStatusError):
            ask(engine)
        message = ask(proxy)
        assert (message.stop_reason, message.usage.output_tokens, bool(message.content[0].text)) == (
            "max_tokens",
            3,
            True,
        )
        assert 2048 < message.usage.input_tokens < 4096

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_photo_on_the_responses_route(self, engine, proxy, stream):
        def ask(client):
            photo = {"type": "input_image", "image_url": picture_url(4032, 3024), "detail": "auto"}
            question = user(photo, {"type": "input_text", "text": WORDS})
            reply = client.openai.responses.create(
                model=client.model, input=[question], max_output_tokens=3, stream=stream
            )
            return list(reply)[-1].response if stream else reply

        with pytest.raises(openai.APIError):
            ask(engine)
        response = ask(proxy)
        assert (response.status, response.usage.output_tokens, bool(response.output_text)) == ("incomplete", 3, True)
        assert 2048 < response.usage.input_tokens < 4096

    def test_a_stray_vision_token_in_a_completion_is_inert(self, engine, proxy):
        counts = [
            c.openai.completions.create(model=c.model, prompt=QWEN_MARKER, max_tokens=2).usage.prompt_tokens
            for c in (engine, proxy)
        ]
        assert (counts[0], counts[1] > 12) == (3, True)
        pieces = list(proxy.openai.completions.create(model=proxy.model, prompt="Hi", max_tokens=2, stream=True))
        assert pieces[-1].choices[0].finish_reason == "length"
