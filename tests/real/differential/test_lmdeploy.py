"""The corpus on LMDeploy 0.18, with a reasoning parser and a tool parser."""

import pytest

from tests.real.differential.cases import chat, messages, responses, service
from tests.real.differential.comparison import END
from tests.real.differential.realistic.passages import EVERY_PASSAGE
from tests.real.differential.realistic.request import SENDERS, Request
from tests.support.requests import user


class TestLmdeploy(
    chat.Chat,
    chat.SeveralImages,
    chat.Reasoning,
    chat.Tools,
    chat.CurrentChat,
    responses.Responses,
    messages.LmdeployMessages,
    service.Service,
):
    ENGINE = (
        *("lmdeploy", "qwen_agent", "--session-len", "1100"),
        *("--tool-call-parser", "qwen3", "--reasoning-parser", "default"),
    )
    PROXY_FLAGS = ("--context-length", "1100")  # LMDeploy does not tell it

    @pytest.mark.parametrize("route", SENDERS)
    @pytest.mark.parametrize("half", [0, 1])  # All of them would not fit the context.
    def test_a_reply_with_every_passage_comes_back_as_written(self, compare, half, route, stream):
        lines = [*EVERY_PASSAGE.split("\n")[half::2], "The end."]
        compare.script("<think>Hm.</think>", "\n".join(lines), END)
        compare(Request([user("Where do I click?")], max_tokens=1050, stream=stream, route=route), shows="The end.")
