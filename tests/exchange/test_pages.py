"""One engine call per page."""

import json
import threading

import pytest

from tests.support import files, printed
from tests.support.engine import chunk, completion, events_of, refusal, stream, streamed_text
from tests.support.requests import (
    assistant,
    calling,
    data_url,
    error_of,
    fixes_of,
    image,
    image_part,
    images_in,
    message_of,
    outline,
    said,
    user,
)
from tests.support.servers import wait_for

SPLIT = {"split": "pages"}
SEPARATOR = "\n\n---\n\n"
SCHEMA = {"type": "json_schema", "json_schema": {"name": "page", "schema": {"type": "object"}}}


def pdf_url(count):
    """Page n has the grey level 10n."""
    return data_url(files.pdf(*((10 * n,) * 3 for n in range(1, count + 1)), size=(40, 50)), "application/pdf")


def document(count):
    return image_part(pdf_url(count))


def page_in(body):
    return round(images_in(body)[-1].convert("L").getpixel((9, 9)) / 10)


def answer(text, finish="stop", **delta):
    usage = {"prompt_tokens": 30, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    return stream(chunk(text, **delta), chunk(finish=finish), {"id": "c", "choices": [], "usage": usage})


def reads(body):
    return answer(f"Text {page_in(body)}.")


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


def pages_of(response):
    return response.json()["vlm_proxy"]["pages"]


def joined(*numbers):
    return SEPARATOR.join(f"Text {number}." for number in numbers)


@pytest.fixture
def reading(start):
    def started(**flags):
        proxy, engine = start(**flags)
        engine.reply = reads
        return proxy, engine

    return started


def test_each_page_gets_the_clients_prompt_and_the_answers_are_joined(reading):
    proxy, engine = reading()
    response = proxy.chat(said("system", "Be exact."), user("<image>\nRead it.", document(3)), vlm_proxy=SPLIT)

    assert text_of(response) == joined(1, 2, 3)
    spans = [(page["page"], text_of(response)[page["start"] : page["end"]]) for page in pages_of(response)]
    assert spans == [(1, "Text 1."), (2, "Text 2."), (3, "Text 3.")]
    assert response.json()["choices"][0]["finish_reason"] == "stop"
    usage = response.json()["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"], usage["prompt_tokens_details"]["cached_tokens"]) == (
        90,
        6,
        12,
    )
    assert {"document_split", "pdf_rendered", "image_positioned"} <= fixes_of(response)
    assert [list(map(outline, body["messages"])) for body in engine.requests] == [["Be exact.", "@\nRead it."]] * 3
    assert len({headers["x-request-id"] for headers in engine.headers}) == 3
    assert not any(b"vlm_proxy" in body for body in engine.raw)


def test_a_stream_has_the_pages_in_order_whichever_ends_first(reading):
    proxy, engine = reading()
    last_was_asked = threading.Event()

    def reply(body):
        if page_in(body) == 6:
            last_was_asked.set()
        return stream(last_was_asked, chunk("Text 1.", "stop")) if page_in(body) == 1 else reads(body)

    engine.reply = reply
    response = proxy.chat(user(document(6)), vlm_proxy=SPLIT, stream=True, stream_options={"include_usage": True})
    *_, ending, usage = events_of(response)
    assert streamed_text(response) == joined(1, 2, 3, 4, 5, 6)
    assert (ending["choices"][0]["finish_reason"], len(ending["vlm_proxy"]["pages"])) == ("stop", 6)
    assert usage["usage"]["completion_tokens"] == 10


@pytest.mark.parametrize("streamed", [False, True])
def test_responses_and_messages_get_one_reply_in_their_own_format(reading, streamed):
    proxy, engine = reading()
    options = {"model": "alias", "stream": streamed, "extra_body": {"vlm_proxy": SPLIT}}

    content = [{"type": "input_file", "filename": "a.pdf", "file_data": pdf_url(2)}]
    reply = proxy.openai.responses.create(input=[{"role": "user", "content": content}], **options)
    response = list(reply)[-1].response if streamed else reply
    assert (response.output_text, response.usage.input_tokens) == (joined(1, 2), 60)
    assert [page["param"] for page in response.vlm_proxy["pages"]] == ["input[0].content[0]"] * 2

    source = {"type": "base64", "media_type": "application/pdf", "data": pdf_url(2).partition(",")[2]}
    messages = [{"role": "user", "content": [{"type": "document", "source": source}]}]
    reply = proxy.anthropic.messages.create(messages=messages, max_tokens=9, **options)
    if streamed:
        events = list(reply)
        text, ending = "".join(e.delta.text for e in events if e.type == "content_block_delta"), events[-2]
    else:
        text, ending = reply.content[0].text, reply
    assert (text, ending.usage.output_tokens, len(ending.vlm_proxy["pages"])) == (joined(1, 2), 4, 2)
    assert not any(b"vlm_proxy" in body for body in engine.raw)


