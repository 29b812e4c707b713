"""Qwen2.5-VL's real processor and template, on both engines."""

import json
import re

import httpx
import openai
import pytest
from openai.types import CreateEmbeddingResponse
from PIL import Image

from tests.real.differential import calls
from tests.real.differential.comparison import Comparison
from tests.real.pages import SplitPages
from tests.real.routes import OtherRoutes
from tests.real.samples import SAMPLES
from tests.support import files
from tests.support.requests import (
    QWEN_MARKER,
    assistant,
    calling,
    data_url,
    error_of,
    fixes_of,
    image,
    image_part,
    message_of,
    picture_url,
    said,
    tool_call,
    tool_result,
    user,
)
from tests.support.routes import body_for, on_every_route
from tests.support.servers import wait_for

TOOL_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
TOOLS = [{"type": "function", "function": {"name": "click", "parameters": {"type": "object"}}}]
SHORT = {"max_tokens": 2, "return_token_ids": True}
EXPANDED = f"<|vision_start|>{'<|image_pad|>' * 495}<|vision_end|>"
TYPED = {
    "beside the image": ([user(f"Look: {QWEN_MARKER} What is it?", image())], ["Look: @ What is it?"]),
    "quoted in an earlier turn": (
        [user(f"What is {QWEN_MARKER}?"), assistant(), user(image(), "And this?")],
        [f"What is {QWEN_MARKER.replace('<', '<~')}?", "@And this?"],
    ),
    "already expanded": ([user(image(), f"{EXPANDED}What is it?")], ["@What is it?"]),
}


def user_turns(prompt):
    """With @ for each placeholder, and ~ for the break in an inert token."""
    prompt = re.sub(r"<\|vision_start\|>(<\|image_pad\|>)+<\|vision_end\|>", "@", prompt).replace("\u200b", "~")
    return re.findall(r"<\|im_start\|>user\n(.*?)<\|im_end\|>", prompt, re.DOTALL)


def metric(engine, name):
    return float(re.search(rf"^vllm:{name}{{.*}} (\S+)", engine.get("/metrics").text, re.MULTILINE)[1])


