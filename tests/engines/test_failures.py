"""Each engine's ways of stating a limit, with figures put into the wording of the release that is named."""

import pytest

from proxy.engines import DIALECTS
from proxy.engines.failures import Limit, ReportedLimit
from tests.support.engine import completion, refusal
from tests.support.requests import image, sizes_in, user

EXPANDED = "Multimodal prompt is too long after expanding multimodal tokens. "
TOO_LONG = "Input length (900 tokens) exceeds the maximum allowed length (800 tokens). "
TOGETHER = "The prompt's multimodal items need 900 encoder cache tokens, more than the encoder cache size of 800. They"
COUNTED, UNCOUNTED = ReportedLimit(Limit.CONTEXT, 800, 900), ReportedLimit(Limit.CONTEXT, 800)
WORDINGS = [
    ("vllm 0.7.3", "Prompt length of 900 is longer than the maximum model length of 800.", COUNTED),
    ("vllm 0.15", "'max_tokens' (900) cannot be greater than the model's maximum context length (800).", UNCOUNTED),
    ("vllm 0.19", "max_tokens=900cannot be greater than max_model_len=max_total_tokens=800. Please", UNCOUNTED),
    ("vllm 0.28", "max_completion_tokens=900 cannot be greater than max_model_len=max_total_tokens=800.", UNCOUNTED),
    ("vllm 0.35", "max_output_tokens=900 cannot be greater than max_model_len=800. Please", UNCOUNTED),
    ("vllm 0.35", TOGETHER, ReportedLimit(Limit.MEDIA_TOKENS, 800)),
    ("sglang 1.0.1", f"{EXPANDED}{TOO_LONG}This model's maximum context length is 800 tokens on this server.", COUNTED),
    ("sglang 1.0.1", f"{TOO_LONG}This model's maximum context length is 800 tokens on this server.", COUNTED),
    (
        "sglang 1.0.1",
        "max_completion_tokens is too large: 900.This model supports at most 800 completion tokens.",
        UNCOUNTED,
    ),
    ("sglang 1.0.1", "Video count 3 exceeds limit 2 per request.", ReportedLimit(Limit.CLIPS, 2)),
    ("sglang 0.5.5", f"{EXPANDED}After expanding len(req.origin_input_ids_unpadded)=20 => 900 >= 800.", COUNTED),
    ("sglang 0.5.5", f"{TOO_LONG}Use a shorter input or enable --allow-auto-truncate.", COUNTED),
    ("sglang 0.5.5", "The input (900 tokens) is longer than the model's context length (800 tokens).", COUNTED),
    ("sglang 0.5.5", "Requested token count exceeds the model's maximum context length of 800 tokens. You", UNCOUNTED),
]


@pytest.mark.parametrize(("release", "words", "expected"), WORDINGS)
def test_a_limit_is_read_from_the_error_but_not_from_an_echo_of_it(release, words, expected):
    dialect = DIALECTS[release.split()[0]]()
    assert dialect.error_from(400, {"message": words}).reported == expected
    assert dialect.error_from(400, {"message": f"Unknown tool '{words}'"}).reported is None


def test_images_are_fitted_together_into_the_encoder_cache(start):
    proxy, engine = start()

    def reply(body):
        cells = sum(round(width / 28) * round(height / 28) for width, height in sizes_in(body))
        return refusal(TOGETHER) if cells > 800 else completion()

    engine.reply = reply
    assert [proxy.chat(user(image(700, 700), image(700, 700))).status_code for _ in range(2)] == [200, 200]
    assert len(engine.requests) == 3
