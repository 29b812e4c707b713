"""One call per page, compared with the same pages sent to the engine one by one. Each route has its official client."""

import json

import pytest
from PIL import Image

from tests.support import files
from tests.support.requests import data_url, encoded, image_part, text, user

PROMPT = "Read this page."
GREEDY = {"temperature": 0}
SEPARATOR = "\n\n---\n\n"
PDF = data_url(files.pdf("red", "green", "blue", size=(60, 80)), "application/pdf")


def chat(client, url, stream, **extra):
    """Each of these returns the text, the input and output tokens, and the object that holds `vlm_proxy`."""
    options = {"max_tokens": 3, "extra_body": GREEDY | extra}
    if not stream:
        reply = client.create(user(image_part(url), PROMPT), **options)
        return reply.choices[0].message.content, reply.usage.prompt_tokens, reply.usage.completion_tokens, reply
    request = {"model": client.model, "messages": [user(image_part(url), PROMPT)], "stream": True}
    *chunks, last = client.openai.chat.completions.create(stream_options={"include_usage": True}, **request, **options)
    answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return answer, last.usage.prompt_tokens, last.usage.completion_tokens, chunks[-1]


def responses(client, url, stream, **extra):
    file = (
        {"type": "input_file", "file_data": url}
        if url == PDF
        else {"type": "input_image", "image_url": url, "detail": "auto"}
    )
    content = [file, {"type": "input_text", "text": PROMPT}]
    request = {"model": client.model, "input": [{"role": "user", "content": content}], "max_output_tokens": 3}
    if stream:
        with client.openai.responses.stream(**request, extra_body=GREEDY | extra) as events:
            reply = list(events)[-1].response
    else:
        reply = client.openai.responses.create(**request, extra_body=GREEDY | extra)
    return reply.output_text, reply.usage.input_tokens, reply.usage.output_tokens, reply


def messages(client, url, stream, **extra):
    mime, _, data = url.removeprefix("data:").partition(";base64,")
    block = {
        "type": "document" if url == PDF else "image",
        "source": {"type": "base64", "media_type": mime, "data": data},
    }
    request = {"model": client.model, "messages": [user(block, text(PROMPT))], "max_tokens": 3}
    if stream:
        with client.anthropic.messages.stream(**request, extra_body=GREEDY | extra) as events:
            ending = next(event for event in events if event.type == "message_delta")
            reply = events.get_final_message()
    else:
        reply = ending = client.anthropic.messages.create(**request, extra_body=GREEDY | extra)
    return reply.content[0].text, reply.usage.input_tokens, reply.usage.output_tokens, ending


def page_images(proxy, url, count):
    """The pages as the proxy draws them. The engine tells images apart by their bytes."""
    bodies = ({"messages": [user(image_part(url))], "vlm_proxy": {"pages": page + 1}} for page in range(count))
    return [proxy.post("/proxy/explain?data=true", json=body).json()["images"][0]["sent"]["url"] for body in bodies]


def with_prompts(engine, call):
    """Returns the call's result, and what the model was given for it."""
    start = engine.prompt_log.stat().st_size
    return call(), sorted(engine.prompt_log.read_bytes()[start:].splitlines())


class SplitPages:
    @pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
    @pytest.mark.parametrize("ask", [chat, responses, messages])
    def test_each_page_gets_the_prompt_and_the_answer_that_it_gets_alone(self, engine, proxy, ask, stream):
        urls = page_images(proxy, PDF, 3)
        alone, expected = with_prompts(engine, lambda: [ask(engine, url, False) for url in urls])
        split, prompts = with_prompts(engine, lambda: ask(proxy, PDF, stream, vlm_proxy={"split": "pages"}))
        assert (prompts, len(set(prompts))) == (expected, 3)

        answers, inputs, outputs, _ = zip(*alone, strict=True)
        assert split[:3] == (SEPARATOR.join(answers), sum(inputs), sum(outputs))
        assert tuple(split[0][page["start"] : page["end"]] for page in split[3].vlm_proxy["pages"]) == answers

    def test_a_scan_with_a_schema_gives_an_array(self, proxy):
        first, *rest = (Image.new("L", (60, 80), level) for level in (0, 100, 200))
        scan = image_part(data_url(encoded(first, "TIFF", save_all=True, append_images=rest), "image/tiff"))
        schema = {"type": "json_schema", "json_schema": {"name": "kind", "schema": {"enum": ["letter", "invoice"]}}}
        options = {"vlm_proxy": {"split": "pages", "pages": "2-"}}
        reply = proxy.create(user(scan, PROMPT), response_format=schema, max_tokens=30, extra_body=options)
        assert [kind in ("letter", "invoice") for kind in json.loads(reply.choices[0].message.content)] == [True] * 2

    def test_counting_gives_the_tokens_that_the_pages_then_take(self, proxy):
        source = {"type": "base64", "media_type": "application/pdf", "data": PDF.partition(",")[2]}
        request = {"model": proxy.model, "messages": [user({"type": "document", "source": source}, PROMPT)]}
        request["extra_body"] = {"vlm_proxy": {"split": "pages"}}
        reply = proxy.anthropic.messages.create(**request, max_tokens=1)
        assert proxy.anthropic.messages.count_tokens(**request).input_tokens == reply.usage.input_tokens
