"""Real weights on real vLLM: the answers themselves are checked."""

import json

import pytest
from PIL import Image, ImageDraw

from proxy.cli import main
from proxy.cli.demo_runner.cases import all_cases
from proxy.core.conversation import Route
from tests.real.attachments import ReadsFiles
from tests.support import files
from tests.support.requests import assistant, data_url, encoded, fixes_of, image_part, user
from tests.support.routes import body_for
from tests.support.servers import wait_for

QUESTION = user("What is the capital of France?")
UNTILED = ("--processor-kwargs", '{"do_image_splitting": false}')


class TestRunaway:
    ENGINE = ("vllm", "runaway")

    @pytest.mark.parametrize("stop", [None, ["<end_of_utterance>"]])
    def test_without_the_proxy_it_never_stops(self, engine, stop):
        assert engine.create(QUESTION, max_tokens=40, temperature=0, stop=stop).choices[0].finish_reason == "length"

    def test_it_stops_at_the_end_of_its_answer(self, proxy):
        reply = proxy.create(QUESTION, max_tokens=40, temperature=0)
        assert reply.choices[0].finish_reason == "stop"
        assert reply.choices[0].message.content.strip(" .").endswith("Paris")
        assert reply.usage.completion_tokens < 15

    def test_it_stops_when_streamed(self, proxy):
        choices = [chunk.choices[0] for chunk in proxy.create(QUESTION, max_tokens=40, temperature=0, stream=True)]
        assert choices[-1].finish_reason == "stop"
        assert "".join(choice.delta.content or "" for choice in choices).strip(" .").endswith("Paris")

    def test_it_stops_with_no_files_and_no_profile(self, proxy_with, tmp_path):
        blind = proxy_with("--model-source", tmp_path, "--profile", "generic")
        assert blind.create(QUESTION, max_tokens=40, temperature=0).choices[0].finish_reason == "stop"

    def test_it_stops_on_the_other_routes_too(self, engine, proxy):
        def outcomes(client):
            options = {"model": client.model, "extra_body": {"temperature": 0}}
            prompt = f"<|im_start|>User: {QUESTION['content']}<end_of_utterance>\nAssistant:"
            return [
                client.anthropic.messages.create(messages=[QUESTION], max_tokens=25, **options).stop_reason,
                client.openai.responses.create(input=[QUESTION], max_output_tokens=25, **options).status,
                client.openai.completions.create(prompt=prompt, max_tokens=25, **options).choices[0].finish_reason,
            ]

        assert outcomes(engine) == ["max_tokens", "incomplete", "length"]
        assert outcomes(proxy) == ["end_turn", "completed", "stop"]

    @pytest.mark.parametrize("route", [Route.CHAT, Route.MESSAGES, Route.RESPONSES])
    def test_compare_counts_it_as_cured(self, engine, tmp_path, capsys, route):
        for stream in (False, True):
            body = body_for(route, [QUESTION], max_tokens=25) | {"stream": stream}
            (tmp_path / f"{stream}.json").write_text(json.dumps(body))
        main(["compare", str(tmp_path), "--upstream", engine.url, "--route", route, "--json"])
        plain, streamed = json.loads(capsys.readouterr().out)["requests"]
        for each in (plain, streamed):
            assert (each["result"], each["direct"]["finish_reason"]) == ("cured", "length")
            assert each["proxied"]["text"].strip(" .").endswith("Paris")
        assert plain["direct"]["text"] == streamed["direct"]["text"]

    def test_ignore_eos_is_honoured(self, proxy):
        reply = proxy.create(QUESTION, max_tokens=20, temperature=0, extra_body={"ignore_eos": True})
        assert reply.usage.completion_tokens == 20


class TestSmolVlm(ReadsFiles):
    ENGINE = ("vllm", "smolvlm")

    def ask(self, client, data, question="What color is the circle? Answer in one word."):
        response = client.chat(user(image_part(data_url(data, "image/jpeg")), question), max_tokens=8, temperature=0)
        return response, response.json()["choices"][0]["message"]["content"].lower()

    def test_it_names_the_colour_of_a_resized_picture(self, proxy_with):
        capped = proxy_with("--max-image-tokens", 600, "--probe", "off")
        response, answer = self.ask(capped, encoded(files.circle((4032, 3024), "blue"), "JPEG"))
        assert response.headers["x-vlm-proxy-images"] == "messages[0].content[0]=4032x3024->2048x1024"
        assert "blue" in answer
        # This engine has tiling off, and the proxy was not told.
        assert "--processor-kwargs" in capped.log.read_text()

    def test_a_16_bit_picture_is_seen_only_through_the_proxy(self, engine, proxy_with):
        scan = Image.new("I", (512, 512), 65535)
        ImageDraw.Draw(scan).text((256, 256), "HELLO", fill=2000, anchor="mm", font_size=120)
        data, question = encoded(scan.convert("I;16")), "What word is written here?"
        assert "hello" not in self.ask(engine, data, question)[1]
        told = proxy_with(*UNTILED)
        response, answer = self.ask(told, data, question)
        assert "image_converted" in fixes_of(response)
        assert "hello" in answer
        assert "--processor-kwargs" not in told.log.read_text()

    @pytest.mark.matrix
    def test_a_long_receipt_is_read_only_in_slices(self, engine, proxy_with):
        receipt, told = next(case for case in all_cases() if "receipt" in case.title), proxy_with(*UNTILED)
        direct, proxied = (each.chat(*receipt.messages, max_tokens=12, temperature=0) for each in (engine, told))
        assert receipt.answer not in direct.json()["choices"][0]["message"]["content"].lower()
        assert receipt.answer in proxied.json()["choices"][0]["message"]["content"].lower()
        assert "image_sliced" in fixes_of(proxied)
        assert "--processor-kwargs" not in told.log.read_text()


class TestWithItsProfileHidden:
    """With tiling on, so that the shape sets the cost, and a context in which a square does not fit."""

    ENGINE = ("vllm", "smolvlm", "--max-model-len", "1000", "--mm-processor-kwargs", '{"size": {"longest_edge": 2048}}')

    def test_cost_marker_and_stop_are_all_derived(self, engine, proxy_with, tmp_path):
        (tmp_path / "smolvlm.yaml").write_text("extends: smolvlm\nmatch: {}\n")
        proxy = proxy_with("--profiles-dir", tmp_path)
        assert "profile generic (config.json: no profile fits idefics3)" in proxy.log.read_text()
        assert "the scheme splits fits" in wait_for(lambda: proxy.log.read_text().partition("Images:")[2], 600)
        assert "Stops:    <end_of_utterance> (49279)" in proxy.log.read_text()
        picture = image_part(data_url(encoded(Image.new("RGB", (900, 900), "green"))))
        messages = [
            user("What is <image>?"),
            assistant("A tag."),
            user("<image>What color is this? Answer in one word.", picture),
        ]
        assert engine.chat(*messages, max_tokens=8).status_code == 400
        response = proxy.chat(*messages, max_tokens=500, temperature=0)
        assert {"token_defused", "image_positioned", "image_resized"} <= fixes_of(response)
        assert "green" in response.json()["choices"][0]["message"]["content"].lower()
        assert engine.log.read_text().count('/v1/chat/completions HTTP/1.1" 400') == 1  # it fitted at the first try
