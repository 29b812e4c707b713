"""For any conversation: after a refusal, a client that keeps its history and adds a plain question gets an answer."""

import base64
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.core.conversation import Route
from tests.support import files
from tests.support.engine import completion, refusal
from tests.support.requests import (
    assistant,
    calling,
    data_url,
    image,
    image_part,
    parts_in,
    said,
    sound,
    sounds_in,
    tool_call,
    tool_result,
    urls_in,
    user,
)
from tests.support.routes import CONVERSATION_ROUTES, body_for

CORRUPT_SOUND = sound(b"RIFF")
PARTS = [
    "Look.",
    image(),
    image(900, 900),
    image_part(data_url(b'<svg xmlns=""/>', "image/svg+xml")),
    image_part(data_url(files.incompressible_png()[:900])),
    image(1100, 1000),
    image_part("file:///photo.png"),
    image_part(""),
    sound(files.wav(0.01)),
    CORRUPT_SOUND,
    {"type": "file", "file": {"file_id": "f"}},
    {"type": "image_embeds", "image_embeds": "AAAA"},
]
SCREENSHOT_AS_TEXT = base64.b64encode(files.incompressible_png()).decode()

# A whole message is often one part repeated, or few would get past the first bad part to the limits.
parts = st.sampled_from(PARTS)
contents = st.lists(parts, min_size=1, max_size=3) | st.builds(lambda part, n: [part] * n, parts, st.integers(1, 9))
results = contents | st.just([SCREENSHOT_AS_TEXT])
turns = st.one_of(
    contents.map(lambda content: [user(*content)]),
    contents.map(lambda content: [assistant(), user(*content)]),
    st.builds(
        lambda arguments, result: [calling(tool_call(arguments=arguments)), tool_result(*result)],
        st.sampled_from(["{}", '{"path": "a']),
        results,
    ),
)
openings = st.just([]) | contents.map(lambda content: [said("system", *content)])


def strict_engine(images, sounds):
    """Refuses as vLLM does. `images` is None for a model that reads only text."""

    def reply(body):
        try:
            for message in body["messages"]:
                for call in message.get("tool_calls", ()):
                    json.loads(call["function"]["arguments"])
        except ValueError as error:
            return refusal(str(error))
        if images is None and any(part["type"] != "text" for part in parts_in(body)):
            return refusal("alias is not a multimodal model")
        for name, count, limit in [("image", len(urls_in(body)), images or 0), ("audio", len(sounds_in(body)), sounds)]:
            if count > limit:
                return refusal(f"At most {limit} {name}(s) may be provided in one prompt.")
        return refusal("Invalid or corrupted audio data.") if CORRUPT_SOUND in sounds_in(body) else completion()

    return reply


def names_a_flag(response):
    """What the operator can mend is refused for as long as it is in the newest turn."""
    return "--max-image-megapixels" in response.text or "--allow-media-path" in response.text


SETUPS = {
    "two images and two sounds": (strict_engine(2, 2), {}),
    "text only": (strict_engine(None, 0), {}),
    "a small context": (strict_engine(99, 0), {"context": 1400, "oversize": "reject", "max_media_parts": 8}),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_no_conversation_is_stuck(start, setup):
    reply, flags = SETUPS[setup]
    proxy, engine = start(release="0.28.0", max_image_megapixels=1, **flags)
    engine.reply, refusals = reply, Counter()

    @settings(max_examples=settings().max_examples // 2)
    @given(st.sampled_from(CONVERSATION_ROUTES), openings, st.lists(turns, min_size=1, max_size=3))
    def check(route, opening, turns):
        messages = [*opening, *(message for turn in turns for message in turn)]
        if route is Route.MESSAGES:  # Its arguments are objects, which cannot be cut off.
            messages = [calling() if "tool_calls" in message else message for message in messages]
        first = proxy.post(route, json=body_for(route, messages))
        if first.is_error:
            assert first.status_code == 400, first.text
            is_over_a_limit = any(words in first.text for words in ("may hold", "context length", "--max-media-parts"))
            assert messages[-1]["role"] == "user" or is_over_a_limit or names_a_flag(first), first.text
            refusals[route] += 1
            second = proxy.post(route, json=body_for(route, [*messages, user("What is 2+2?")]))
            assert second.status_code == 200 or names_a_flag(second), second.text

    check()
    assert refusals.keys() == set(CONVERSATION_ROUTES)