class OnBothEngines(OtherRoutes):
    @on_every_route
    def test_no_tool_result_ends_a_conversation(self, engine, proxy, route):
        def answer(result):
            body = body_for(route, [user("Screenshot."), calling(), tool_result(result)])
            return proxy.post(route, json={"model": engine.model, **body}).raise_for_status()

        assert "image_extracted" in fixes_of(answer(data_url(files.incompressible_png())))
        assert "<|image_pad|>" in engine.prompt_log.read_text().splitlines()[-1]
        assert "media_unreadable" in fixes_of(answer(image_part(data_url(b"<svg/>", "image/svg+xml"))))

    @pytest.mark.parametrize("stream", [False, True])
    def test_tools_that_the_template_leaves_out_reach_the_model_and_its_call_is_parsed(self, engine, proxy, stream):
        def ask(side):
            return calls.chat(side, user("Go."), calling(), tool_result("Done."), tools=TOOLS, stream=stream)

        comparison = Comparison(engine, proxy)
        comparison.script('<tool_call>\n{"name": "click", "arguments": {"x": 5}}\n</tool_call><|im_end|>')
        try:
            direct, proxied = comparison.direct(ask), comparison.proxied(ask)
        finally:
            comparison.script()
            engine.script.unlink(missing_ok=True)
        assert not re.search("click|screenshot", direct.prompts[0]["text"])
        written = r'system\n.*"click".*<tool_call>\n{"name": "screenshot".*user\n<tool_response>\nDone.'
        assert re.search(written, proxied.prompts[0]["text"], re.DOTALL)
        choice = proxied.reply["choices"]["0" if stream else 0]
        function = choice["delta" if stream else "message"]["tool_calls"]["0" if stream else 0]["function"]
        assert (choice["finish_reason"], function["name"]) == ("tool_calls", "click")
        assert json.loads(function["arguments"]) == {"x": 5}

    def test_no_cut_off_call_or_old_audio_ends_a_conversation(self, engine, proxy):
        cut_off = [user("Go."), calling(tool_call(arguments='{"path": "a')), tool_result("error"), user("Go on.")]
        is_refused = engine.chat(*cut_off, **SHORT).is_error
        assert ("arguments_repaired" in fixes_of(proxy.chat(*cut_off, **SHORT).raise_for_status())) == is_refused
        spoken = user({"type": "audio_url", "audio_url": {"url": data_url(files.wav(0.1), "audio/wav")}})
        assert engine.chat(spoken, assistant(), user("2+2?"), **SHORT).is_error
        assert "[audio omitted]" in engine.prompt_of(proxy.chat(spoken, assistant(), user("2+2?"), **SHORT))

    @pytest.mark.parametrize("case", TYPED)
    def test_a_typed_marker_leaves_one_placeholder_in_the_right_turn(self, engine, proxy, case):
        messages, expected = TYPED[case]
        direct = engine.chat(*messages, **SHORT)
        assert direct.status_code == 400 or engine.prompt_of(direct).count("<|vision_start|>") == 2
        assert user_turns(engine.prompt_of(proxy.chat(*messages, **SHORT))) == expected

    def test_a_12_megapixel_photo_is_answered(self, engine, proxy):
        question = user(image(4032, 3024), "What is it?")
        with pytest.raises(openai.BadRequestError, match="context length"):
            engine.create(question, max_tokens=1000, stop="e")
        assert 1500 < proxy.create(question, max_tokens=1000, stop="e").usage.prompt_tokens <= 4096 - 1000

    @pytest.mark.parametrize(
        "parts",
        [
            [image(1280, 720, detail="low"), "Who is it?"],
            [image(300, 20), "Read it."],
            [image(2000, 12), "Read it."],
            [image(1960, 1484), "It fits, but leaves under 512 tokens."],
            ["Fix:\n<image>\n<url>a.png</url>\n</image>", image()],
        ],
        ids=["low detail", "a line", "a thin line", "a tight fit", "XML"],
    )
    def test_what_the_engine_takes_arrives_as_it_is(self, engine, proxy, parts):
        response = proxy.chat(user(*parts), **SHORT)
        assert engine.prompt_of(response) == engine.prompt_of(engine.chat(user(*parts), **SHORT))
        assert fixes_of(response) - {"detail_lost"} == set()

    def test_reject_gives_the_cost_the_room_and_a_size_that_fits(self, proxy_with):
        strict = proxy_with("--oversize", "reject")
        refused = strict.chat(user(image(4032, 3024), "What is it?"), max_tokens=2)
        assert error_of(refused) == (400, "image_too_large", "messages[0].content[0]")
        found = re.search(r"costs 15554 tokens, and there is room for 40\d\d.* At (\d+)x(\d+) ", message_of(refused))
        accepted = strict.chat(user(image(int(found[1]), int(found[2])), "What is it?"), max_tokens=2)
        assert (accepted.status_code, fixes_of(accepted)) == (200, set())

    def test_text_that_cannot_fit_is_refused_with_figures(self, proxy):
        refused = proxy.chat(user("word " * 5000), max_tokens=2)
        assert error_of(refused) == (400, "context_length_exceeded", "messages")
        assert re.search(r"4096 tokens. The text takes 50\d\d", message_of(refused))

    def test_a_huge_max_tokens_is_clamped_to_what_is_left(self, proxy_with):
        response = proxy_with("--context-length", 4096).chat(user("word " * 4050), max_tokens=100_000, ignore_eos=True)
        assert fixes_of(response) == {"max_tokens_clamped"}
        assert response.json()["usage"]["total_tokens"] <= 4096

    def test_the_engines_errors_take_the_one_shape(self, proxy):
        assert error_of(proxy.chat(user("Hi"), temperature="hot"))[:2] == (400, "engine_rejected")
        assert error_of(proxy.chat(user("Hi"), model="other"))[:2] == (404, "model_not_found")

    def test_choices_and_usage_survive_streaming(self, proxy):
        chunks = list(proxy.create(user("Hi"), n=2, max_tokens=3, stream=True, stream_options={"include_usage": True}))
        assert {choice.index for chunk in chunks for choice in chunk.choices if choice.finish_reason} == {0, 1}
        assert chunks[-1].usage.completion_tokens == 6

    @pytest.mark.parametrize("kind", SAMPLES)
    def test_each_kind_of_attachment_arrives(self, engine, proxy, kind):
        part, expected = SAMPLES[kind]()
        assert user_turns(engine.prompt_of(proxy.chat(user("See ", part), **SHORT))) == ["See " + expected]

    def test_a_url_is_fetched_by_the_proxy(self, engine, proxy_with, web):
        part = {"type": "image_url", "image_url": {"url": f"{web}/flag.png"}}
        response = proxy_with("--allow-media-host", "127.0.0.1").chat(user("See ", part), **SHORT)
        assert (user_turns(engine.prompt_of(response)), fixes_of(response)) == (["See @"], {"media_fetched"})

    @pytest.mark.parametrize("role", ["system", "assistant", "tool"])
    def test_an_image_in_any_role_arrives(self, engine, proxy, role):
        messages = {
            "system": [said("system", "The logo:", image()), user("Hi")],
            "assistant": [user("Draw"), assistant("Here:", image()), user("Again")],
            "tool": [user("Look"), calling(tool_call("a")), said("tool", image(), tool_call_id="a")],
        }[role]
        assert engine.prompt_of(proxy.chat(*messages, **SHORT)).count("<|vision_start|>") == 1

    def test_a_broken_image_in_the_history_becomes_a_note(self, engine, proxy):
        broken = {"type": "image_url", "image_url": {"url": data_url(b"<html>Expired</html>")}}
        messages = [user(broken), assistant(), user(image())]
        assert engine.chat(*messages, **SHORT).status_code == 400
        note, newest = user_turns(engine.prompt_of(proxy.chat(*messages, **SHORT)))
        assert (note.startswith("[attachment could not be read] "), "HTML" in note, newest) == (True, True, "@")

    def test_a_long_conversation_never_gets_stuck(self, engine, proxy):
        messages = []
        for turn in range(24):
            messages += [user(f"Step {turn}", image(1280, 720, (turn, 0, 0)))]
            assert user_turns(engine.prompt_of(proxy.chat(*messages, **SHORT)))[-1] == f"Step {turn}@"
            messages += [assistant()]
        assert engine.chat(*messages[:-1], **SHORT).status_code == 400

    @pytest.mark.parametrize("form", ["frames", "jpeg", "file"])
    def test_a_video_fits_the_context(self, proxy, form):
        frames = [picture_url(1280, 720, (shade, 0, 0)) for shade in range(48)]
        jpeg = "data:video/jpeg;base64," + ",".join(frame.partition(",")[2] for frame in frames)
        part = {
            "frames": {"type": "video", "video": frames},
            "jpeg": {"type": "video_url", "video_url": {"url": jpeg}},
            "file": {"type": "video_url", "video_url": {"url": data_url(files.video(100, (1280, 720)), "video/mp4")}},
        }[form]
        response = proxy.chat(user(part, "What happens?"), max_tokens=2)
        assert {"video_sampled", "image_resized"} <= fixes_of(response)
        assert ("video_converted" in fixes_of(response)) == (self.ENGINE[0] == "lmdeploy")
        assert 2048 < response.json()["usage"]["prompt_tokens"] < 4096

    def test_predictions_matched_the_engines_counts(self, proxy):
        assert proxy.chat(user(image(900, 700)), max_tokens=2).status_code == 200
        assert "--processor-kwargs" not in proxy.log.read_text()