def test_a_page_that_fails_is_tried_once_more_and_then_marked(reading):
    proxy, engine = reading()

    def reply(body):
        tries = [page_in(each) for each in engine.requests].count(page_in(body))
        return refusal("Broken.", 500) if page_in(body) == 1 or (page_in(body), tries) == (2, 1) else reads(body)

    engine.reply = reply
    response = proxy.chat(user(document(3)), vlm_proxy=SPLIT)
    assert text_of(response) == "[page 1 could not be read: engine_error]" + SEPARATOR + joined(2, 3)
    outcomes = [(page["finish_reason"], page["attempts"]) for page in pages_of(response)]
    assert outcomes == [("error", 2), ("stop", 2), ("stop", 1)]
    choice = response.json()["choices"][0]
    assert (choice["finish_reason"], choice["vlm_proxy_cut"]) == ("length", "page_failed")


def test_a_page_that_loops_is_tried_again_a_little_warmer(reading):
    proxy, engine = reading(loop_chars=100, defaults={"temperature": 0.1})

    def reply(body):
        loops = page_in(body) == 2 or body["temperature"] == 0.1
        return stream(chunk("la " * 50), hang=True) if loops else reads(body)

    engine.reply = reply
    response = proxy.chat(user(document(2)), vlm_proxy=SPLIT)
    assert sorted(body["temperature"] for body in engine.requests) == [0.1, 0.1, 0.3, 0.3]
    mark = "\n[page 2 is incomplete: the model kept repeating itself]"
    assert text_of(response) == "Text 1." + SEPARATOR + "la " * 50 + mark
    assert [(page["finish_reason"], page.get("cut")) for page in pages_of(response)] == [
        ("stop", None),
        ("length", "loop"),
    ]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_request_that_the_engine_refuses_for_every_page_is_refused_early(reading, streamed):
    proxy, engine = reading(split_concurrency=1)
    engine.reply = lambda body: refusal("top_p must be at most 1.")
    response = proxy.chat(user(document(20)), vlm_proxy=SPLIT, stream=streamed)
    assert (response.status_code, message_of(response)) == (400, "top_p must be at most 1.")
    assert len(engine.requests) < 20


def test_with_a_schema_the_reply_is_an_array_of_one_item_a_page(reading):
    proxy, engine = reading()
    texts = {1: ('{"n": 1}\n', "stop"), 2: ('{"n": ', "length"), 3: ('{"n": 3}', "stop")}
    engine.reply = lambda body: answer(*texts[page_in(body)])
    response = proxy.chat(user(document(3)), vlm_proxy=SPLIT, response_format=SCHEMA)
    assert json.loads(text_of(response)) == [{"n": 1}, None, {"n": 3}]
    cut = pages_of(response)[1]
    assert (cut["finish_reason"], cut["text"], text_of(response)[cut["start"] : cut["end"]]) == (
        "length",
        '{"n": ',
        "null",
    )
    assert engine.last["response_format"] == SCHEMA
    streamed = proxy.chat(user(document(3)), vlm_proxy=SPLIT, response_format=SCHEMA, stream=True)
    assert streamed_text(streamed) == text_of(response)


def test_reasoning_is_kept_apart_from_the_answers(reading):
    proxy, engine = reading()
    engine.reply = lambda body: answer("Yes.", reasoning=f"Text {page_in(body)}.")
    message = proxy.chat(user(document(2)), vlm_proxy=SPLIT).json()["choices"][0]["message"]
    assert (message["reasoning"], message["content"]) == (joined(1, 2), f"Yes.{SEPARATOR}Yes.")


def test_a_few_pages_run_on_each_replica_and_a_client_that_leaves_ends_them_all(engine_for, proxy_to):
    engines = [engine_for(), engine_for()]
    for engine in engines:
        engine.reply = lambda body: reads(body) if page_in(body) == 1 else None
    proxy = proxy_to(models={"alias": {"upstreams": [engine.url for engine in engines], "split_concurrency": 2}})
    with proxy.create(user(document(20)), stream=True, extra_body={"vlm_proxy": SPLIT}) as reply:
        next(iter(reply))
        wait_for(lambda: [engine.open_requests for engine in engines] == [2, 2])
    wait_for(lambda: [engine.open_requests for engine in engines] == [0, 0])
    assert sum(len(engine.requests) for engine in engines) == 5


