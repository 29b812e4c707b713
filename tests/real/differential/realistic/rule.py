"""The rule: a request arrives with the same text and pixels, and its reply comes back as written.

Each exception is a function here. It gets its evidence from the engine, and returns the request as the exception allows
it to be changed. That request is then sent directly, and no difference at all may remain.
"""

import re
from dataclasses import replace

import pytest

from tests.real.differential.differences import fail_on, unexplained
from tests.real.differential.pictures import resized_version

LEAST_ROOM = 512  # Older images may give way if the answer would get fewer tokens than this, or than it asks for.
ZERO_WIDTH_SPACE = "\u200b"


def check_rule(compare, request):
    """Returns the proxy's outcome. The request's text and its newest turn's images must fit the context."""
    proxied = compare.proxied(request)
    assert proxied.status == 200, proxied.error
    allowed = _special_tokens_escaped(compare, request, proxied)
    allowed = _older_pictures_given_way(compare, allowed, proxied)
    allowed = _max_tokens_clamped(compare, allowed, proxied, request.margin)
    found = unexplained(compare.direct(allowed), proxied)
    # The first call fills the prefix cache for the second. Other cases compare the figures about that cache.
    fail_on([difference for difference in found if "cache" not in difference.place], proxied)
    return proxied


def room_left(compare, request):
    """Returns how many tokens the engine alone has left for an answer, which is 0 if it refuses the prompt."""
    direct = compare.direct(replace(request, max_tokens=1, stream=False))
    return compare.engine.context - direct.tokens if direct.prompts else 0


def _special_tokens_escaped(compare, request, proxied):
    """The evidence is that the engine reads the text as one token."""
    for rest in set(re.findall(f"<{ZERO_WIDTH_SPACE}([^<>]+>)", proxied.prompts[-1]["text"])):
        if len(compare.token_ids(f"<{rest}")) == 1:
            request = request.with_text(f"<{rest}", f"<{ZERO_WIDTH_SPACE}{rest}")
    return request


def _older_pictures_given_way(compare, request, proxied):
    """The evidence is that the engine alone would leave the answer too little room."""
    changed = [url for url in request.older_pictures if url not in proxied.received]
    if not changed:
        return request
    room = room_left(compare, request)
    if room >= min(LEAST_ROOM, request.max_tokens or LEAST_ROOM):
        pytest.fail(f"{len(changed)} older images gave way, with {room} tokens left for the answer.", pytrace=False)
    stand_ins = {url: resized_version(url, proxied.received) for url in changed}
    assert {"image_resized" if url else "image_evicted" for url in stand_ins.values()} <= proxied.fixes
    return request.with_pictures(stand_ins)


def _max_tokens_clamped(compare, request, proxied, margin):
    """The evidence is the prompt's length, which the comparison then confirms. The answer gets what is left."""
    room = compare.engine.context - proxied.tokens
    if not request.max_tokens or request.max_tokens <= room - margin:
        return request
    given = proxied.prompts[-1]["settings"]["max_tokens"]
    assert room - margin <= given <= min(room, request.max_tokens), f"max_tokens is {given}, with {room} left."
    return replace(request, max_tokens=given)