class TestOnVllm(OnBothEngines, SplitPages):
    ENGINE = ("vllm", "qwen", "--limit-mm-per-prompt", '{"image": 8, "video": 1}', *TOOL_FLAGS)

    def test_the_image_limit_is_learned(self, engine, proxy_with):
        messages = [user(image()), assistant()] * 8 + [user(image())]
        assert "At most 8 image(s)" in engine.chat(*messages, **SHORT).text
        turns = user_turns(engine.prompt_of(proxy_with().chat(*messages, **SHORT)))
        assert turns == ["[image omitted]\n"] * 4 + ["@"] * 5

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_wrong_context_length_is_corrected_though_the_refusal_upsets_the_image_cache(self, proxy_with, stream):
        question = user(image(colour=(1, 2, 30 * stream)), image(4032, 3024))
        response = proxy_with("--context-length", 32768).chat(question, max_tokens=2, stream=stream)
        assert (response.status_code, '"finish_reason":"length"' in response.text) == (200, True), response.text

    def test_the_engines_metrics_come_through_and_show_one_generation_for_a_retry(self, proxy_with):
        proxy = proxy_with("--context-length", 32768)

        def generated():
            line = re.search(r"^vllm:generation_tokens_total{.*} (\S+)", proxy.get("/metrics/engine").text, re.M)
            return float(line[1])

        before = generated()
        assert proxy.chat(user(image(4032, 3024, colour=(7, 8, 9))), max_tokens=3, ignore_eos=True).status_code == 200
        assert generated() - before == 3

    def test_the_video_limit_is_learned(self, engine, proxy):
        clip = {"type": "video", "video": [picture_url(64, 64)] * 2}
        prompt = engine.prompt_of(proxy.chat(user(clip), assistant(), user(clip), **SHORT))
        assert (prompt.count("<|vision_start|><|video_pad|>"), prompt.count("[image omitted]")) == (1, 1)

    @pytest.mark.parametrize(("flags", "stream"), [([], False), ([], True), (["--assemble-replies"], False)])
    def test_a_loop_is_cut_and_the_engine_freed(self, engine, proxy_with, flags, stream):
        (token,) = engine.post("/tokenize", json={"prompt": " cat", "add_special_tokens": False}).json()["tokens"]
        before = metric(engine, "generation_tokens_total")
        reply = proxy_with("--loop-chars", 200, *flags).create(
            user("Hi"), logit_bias={token: 100}, max_tokens=3000, stream=stream
        )
        choice = (list(reply)[-1] if stream else reply).choices[0]
        assert (choice.finish_reason, choice.vlm_proxy_cut) == ("length", "loop")
        wait_for(lambda: metric(engine, "num_requests_running") == 0)
        assert 50 <= metric(engine, "generation_tokens_total") - before < 1000

    def test_responses_go_by_the_engines_own_route_tools_and_all(self, engine, proxy):
        items = [
            user({"type": "input_image", "image_url": picture_url(64, 64)}, {"type": "input_text", "text": "Go"}),
            {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "function_call", "call_id": "c", "name": "click", "arguments": "{}"},
            {
                "type": "function_call_output",
                "call_id": "c",
                "output": [{"type": "input_image", "image_url": picture_url(64, 64)}],
            },
        ]
        tools = [{"type": "function", **TOOLS[0]["function"]}]
        request = {
            "model": proxy.model,
            "instructions": "Rules",
            "input": items,
            "tools": tools,
            "max_output_tokens": 3,
        }
        before = engine.log.read_text().count('/v1/responses HTTP/1.1" 200')
        assert proxy.openai.responses.create(**request).usage.output_tokens == 3
        assert list(proxy.openai.responses.create(**request, stream=True))[-1].response.usage.output_tokens == 3
        assert engine.log.read_text().count('/v1/responses HTTP/1.1" 200') == before + 2

    def test_a_stream_that_maps_coordinates_shows_no_usage_that_the_client_did_not_ask_for(self, proxy):
        response = proxy.chat(user(image(3840, 2160)), max_tokens=3, stream=True)
        assert ("x-vlm-proxy-coordinates" in response.headers, "prompt_tokens" in response.text) == (True, False)

    def test_logprobs_survive(self, proxy):
        reply = proxy.create(user("Hi"), max_tokens=2, logprobs=True, top_logprobs=3)
        assert [len(token.top_logprobs) for token in reply.choices[0].logprobs.content] == [3, 3]

    def test_more_stops_than_the_engine_takes_all_work(self, engine, proxy):
        stops = ["\0a", "\0b", "\0c", "\0d", "e"]
        assert engine.chat(user("Hi"), stop=stops).status_code == 400
        choice = proxy.create(user("Hi"), stop=stops, max_tokens=30, seed=1).choices[0]
        assert (choice.finish_reason, "e" in choice.message.content) == ("stop", False)

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_client_that_leaves_frees_the_engine(self, engine, proxy, stream):
        before = metric(engine, "generation_tokens_total")
        body = {
            "model": proxy.model,
            "messages": [user("Hi")],
            "max_tokens": 4000,
            "ignore_eos": True,
            "stream": stream,
        }
        try:
            with httpx.stream("POST", proxy.url + "/v1/chat/completions", json=body, timeout=2) as response:
                next(lines := response.iter_lines())
                wait_for(lambda: metric(engine, "num_requests_running") == 1)
                lines.close()
        except httpx.ReadTimeout:
            assert not stream
        wait_for(lambda: metric(engine, "num_requests_running") == 0)
        assert 0 < metric(engine, "generation_tokens_total") - before < 4000


