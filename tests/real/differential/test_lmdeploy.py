"""The corpus on LMDeploy 0.18, with a reasoning parser and a tool parser."""

from tests.real.differential.cases import chat, messages, responses, service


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