def test_a_range_and_the_limit_apply_to_a_split(reading):
    proxy, _ = reading(max_pdf_pages=2, max_split_pages=4)
    assert text_of(proxy.chat(user(document(6)), vlm_proxy=SPLIT | {"pages": "5-,2,3"})) == joined(2, 3, 5, 6)
    for parts in ([document(5)], [document(3), document(2)]):
        refused = proxy.chat(user(*parts), vlm_proxy=SPLIT)
        assert (error_of(refused)[1], "--max-split-pages" in message_of(refused)) == ("too_many_images", True)


def test_every_input_of_the_newest_turn_is_a_page_and_the_rest_goes_with_each(reading, site, web):
    proxy, engine = reading(allow_media_host=["127.0.0.1"])
    site.files["/logo"] = files.noise("PNG")
    messages = [
        user("Old: ", document(2), " Logo: ", image_part(f"{web}/logo")),
        assistant(),
        user(document(2), "Is it here?", image(colour=(70, 70, 70), kind="PNG")),
    ]
    response = proxy.chat(*messages, vlm_proxy=SPLIT)
    assert (text_of(response), "image_evicted" in fixes_of(response)) == (joined(1, 2, 7), True)
    assert [outline(body["messages"][0]) for body in engine.requests] == ["Old: [image omitted]\n Logo: @"] * 3
    assert sorted(outline(body["messages"][2]) for body in engine.requests) == ["@Is it here?"] * 2 + ["Is it here?@"]
    assert len(site.requests) == 1


def test_a_tools_document_is_split_too_and_its_broken_files_are_not_refused(start):
    proxy, engine = start()

    def ask(*result):
        return proxy.chat(user("Open it."), calling(), said("tool", *result, tool_call_id="call_1"), vlm_proxy=SPLIT)

    cut_off = image_part(data_url(files.noise("PNG")[:200]))
    assert [page["finish_reason"] for page in pages_of(ask(document(2), cut_off))] == ["stop", "stop", "error"]
    assert sorted(map(page_in, engine.requests)) == [1, 2]
    assert "media_unreadable" in fixes_of(ask(image_part(data_url(b"no file"))))


@pytest.mark.parametrize(
    "field",
    [
        {"n": 2},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
        {"logprobs": True},
        {"prompt_logprobs": 0},
    ],
)
def test_what_cannot_be_merged_is_refused_if_the_client_asks_and_not_split_by_default(start, field):
    proxy, engine = start(split="pages")
    assert error_of(proxy.chat(user(document(2)), vlm_proxy=SPLIT, **field)) == (400, "unsupported_field", *field)
    assert "document_split" not in fixes_of(proxy.chat(user(document(2)), **field))
    assert [len(images_in(body)) for body in engine.requests] == [2]


def test_a_profile_splits_by_default_unless_the_operator_or_the_client_says_otherwise(reading, tmp_path):
    (tmp_path / "ocr.yaml").write_text("extends: qwen2.5-vl\nsplit: pages\n")
    proxy, _ = reading(profiles_dir=tmp_path)
    assert text_of(proxy.chat(user(document(2)))) == joined(1, 2)
    assert "document_split" not in fixes_of(proxy.chat(user(document(2)), vlm_proxy={"split": "off"}))
    proxy, _ = reading(profiles_dir=tmp_path, split="off")
    assert "document_split" not in fixes_of(proxy.chat(user(document(2))))
    assert text_of(proxy.chat(user(document(2)), vlm_proxy=SPLIT)) == joined(1, 2)


def test_splitting_by_default_leaves_ordinary_images_alone(start, site, web):
    site.files["/a"] = files.noise("PNG")
    outcomes = []
    for split in ("pages", "off"):
        proxy, engine = start(split=split, max_split_pages=1, allow_media_host=["127.0.0.1"])
        response = proxy.chat(user("Compare <image> with <image>", image_part(f"{web}/a"), image()))
        outcomes.append((engine.raw, response.content, fixes_of(response)))
    assert outcomes[0] == outcomes[1]
    assert len(site.requests) == 2


def test_a_tall_page_of_a_pdf_keeps_its_resolution_and_is_one_call(start):
    proxy, engine = start(context=8192)
    response = proxy.chat(user(image_part(data_url(files.blank_pdf(227, 1400)))), vlm_proxy=SPLIT)
    assert ([page["verdict"] for page in pages_of(response)], images_in(engine.last)[0].width) == (["unchecked"], 473)


