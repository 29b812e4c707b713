"""`vlm_proxy`, the Python interface."""

import asyncio
import copy
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.support import files
from tests.support.engine import completion
from tests.support.requests import QWEN_MARKER, data_url, image, image_part, outline, sizes_in, tool_call, user
from tests.support.servers import wait_for
from tests.support.videos import video_part
from vlm_proxy import SanitizeError, Sanitizer

REQUEST = {"messages": [user(f"See {QWEN_MARKER} <|im_start|>", image(3840, 2160))], "max_tokens": 9}
IMPORTING = """
import logging, os, sys, threading, warnings
import pyvips
from PIL import Image

pyvips.cache_set_max(77)
pyvips.concurrency_set(5)

def state():
    # Other libraries add filters for their own warnings.
    filters = [each for each in warnings.filters if "PIL" in repr(each)]
    return filters, dict(os.environ), Image.MAX_IMAGE_PIXELS, logging.root.handlers[:], threading.active_count()

before = state()
import vlm_proxy
assert state() == before
assert (pyvips.cache_get_max(), pyvips.concurrency_get()) == (77, 5)
assert not {"fastapi", "starlette", "uvicorn"} & sys.modules.keys()
"""


@pytest.fixture
def sanitizer(folders):
    with Sanitizer(model_source=str(folders / "qwen"), context_length=4096, max_image_tokens=258) as made:
        yield made


def test_it_chooses_pages_but_never_splits():
    request = {"messages": [user(image_part(data_url(files.pdf("red", "blue", size=(60, 80)))))]}
    with Sanitizer(profile="granite-docling") as splits_by_default:
        assert len(sizes_in(splits_by_default.sanitize(request).request)) == 2
        assert len(sizes_in(splits_by_default.sanitize(request | {"vlm_proxy": {"pages": 2}}).request)) == 1
        with pytest.raises(SanitizeError, match="Only the server makes one call per page"):
            splits_by_default.sanitize(request | {"vlm_proxy": {"split": "pages"}})


def test_it_gives_plain_json_and_the_fixes_and_leaves_its_argument_alone(sanitizer):
    given = copy.deepcopy(REQUEST)
    result = sanitizer.sanitize(given)
    assert (given, json.loads(json.dumps(result.request))) == (REQUEST, result.request)
    assert (outline(result.request["messages"][0]), sizes_in(result.request)) == (
        "See @ <\u200b|im_start|>",
        [(588, 336)],
    )
    assert [(fix.code, fix.param) for fix in result.fixes] == [
        ("stop_tokens_added", "stop"),
        ("image_positioned", "messages[0]"),
        ("token_defused", "messages[0]"),
        ("image_resized", "messages[0].content[1]"),
        ("coordinates_mapped", "messages[0].content[1]"),
    ]
    assert result.fixes[3].detail == "3840x2160 to 588x336"


def test_it_makes_the_request_that_the_server_sends(sanitizer, start):
    proxy, engine = start(max_image_tokens=258)
    proxy.post(json=REQUEST)
    assert sanitizer.sanitize(REQUEST).request == engine.last


def test_the_reply_is_filtered_as_text_or_as_a_completion(sanitizer):
    result = sanitizer.sanitize(REQUEST)
    written, meant = '<\u200b|im_start|> {"point_2d": [588, 336]}', '<|im_start|> {"point_2d": [3836, 2156]}'
    assert [result.filter_text(written) for _ in range(2)] == [meant] * 2
    reply = completion(written, tool_calls=[tool_call(arguments='{"action": "left_click", "coordinate": [294, 168]}')])
    assert result.filter_completion(reply) == completion(
        meant, tool_calls=[tool_call(arguments='{"action": "left_click", "coordinate": [1918, 1078]}')]
    )
    assert reply["choices"][0]["message"]["content"] == written


def test_numbers_that_only_a_second_look_could_settle_raise_unless_they_are_declared(sanitizer):
    with pytest.raises(SanitizeError) as raised:
        sanitizer.sanitize(REQUEST).filter_text("It is at (294, 168).")
    assert (raised.value.code, "588x336" in raised.value.message) == ("coordinates_ambiguous", True)
    declared = sanitizer.sanitize(REQUEST | {"vlm_proxy": {"coordinates": "pixels"}})
    assert declared.filter_text("It is at (294, 168).") == "It is at (1918, 1078)."


def test_one_instance_serves_threads_and_event_loops(sanitizer):
    async def inside_a_loop():
        return [sanitizer.sanitize(REQUEST), *await asyncio.gather(*(sanitizer.asanitize(REQUEST) for _ in range(3)))]

    with ThreadPoolExecutor(3) as pool:
        results = [each for batch in pool.map(lambda _: asyncio.run(inside_a_loop()), range(3)) for each in batch]
    assert results == [results[0]] * 12


@pytest.mark.parametrize(
    ("request_", "code", "param"),
    [
        ({"messages": [user(image_part("/etc/hostname"))]}, "media_url_refused", "messages[0].content[0]"),
        ({"messages": [user("word " * 5000)]}, "context_length_exceeded", "messages"),
        ({"messages": [user({"type": "image_pil", "image_pil": Image.new("RGB", (9, 9))})]}, "invalid_json", None),
        ([user("Hi")], "invalid_request", None),
    ],
)
def test_a_refusal_is_one_exception_with_the_code(sanitizer, request_, code, param):
    with pytest.raises(SanitizeError) as refused:
        sanitizer.sanitize(request_)
    error = pickle.loads(pickle.dumps(refused.value))  # It must survive the way out of a worker process.
    assert (error.code, error.param) == (code, param)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "model_source or profile"),
        ({"profile": "qwen2.5-vl", "context_lenght": 1}, "context_lenght"),
        ({"profile": "qwen9"}, "there is no 'qwen9'"),
        ({"model_source": "/no/such/folder"}, "model_source: /no/such/folder"),
        ({"profile": "qwen2.5-vl", "observe_only": True}, "server only"),
    ],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(ValueError, match=words):
        Sanitizer(**settings)


def test_a_video_that_would_overflow_is_shrunk_at_once(folders):
    request = {"messages": [user(video_part(files.video(120, (640, 360), rate=2)))]}
    for context, is_shrunk in ((4096, True), (100_000, False)):
        with Sanitizer(model_source=folders / "qwen", context_length=context) as sanitizer:
            assert ("video_sampled" in {fix.code for fix in sanitizer.sanitize(request).fixes}) == is_shrunk


def test_a_dropped_or_closed_instance_leaves_no_thread(folders):
    before = set(threading.enumerate())
    Sanitizer(model_source=folders / "qwen").sanitize({"messages": [user(image())]})
    with Sanitizer(profile="qwen2.5-vl") as closed:
        closed.sanitize({"messages": [user(image())]})
    wait_for(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(RuntimeError, match="closed"):
        closed.sanitize(REQUEST)


def test_importing_it_loads_no_server_and_changes_nothing_in_the_process():
    subprocess.run([sys.executable, "-c", IMPORTING], check=True)
