"""Lifting files out of a body saves work, and changes nothing else."""

import base64
import json
import sys
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.exchange import extraction
from tests.support import files
from tests.support.requests import assistant, calling, data_url, image_part, said, tool_call, urls_in, user
from tests.support.servers import kilobytes

PNG = files.noise("PNG").ljust(extraction.SHORTEST + 1, b"\0")
URL, BARE = data_url(PNG), base64.b64encode(PNG).decode()
JPEG = data_url(files.noise("JPEG").ljust(extraction.SHORTEST, b"\0"), "image/jpeg")
WAV = data_url(b"RIFF\0\0\0\0WAVEfmt ".ljust(extraction.SHORTEST, b"\0"), "audio/wav")


def chat(*messages, **fields):
    return "/v1/chat/completions", json.dumps({"messages": messages, **fields})


def spoiled(old, new):
    route, body = chat(user(image_part(URL)))
    return route, body.replace(old, new)


ANTHROPIC = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BARE}}
MEDIA = {
    "twice": chat(user(image_part(URL), "and", image_part(URL))),
    "bare": chat(user(image_part(BARE))),
    "wrong type": chat(user(image_part(data_url(PNG, "image/jpeg")))),
    "frames": chat(user({"type": "video", "video": [JPEG] * 4})),
    "sound": chat(user({"type": "audio_url", "audio_url": {"url": WAV}})),
    "from a tool": chat(user("Go"), calling(), said("tool", image_part(URL), tool_call_id="call_1")),
    "beside a lone surrogate": chat(user(image_part(URL), "\ud83d")),
    "no image, in the history": chat(user(image_part(data_url(bytes(5000)))), assistant(), user("Hi")),
    "responses": ("/v1/responses", json.dumps({"input": [user({"type": "input_image", "image_url": URL})]})),
    "messages": ("/v1/messages", json.dumps({"messages": [user(ANTHROPIC)], "max_tokens": 9})),
    "explained": ("/proxy/explain?data=true", chat(user(image_part(URL)))[1]),
    "explained briefly": ("/proxy/explain", chat(user(image_part(URL)))[1]),
}
NO_MEDIA = {
    "as text": chat(user(URL)),
    "as text and as an image": chat(user(URL, image_part(URL))),
    "quoted in text": chat(user(f'<img src="{URL}"> or "{BARE}')),
    "in arguments": chat(user("Go"), calling(tool_call(arguments=json.dumps({"file": BARE}))), user("And?")),
    "in an unknown part": chat(user({"type": "input_audio", "input_audio": {"data": BARE, "format": "wav"}})),
    "in an unknown field, and as its key": chat(user(image_part(URL)), **{BARE: URL}),
    "beside the url": chat(user(image_part(URL, preview=URL))),
    "a clip of one frame": chat(user({"video_url": {"url": JPEG.replace("image/", "video/")}})),
    "in a broken part of the history": chat(user(image_part(URL, max_pixels=-1)), assistant(), user("Hi")),
    "a prompt": ("/v1/completions", json.dumps({"prompt": BARE})),
    "a repeated key": spoiled('"url"', f'"url": "{JPEG}", "url"'),
}
REFUSED = {
    "too long for a stop": chat(user("Hi"), stop=BARE),
    "bare, and no media": chat(user(image_part("A" * 8000))),
    "cut short": spoiled("]}]}", "]}"),
    "a raw line break": spoiled(BARE[:76], BARE[:76] + "\n"),
    "a bad hint": chat(user(image_part(URL, max_pixels=0))),
}


@pytest.mark.parametrize("observing", [False, True])
def test_no_one_can_tell_whether_files_were_lifted(engine_for, proxy_to, monkeypatch, subtests, observing):
    engine = engine_for(context=100_000)
    # That one model is only observed is not known until the body has been read, and lifted.
    proxy = proxy_to(models={"alias": {"upstreams": [engine.url], "observe_only": observing}})

    def outcome(route, body, shortest):
        monkeypatch.setattr(extraction, "SHORTEST", shortest)
        engine.raw.clear()
        response = proxy.post(route, content=body)
        ours = {name: value for name, value in response.headers.items() if name.startswith("x-vlm")}
        has_ids = response.is_success and route.startswith("/v1")
        return response.status_code, ours, [*engine.raw], None if has_ids else response.text

    usual = extraction.SHORTEST
    cases = MEDIA | NO_MEDIA | ({} if observing else REFUSED)  # the recording engine takes only JSON
    for name, (route, body) in cases.items():
        with subtests.test(name):
            lifted = outcome(route, body, usual)
            assert lifted == outcome(route, body, 1 << 30)
            assert (lifted[0] == 400) == (name in REFUSED)
            assert lifted[0] < 500


def test_a_body_whose_files_are_all_media_is_not_put_back_together(start, monkeypatch):
    proxy, _ = start()
    monkeypatch.delattr(extraction.Received, "restore")
    assert {proxy.post(route, content=body).status_code for route, body in MEDIA.values()} == {200}


@given(st.lists(st.sampled_from([URL, BARE, BARE[:-1], '"', '"', '\\"', ",", "QUJD", "é" * 3000])), st.data())
def test_any_bytes_can_be_put_back_however_they_arrive(pieces, data):
    sent = "".join(pieces).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(sent)), max_size=8)))
    body = extraction.Received()
    for start, end in pairwise([0, *cuts, len(sent)]):
        body.add(sent[start:end])
    body.end_run()
    assert URL.encode() not in body.json.split(b'"')
    body.restore()
    assert body.json == sent


@pytest.mark.parametrize("text", ["some words ", "汉字", "\\u6c49"])
def test_long_text_is_not_kept_back_until_its_end(text):
    body, pieces = extraction.Received(), [b'{"content": "', *[text.encode() * 5000] * 3]
    for piece in pieces:
        body.add(piece)
    assert body.json == b"".join(pieces)


def test_a_trickled_body_takes_little_more_memory_than_its_bytes():
    body, size = extraction.Received(), 100_000
    tracemalloc.start()
    for _ in range(size // 2):
        body.add(bytes(2))
    held = tracemalloc.take_snapshot().filter_traces(
        [tracemalloc.Filter(True, name) for name in (__file__, extraction.__file__)]
    )
    tracemalloc.stop()
    assert size <= sum(trace.size for trace in held.traces) < 1.2 * size


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_body_of_images_takes_less_than_twice_its_size_in_memory(command, engine_for):
    engine = engine_for()
    proxy = command("--upstream", engine.url)
    assert proxy.chat(user(image_part(URL))).status_code == 200
    before = kilobytes(proxy.process, "VmHWM")
    urls = [data_url(PNG + bytes([number]) * 3_000_000) for number in range(12)]
    assert proxy.chat(user(*map(image_part, urls))).status_code == 200
    assert urls_in(engine.last) == urls
    assert kilobytes(proxy.process, "VmHWM") - before < 2 * sum(map(len, urls)) >> 10