class TestOnLmdeploy(OnBothEngines):
    ENGINE = ("lmdeploy", "qwen", "--tool-call-parser", "qwen2d5")

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_stop_of_several_tokens_works(self, engine, proxy, stream):
        def answer(client):
            reply = client.create(user("Hi"), stop=["STOP here"], stream=stream)
            return (
                "".join(c.choices[0].delta.content or "" for c in reply) if stream else reply.choices[0].message.content
            )

        assert (answer(engine), answer(proxy)) == ("A red square. STOP here.", "A red square. ")

    def test_a_click_in_declared_pixels_is_mapped_on_every_route(self, proxy_with, script):
        script('<tool_call>\n{"name": "click", "arguments": {"x": 294, "y": 168}}\n</tool_call><|im_end|>')
        proxy = proxy_with("--max-image-tokens", 258, "--coordinates", "pixels")
        centre, url = {"x": 1918, "y": 1078}, picture_url(3840, 2160)
        (call,) = proxy.create(user(image(3840, 2160)), tools=TOOLS).choices[0].message.tool_calls
        assert json.loads(call.function.arguments) == centre
        with proxy.anthropic.messages.stream(
            model=proxy.model,
            max_tokens=99,
            messages=[user({"type": "image", "source": {"type": "url", "url": url}})],
            tools=[{"name": "click", "input_schema": {"type": "object"}}],
        ) as events:
            assert events.get_final_message().content[-1].input == centre
        question, tools = (
            [user({"type": "input_image", "image_url": url})],
            [{"type": "function", **TOOLS[0]["function"]}],
        )
        with proxy.openai.responses.stream(model=proxy.model, input=question, tools=tools) as events:
            assert json.loads(events.get_final_response().output[-1].arguments) == centre

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_loop_is_cut(self, proxy_with, script, stream):
        script("a cat and " * 1000)
        reply = proxy_with("--assemble-replies").create(user("Hi"), stream=stream)
        choices = [piece.choices[0] for piece in (reply if stream else [reply])]
        assert (choices[-1].finish_reason, choices[-1].vlm_proxy_cut) == ("length", "loop")
        assert 4000 <= sum(len((choice.delta if stream else choice.message).content) for choice in choices) < 4020

    def test_size_hints_beside_the_url_mean_what_they_mean_directly(self, engine, proxy):
        question = user(image(4032, 3024, min_pixels=3136, max_pixels=500_000), "What is it?")
        response = proxy.chat(question, **SHORT)
        assert (response.json()["usage"], fixes_of(response)) == (engine.chat(question, **SHORT).json()["usage"], set())

    def test_the_operators_template_is_applied(self, engine, proxy_with, tmp_path):
        (template := tmp_path / "mine.jinja").write_text("{% for m in messages %}[{{ m.content }}]{% endfor %}")
        response = proxy_with("--chat-template", template).chat(user("a", image(), "b"))
        assert (engine.prompt_of(response), fixes_of(response)) == (f"[a{QWEN_MARKER}b]", {"template_injected"})

    def test_a_path_never_reaches_the_engine(self, engine, proxy, tmp_path):
        Image.new("RGB", (64, 64)).save(secret := tmp_path / "secret.png")
        question = user({"type": "image_url", "image_url": {"url": str(secret)}})
        assert engine.chat(question).status_code == 200
        assert error_of(proxy.chat(question)) == (400, "media_url_refused", "messages[0].content[0]")


class TestEmbeddingsOnVllm:
    ENGINE = ("vllm", "qwen", "--runner", "pooling")

    def test_a_photo_is_embedded(self, engine, proxy):
        def embed(client):
            body = {"model": client.model, "messages": [user(f"{QWEN_MARKER}What is it?", image(4032, 3024))]}
            return client.openai.post("/embeddings", cast_to=CreateEmbeddingResponse, body=body)

        with pytest.raises(openai.BadRequestError):
            embed(engine)
        embedded = embed(proxy)
        assert (len(embedded.data[0].embedding), 2048 < embedded.usage.prompt_tokens <= 4096) == (128, True)

    def test_text_is_embedded_as_it_is(self, engine, proxy):
        direct, proxied = (
            client.openai.embeddings.create(model=client.model, input=["a", "b"]) for client in (engine, proxy)
        )
        assert proxied.data[1].embedding == pytest.approx(direct.data[1].embedding, abs=1e-4)
