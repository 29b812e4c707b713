"""The evidence that excuses a resize. It comes from the engine, and never from what the proxy reports."""

import pytest

from tests.real.differential.pictures import area, distance, enlarged, resized_version
from tests.support.requests import opened

# A resized image fills at least half of its room, and the answer's reserve is at most a quarter of the context.
LARGER = 2.2
MOST_RESERVED = 0.25


def found_in(proxied):
    """Maps each picture that did not reach the engine as it was to its resize. It fails if the engine got none."""
    others = [url for url in proxied.received if url not in proxied.sent]
    resized = {}
    for original in proxied.sent:
        if smaller := resized_version(original, others):
            resized[original] = smaller
        elif proxied.received and original not in proxied.received:
            distances = {_size(url): round(distance(original, url), 1) for url in others}
            _fail(f"The engine got no faithful resize of the {_size(original)} picture. The distances: {distances}")
    if resized and proxied.status == 200 and "image_resized" not in proxied.fixes:
        _fail(f"The proxy did not report its resize, but only {sorted(proxied.fixes)}.")
    return resized


def check_cap(resized, cap):
    for original, smaller in resized.items():
        if not cap / 2 <= area(smaller) <= cap < area(original):
            _fail(f"{_size(original)} as {_size(smaller)} does not follow from the cap of {cap} pixels.")


def check_need(resized, call_directly, proxied, context):
    """Fails unless the engine cannot take the originals, nor much larger resizes with room for an answer."""
    sizes = ", ".join(f"{_size(original)} as {_size(smaller)}" for original, smaller in resized.items())
    # A prompt that the engine has truncated fills the context but for one token.
    if _fits(call_directly({}), proxied, context - 2):
        _fail(f"The engine takes the original, but the proxy sent {sizes}.")
    larger = {original: enlarged(original, smaller, LARGER) for original, smaller in resized.items()}
    if _fits(call_directly(larger), proxied, context * (1 - MOST_RESERVED)):
        _fail(f"{sizes} is needlessly small: {LARGER} times that area leaves room for an answer.")


def _fits(direct, proxied, most_tokens):
    """Some engines answer 200 to a prompt that is too long, and never give it to the model."""
    reached_the_model = direct.status == proxied.status and len(direct.prompts) >= len(proxied.prompts)
    return reached_the_model and direct.tokens <= most_tokens


def _size(url):
    return "{}x{}".format(*opened(url).size)


def _fail(message):
    pytest.fail(message, pytrace=False)
