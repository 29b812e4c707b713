"""A model that takes no media, behind a template that demands a user message."""

import pytest

from tests.real.conftest import BED
from tests.support import files
from tests.support.requests import assistant, calling, fixes_of, image, message_of, said, sound, tool_result, user
from tests.support.routes import body_for, on_every_route


class TestStrictVllm:
    ENGINE = ("vllm", "qwen", "--language-model-only", "--chat-template", BED / "needs_user.jinja")

    @on_every_route
    @pytest.mark.parametrize(
        ("messages", "fix"),
        [
            ([user(image(), "Look."), assistant(), user("2+2?")], "image_evicted"),
            ([said("system", "Take a screenshot."), calling(), tool_result("done")], "role_changed"),
        ],
        ids=["an old image", "no user"],
    )
    def test_what_the_engine_refuses_is_answered(self, engine, proxy, route, messages, fix):
        body = {"model": engine.model, **body_for(route, messages)}
        assert engine.post(route, json=body).is_error
        response = proxy.post(route, json=body)
        assert (response.status_code, fix in fixes_of(response)) == (200, True), response.text

    def test_new_audio_is_refused_and_the_next_question_answered(self, proxy):
        spoken = user(sound(files.wav(0.1)))
        assert "takes no audio" in message_of(proxy.chat(spoken, max_tokens=1))
        assert fixes_of(proxy.chat(spoken, user("2+2?"), max_tokens=1)) == {"audio_evicted"}
