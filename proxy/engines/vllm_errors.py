"""The errors in which vLLM states a limit. Each pattern matches from the start of the message.

The wordings are those of 0.5.4, 0.7.3, 0.9.2, 0.11.0, 0.15.0, 0.19.0, 0.28.0 and 0.35.0.
"""

from proxy.engines.failures import LIMIT, USED, Limit

_CONTEXT = (
    rf"This model's maximum context length is {LIMIT} tokens",
    rf"Input length \({USED}\) exceeds model's maximum context length \({LIMIT}\)",
    rf"The prompt \(total length {USED}\) is too long to fit [a-z ]+\(context length {LIMIT}\)",
    rf"Prompt length of {USED} is longer than the maximum model length of {LIMIT}\.",
    rf"The decoder prompt \(length {USED}\) [a-z1() ]+ the maximum model length of {LIMIT}\.",
    rf"'max_tokens' or '\w+' is too large: \d+\. This model's maximum context length is {LIMIT} ",
    rf"'max_tokens' \(\d+\) cannot be greater than the model's maximum context length \({LIMIT}\)",
    # 0.19 leaves out the first space, and it and 0.28 name the limit twice.
    rf"max_(?:completion_|output_)?tokens=\d+ ?cannot be greater than max_model_len=(?:max_total_tokens=)?{LIMIT}\.",
)

LIMIT_ERRORS = (
    *((Limit.CONTEXT, pattern) for pattern in _CONTEXT),
    (Limit.CLIPS, rf"At most {LIMIT} video\(s\) may be provided in one (?:request|prompt)\."),
    (Limit.IMAGES, rf"At most {LIMIT} image\(s\) may be provided in one (?:request|prompt)\."),
    (Limit.SOUNDS, rf"At most {LIMIT} audio\(s\) may be provided in one (?:request|prompt)\."),
    (Limit.MEDIA, r"[\w./:@+-]+ is not a multimodal model\Z"),
    (Limit.ITEM_TOKENS, rf"The decoder prompt contains a\(n\) \w+ item with [\w ,-]+ encoder cache size {LIMIT}\."),
    (
        Limit.MEDIA_TOKENS,
        rf"The prompt's multimodal items need \d+ encoder cache tokens, more than the encoder cache size of {LIMIT}\.",
    ),
)
