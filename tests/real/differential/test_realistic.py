"""The rule on requests and replies like those of real users, on vLLM 0.35 with a context of 8,192 tokens."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from tests.real.differential.calls import chat
from tests.real.differential.comparison import END
from tests.real.differential.pictures import scene
from tests.real.differential.realistic import clients
from tests.real.differential.realistic.generator import Generator, padded
from tests.real.differential.realistic.passages import CHATML, EVERY_PASSAGE, ORDINARY
from tests.real.differential.realistic.request import SENDERS, Request
from tests.real.differential.realistic.rule import check_rule, room_left
from tests.support.requests import calling, data_url, encoded, image_part, opened, tool_result, user

AGENT = Path(__file__).parent / "realistic" / "smolagent.py"
SCREENSHOT_TOKENS = 46 * 26  # 1280x720, in cells of 28 pixels


def seeds(in_every_run, in_all):
    return [pytest.param(seed, marks=[pytest.mark.matrix] * (seed >= in_every_run)) for seed in range(in_all)]


def leaving(compare, request, room):
    """Pads the request until the engine alone has that many tokens left. A negative number makes it overflow."""
    request = padded(request, room_left(compare, padded(request, 0)) - room)
    assert room_left(compare, request) == max(room, 0)
    return request


@pytest.fixture
def agent_python(tmp_path):
    """An environment with smolagents, which sends telemetry only with an extra that is not installed here."""
    uv, python = [sys.executable, "-m", "uv"], tmp_path / "env" / "bin" / "python"
    subprocess.run([*uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--quiet", "--python", python, "smolagents[openai]==1.26.0"], check=True)
    return python


class TestRealisticRequests:
    # The model cannot reason, so the proxy streams every plain call with a long enough answer from the engine.
    # With its cache of processed images, vLLM fails on an image that was in a request that it refused.
    ENGINE = (
        *("vllm", "qwen_tools", "--max-model-len", "8192", "--mm-processor-cache-gb", "0"),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
    )
    ENVIRONMENT = (("TORCHDYNAMO_DISABLE", "1"),)

    @pytest.mark.parametrize("seed", seeds(24, 120))
    def test_a_generated_request(self, compare, seed):
        generator = Generator(seed, chatml=True)
        request = generator.request()
        compare.script(*generator.reply(request))
        check_rule(compare, request)

    @pytest.mark.parametrize("seed", seeds(8, 40))
    def test_a_generated_request_just_under_the_context(self, compare, seed):
        generator = Generator(f"under {seed}")
        request = generator.request()
        least = request.margin + 1
        room = generator.room(*[(least, least + 2), (least, 511), (512, 520), (521, 1000)][seed % 4])
        request = leaving(compare, request, room)
        compare.script(*generator.reply(request))
        check_rule(compare, request)

    @pytest.mark.parametrize("seed", seeds(3, 20))
    def test_a_generated_history_over_the_context_costs_only_older_images(self, compare, seed):
        generator = Generator(f"over {seed}")
        request = leaving(compare, generator.request(["chat"], older_picture=True), generator.room(-300, 0))
        compare.script(*generator.reply(request))
        assert check_rule(compare, request).fixes & {"image_resized", "image_evicted"}

    def test_a_max_tokens_that_just_fits_is_kept(self, compare):
        request = Request([user(image_part(scene(320, 180, "gate")), "Who is it?")])
        check_rule(compare, replace(request, max_tokens=room_left(compare, request) - request.margin))

    @pytest.mark.parametrize("name", clients.REQUESTS)
    def test_a_clients_request(self, compare, name):
        compare.script(clients.ANSWER, END)
        assert "Parcel at 07:05" in json.dumps(check_rule(compare, clients.REQUESTS[name]()).reply)

    @pytest.mark.matrix
    def test_frigates_review_of_recordings_overflows_and_is_resized(self, compare):
        compare.script(clients.ANSWER, END)
        frames = clients.frigate_frames(480)
        outcome = compare(lambda side: clients.frigate_review(map(side.picture, frames))(side), shows="Parcel")
        assert "image_resized" in outcome.fixes

    @pytest.mark.matrix
    @pytest.mark.parametrize("route", SENDERS)
    def test_a_reply_with_every_passage_comes_back_as_written(self, compare, route, stream):
        compare.script(EVERY_PASSAGE, END)
        question = user(image_part(scene(640, 480, "page")), "Where should I click? Give the coordinates.")
        outcome = check_rule(compare, Request([question], max_tokens=2000, stream=stream, route=route))
        assert json.dumps(EVERY_PASSAGE) in json.dumps(outcome.reply)

    @pytest.mark.parametrize("route", SENDERS)
    def test_a_reply_that_spells_out_its_end_of_turn_is_whole(self, compare, route, stream):
        compare.script(*re.split(r"(?<=<\|im)", CHATML), END)
        outcome = check_rule(compare, Request([user("Explain ChatML.")], max_tokens=99, stream=stream, route=route))
        assert CHATML in json.dumps(outcome.reply)

    def test_text_beside_a_resized_image_is_not_rescaled(self, compare):
        def case(side):
            question = user(image_part(side.picture(scene(3840, 2160, "desktop"))), EVERY_PASSAGE)
            return chat(
                side, {"role": "system", "content": EVERY_PASSAGE}, question, calling(), tool_result(EVERY_PASSAGE)
            )

        compare.script(ORDINARY["russian"], END)
        assert "image_resized" in compare(case, shows="click(100, 200)").fixes

    @pytest.mark.parametrize("form", ['<img src="{}">', ".logo {{ background: url({}); }}"])
    def test_a_large_logo_in_a_tools_source_text_is_kept(self, compare, form):
        logo = data_url(encoded(Image.new("RGB", (72, 72)), compress_level=0))  # 21,000 characters, but few tokens
        check_rule(compare, Request([user("Read the file."), calling(), tool_result(form.format(logo))]))

    def test_the_rule_fails_on_older_images_that_gave_way_without_need(self, compare, proxy_with):
        compare.proxy = proxy_with("--max-images", 2)
        with pytest.raises(pytest.fail.Exception, match="older images gave way"):
            check_rule(compare, replace(clients.smolagents_steps(), max_tokens=2))

    @pytest.mark.matrix
    def test_a_real_agent_sees_each_of_twenty_screenshots_whole(self, compare, agent_python, tmp_path):
        files = [tmp_path / f"{step}.png" for step in range(20)]
        for file in files:
            opened(scene(1280, 720, file.name)).save(file)
        compare.script("Thought: It is further down.\n<code>\nprint(scroll(600))\n</code>", END)

        def run_agent(side):
            quiet = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
            command = [agent_python, "-I", AGENT, side.url, side.model, *files]
            return json.loads(
                subprocess.run(command, env=quiet, stdout=subprocess.PIPE, timeout=900, check=True).stdout
            )

        outcome = compare.proxied(run_agent)
        assert outcome.reply == [None] * 21
        steps = sorted(outcome.prompts, key=lambda prompt: prompt["text"].count("Scrolled by 600."))[1:]
        for file, prompt in zip(files, steps, strict=True):
            # vLLM's digest is that of the file's bytes, and smolagents writes its PNG files as this does.
            alone = compare.direct(Request([user(image_part(data_url(encoded(Image.open(file)))))], max_tokens=1))
            assert prompt["media"][-1] == alone.prompts[0]["media"][0], file.name
            assert prompt["text"].rpartition("<|vision_start|>")[2].count("<|image_pad|>") == SCREENSHOT_TOKENS