@pytest.mark.parametrize("name", ["session_id", "request_id", "rid"])
def test_the_pages_do_not_share_an_id_which_takes_one_call_at_a_time(reading, name):
    proxy, engine = reading()
    response = proxy.chat(user(document(2)), vlm_proxy=SPLIT, **{name: "5"})
    assert [body.get(name) for body in engine.requests] == [None, None]
    assert "field_dropped" in fixes_of(response)


def test_counting_gives_the_sum_of_the_pages_and_explain_shows_the_first(start):
    proxy, engine = start(kind="lmdeploy", context_length=4096)
    block = {"type": "document", "source": {"type": "url", "url": pdf_url(3)}}

    def count(**options):
        body = {"model": "alias", "messages": [user(block, "Read it.")], "vlm_proxy": options}
        return proxy.post("/v1/messages/count_tokens", json=body).json()["input_tokens"]

    assert count(**SPLIT) == 3 * count(pages=1)
    body = {"model": "alias", "messages": [user(document(3))], "vlm_proxy": SPLIT}
    report = proxy.post("/proxy/explain", json=body).json()
    assert (len(report["images"]), engine.requests) == (1, [])
    assert report["summary"][0].endswith("3 call(s), one for each page.")


def test_a_tools_result_is_never_refused_for_what_its_pages_are(reading):
    proxy, engine = reading(illegible="reject", oversize="reject", max_image_tokens=64)
    sheet, large = printed.pdf_part(printed.column(printed.sentences(20))), image(900, 900)

    def ask(part):
        return proxy.chat(user("Open it."), calling(), said("tool", part, tool_call_id="call_1"), vlm_proxy=SPLIT)

    for part, code, fix in [(sheet, "image_illegible", "detail_lost"), (large, "image_too_large", "image_resized")]:
        assert error_of(proxy.chat(user(part), vlm_proxy=SPLIT))[1] == code
        assert fix in pages_of(ask(part))[0]["fixes"]
    engine.reply = lambda body: answer("I cannot see it.")
    response = ask(image_part(data_url(files.noise("PNG")[:200])))
    assert (response.status_code, fixes_of(response) & {"media_unreadable", "document_split"}) == (
        200,
        {"media_unreadable"},
    )


@pytest.mark.parametrize("finish", ["abort", "error", None])
def test_a_page_that_the_engine_breaks_off_has_failed(reading, finish):
    proxy, engine = reading()
    engine.reply = lambda body: answer("Half of", finish) if page_in(body) == 2 else reads(body)
    content = [{"type": "input_file", "filename": "a.pdf", "file_data": pdf_url(2)}]
    reply = proxy.openai.responses.create(model="alias", input=[user(*content)], extra_body={"vlm_proxy": SPLIT})
    assert reply.output_text == joined(1) + SEPARATOR + "[page 2 could not be read: engine_error]"
    assert (reply.status, len(engine.requests)) == ("incomplete", 3)


def test_a_profiles_default_leaves_a_pdf_of_one_page_its_ordinary_reply(reading, tmp_path):
    (tmp_path / "ocr.yaml").write_text("extends: qwen2.5-vl\nsplit: pages\n")
    proxy, engine = reading(profiles_dir=tmp_path)
    engine.reply = lambda body: answer("{}") if body.get("stream") else completion("{}")
    assert json.loads(text_of(proxy.chat(user(document(1)), response_format=SCHEMA))) == {}
    assert json.loads(text_of(proxy.chat(user(document(1)), response_format=SCHEMA, vlm_proxy=SPLIT))) == [{}]
    assert json.loads(text_of(proxy.chat(user(document(1), document(1)), response_format=SCHEMA))) == [{}, {}]


def test_each_engines_own_field_for_a_schema_gives_an_array(reading):
    proxy, engine = reading()
    engine.reply = lambda body: answer("{}")
    for fields in ({"json_schema": {}}, {"guided_json": {}}, {"structured_outputs": {"json": {}}}):
        assert json.loads(text_of(proxy.chat(user(document(2)), vlm_proxy=SPLIT, **fields))) == [{}, {}]


def test_an_earlier_document_is_left_out_however_long_it_is(reading):
    proxy, engine = reading(max_pdf_pages=2)
    response = proxy.chat(user(document(3)), assistant(), user(document(1)), vlm_proxy=SPLIT)
    assert fixes_of(response) & {"image_evicted", "media_unreadable", "pages_selected"} == {"image_evicted"}
    assert outline(engine.last["messages"][0]) == "[image omitted]\n"
