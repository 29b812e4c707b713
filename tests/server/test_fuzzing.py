"""No input gives a 500. For a long run: HYPOTHESIS_PROFILE=long scripts/test -k 'fuzzing or invariants'."""

import json
import random
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from tests.support import files
from tests.support.requests import QWEN_MARKER, data_url, image_part, images_in, picture_url, user

KEYS = "type text role content image_url url image source data video video_url audio_url file file_data detail uuid"
KEYS += " min_pixels max_pixels max_dynamic_patch tool_calls tool_call_id function arguments name thinking json_schema"
WORDS = (
    "text image_url image input_image video video_url audio_url file document thinking user assistant tool system low"
)
FIELDS = (
    "model stream stream_options n max_tokens max_completion_tokens stop stop_token_ids tools tool_choice documents"
)
FIELDS += " chat_template chat_template_kwargs mm_processor_kwargs response_format ignore_eos"

OTHER_FIELDS = "system instructions thinking output_config text reasoning stop_sequences prompt input echo suffix"
BLOCKS = [
    {"type": "tool_use", "id": "a", "name": "f", "input": {}},
    {"type": "tool_result", "tool_use_id": "a", "content": "x"},
]
ITEMS = [
    {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": "x"},
    {"type": "reasoning", "summary": [{"text": "x"}]},
]

# No text here can be an http URL, so nothing is ever fetched.
scalars = st.one_of(
    st.sampled_from(
        [*WORDS.split(), QWEN_MARKER, "<image>", "", "data:,", "data:video/jpeg;base64,", picture_url(40, 30)]
    ),
    st.text('ab <|>\\"\n\ud83d{}', max_size=6),
    st.sampled_from([None, True, False, 0, 1, -1, 3.5, 5000, 2**62, 2**70]),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=6,
)
extras = st.dictionaries(st.sampled_from(KEYS.split()), values, max_size=2)


def disturbed(good):
    return st.builds(lambda base, extra: base | extra, good, extras) | good


parts = disturbed(
    st.sampled_from([{"type": "text", "text": "<image>"}, {"type": "video", "video": [picture_url(40, 30)] * 3}])
    | st.builds(lambda options: {"type": "image_url", "image_url": {"url": picture_url(40, 30)} | options}, extras)
)
roles = st.sampled_from(["user", "assistant", "tool", "system", "developer"])
messages = disturbed(st.fixed_dictionaries({"role": roles, "content": st.lists(parts, max_size=3) | scalars}))
fields = st.dictionaries(st.sampled_from(FIELDS.split()), values, max_size=2)


def test_any_json_gets_an_answer_or_a_400(start):
    proxies = [
        start()[0],
        start("strict", max_images=2, oversize="reject", max_image_tokens=5)[0],
        start("internvl", release="0.5.4")[0],
        start("qwen", "lmdeploy", "0.10", templated=False)[0],
    ]

    @given(st.lists(messages, min_size=1, max_size=4), fields)
    def check(messages, fields):
        for proxy in proxies:
            assert proxy.post(content=json.dumps({"messages": messages, **fields})).status_code in (200, 400)

    check()


def test_any_json_on_the_other_routes_gets_an_answer_or_a_400(start):
    proxies = [start()[0], start("strict", "lmdeploy")[0]]
    blocks = parts | disturbed(st.sampled_from(BLOCKS))
    items = disturbed(st.sampled_from(ITEMS)) | disturbed(
        st.fixed_dictionaries({"role": roles, "content": st.lists(blocks, max_size=3)})
    )
    others = st.dictionaries(st.sampled_from([*FIELDS.split(), *OTHER_FIELDS.split()]), values, max_size=2)

    @given(st.lists(items, min_size=1, max_size=3), others)
    def check(items, fields):
        bodies = {
            "messages": {"messages": items, "max_tokens": 9},
            "responses": {"input": items},
            "embeddings": {"messages": items},
            "completions": {"prompt": QWEN_MARKER},
        }
        for proxy, (route, body) in product(proxies, bodies.items()):
            assert proxy.post(f"/v1/{route}", content=json.dumps(body | fields)).status_code in (200, 400)

    check()


def test_a_damaged_file_is_refused_or_arrives_whole(start):
    proxy, engine = start()
    rng, outcomes = random.Random(7), set()
    whole = [files.noise(kind) for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")]
    for original in [*whole, files.pdf("red", size=(50, 50)), files.video(3)]:
        for _ in range(20):
            data = bytearray(original)
            for _ in range(rng.randint(1, 4)):
                data[rng.randrange(min(len(data), rng.choice([64, 400, 99999])))] = rng.randrange(256)
            url = data_url(bytes(data))
            response = proxy.chat(user({"video_url": url} if original[4:12] == b"ftypisom" else image_part(url)))
            outcomes.add(response.status_code)
            if response.status_code == 200:
                assert all(picture.load() for picture in images_in(engine.last))
    assert outcomes == {200, 400}
