"""The corpus on vLLM 0.35, with a reasoning parser and a tool parser."""

from tests.real.differential.cases import chat, messages, planted, responses, runaway, service


class TestVllm(
    chat.Chat,
    chat.SeveralImages,
    chat.Sampling,
    chat.Reasoning,
    chat.Tools,
    chat.CurrentChat,
    chat.VllmChat,
    responses.VllmResponses,
    messages.VllmMessages,
    service.VllmService,
    service.LoadMetrics,
    runaway.RunawayOnEveryRoute,
    planted.PlantedDifferences,
):
    ENGINE = (
        *("vllm", "qwen_agent", "--max-model-len", "1100"),  # a thinking budget is at least 1,024
        *("--enable-prompt-tokens-details", "--enable-server-load-tracking"),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--reasoning-parser", "deepseek_r1"),
    )
    # Without the second, the first request for logprobs waits for a compiler.
    ENVIRONMENT = (("VLLM_ENABLE_RESPONSES_API_STORE", "1"), ("TORCHDYNAMO_DISABLE", "1"))
