"""Pages that are checked against their print. The engine's answers are scripted by the size of the image it gets."""

import io
import json
from functools import cache

import pypdfium2
import pytest
from PIL import Image, ImageDraw

from tests.exchange.test_pages import answer, pages_of, text_of
from tests.support import files, printed
from tests.support.engine import chunk, events_of, refusal, stream
from tests.support.requests import data_url, encoded, error_of, fixes_of, image, image_part, images_in, urls_in, user

CHECK = {"check": True}
PROMPT = "Convert this page to docling."
LINES = printed.sentences(20)
TOP, BOTTOM, TEXT = ("\n".join(lines) for lines in (LINES[:10], LINES[10:], LINES))
PAGE = printed.column(LINES)
PDF = printed.pdf_part(PAGE)
NOTE = printed.sentences(3, words=4)


@cache
def note(degrees=0):
    return image_part(data_url(encoded(printed.picture((520, 200), NOTE).rotate(degrees, expand=True))))


def tagged(text):
    return f"<doctag><text><loc_0><loc_0><loc_250><loc_500>{text}</text>\n</doctag>"


def reading(whole, top=TOP, bottom=BOTTOM):
    """The text ends above the middle of the page, so the upper part is the smaller one."""

    def reply(body):
        height = images_in(body)[0].height
        return answer(whole if height == 1650 else top if height < 825 else bottom)

    return reply


def verdicts(response):
    return [(page["verdict"], page["attempts"]) for page in pages_of(response)]


@pytest.fixture
def docling(start):
    return start("docling", context=8192)


def test_a_page_that_agrees_takes_one_call_and_keeps_its_bytes_and_its_answer(docling):
    proxy, engine = docling
    engine.reply = lambda body: answer(tagged(" ".join(NOTE)))
    response = proxy.chat(user(note(), PROMPT))
    assert (text_of(response), verdicts(response)) == (tagged(" ".join(NOTE)), [("agrees", 1)])
    assert (urls_in(engine.last), fixes_of(response)) == ([note()["image_url"]["url"]], {"default_applied"})


@pytest.mark.parametrize(
    ("prompt", "fields", "is_checked"),
    [
        (f"<image>\n{PROMPT} ", {}, True),
        ("Write it out.", {"vlm_proxy": CHECK}, True),
        ("Convert table to OTSL.", {}, False),
        (PROMPT, {"vlm_proxy": {"check": False}}, False),
        (PROMPT, {"vlm_proxy": {"split": "off"}}, False),
        (PROMPT, {"logprobs": True}, False),
    ],
)
def test_only_the_makers_prompt_or_the_request_makes_a_transcription(sanitizer_for, prompt, fields, is_checked):
    split = sanitizer_for("docling").chat(user(PDF, prompt), **fields).split
    assert bool(split and split.transcription) == is_checked


def test_the_operator_can_turn_the_default_off(sanitizer_for):
    assert not sanitizer_for("docling", disable=["check"]).chat(user(PDF, PROMPT)).split


@pytest.mark.parametrize(
    ("message", "fields", "param"),
    [
        (user("No page."), {"vlm_proxy": CHECK}, "vlm_proxy.check"),
        (user(PDF), {"vlm_proxy": {"check": "yes"}}, "vlm_proxy.check"),
        (user(PDF), {"vlm_proxy": CHECK | {"split": "off"}}, "vlm_proxy.check"),
        (user(PDF), {"vlm_proxy": {"slices": False}}, "vlm_proxy.slices"),
        (user(PDF), {"vlm_proxy": CHECK, "n": 2}, "n"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(start, message, fields, param):
    assert error_of(start()[0].chat(message, **fields))[::2] == (400, param)


def test_a_page_that_disagrees_is_read_in_parts_and_comes_as_one_document(docling):
    proxy, engine = docling
    engine.reply = reading(tagged(TOP), tagged(TOP), tagged(BOTTOM))
    response = proxy.chat(user(PDF, PROMPT))
    heights = sorted(images_in(body)[0].height for body in engine.requests)
    cut = round(500 * heights[0] / 1650)
    assert (verdicts(response), heights[0] + heights[1]) == ([("agrees", 3)], 1650)
    assert text_of(response) == (
        f"<doctag><text><loc_0><loc_0><loc_250><loc_{cut}>{TOP}</text>\n"
        f"<text><loc_0><loc_{cut}><loc_250><loc_500>{BOTTOM}</text>\n</doctag>"
    )
    assert (response.json()["usage"]["prompt_tokens"], "image_sliced" in fixes_of(response)) == (90, True)


@pytest.mark.parametrize(
    ("bottom", "calls"), [("", 5), ("[120, 340, 500, 600] " + BOTTOM, 3)], ids=["worse", "with a box"]
)
def test_the_first_answer_is_kept_if_the_parts_are_worse_or_their_boxes_cannot_be_mapped(start, bottom, calls):
    proxy, engine = start("gemma4")
    first = "\n".join(LINES[:18])
    engine.reply = reading(first, bottom=bottom)
    response = proxy.chat(user(PDF, "Write it out."), vlm_proxy=CHECK)
    (page,) = pages_of(response)
    assert (text_of(response), verdicts(response), page["fixes"].count("image_sliced")) == (
        first,
        [("doubtful", calls)],
        0,
    )
    assert [(reason["code"], reason["expected"]) for reason in page["reasons"]] == [
        ("text_missing", " ".join(LINES[18:]))
    ]


def test_a_failure_of_a_further_attempt_does_not_lose_the_first(start):
    proxy, engine = start()
    engine.reply = lambda body: answer(TOP) if len(engine.requests) == 1 else refusal("No.")
    response = proxy.chat(user(PDF), vlm_proxy=CHECK)
    assert (response.status_code, text_of(response), pages_of(response)[0]["verdict"]) == (200, TOP, "doubtful")


def test_a_page_that_never_agrees_stays_under_the_cap(start):
    proxy, engine = start()
    engine.reply = lambda body: answer("Nonsense", "length")
    response = proxy.chat(user(PDF), vlm_proxy=CHECK)
    assert 3 < pages_of(response)[0]["attempts"] == len(engine.requests) <= 6


@pytest.mark.parametrize("fields", [{"max_tokens": 20}, {"vlm_proxy": CHECK | {"slices": "off"}}])
def test_a_client_can_keep_a_page_to_one_call(start, fields):
    proxy, engine = start()
    engine.reply = lambda body: answer(LINES[0], "length")
    assert verdicts(proxy.chat(user(PDF), **{"vlm_proxy": CHECK} | fields)) == [("doubtful", 1)]


def test_an_answer_that_outruns_its_page_is_cut_although_it_never_repeats_itself(start):
    proxy, engine = start()
    endless = stream(*(chunk(line + "\n") for line in printed.sentences(400, seed=5)), hang=True)
    engine.reply = lambda body: endless if len(engine.requests) == 1 else answer("")
    response = proxy.chat(user(PDF), vlm_proxy=CHECK)
    assert (len(text_of(response)) < 3 * len(TEXT), pages_of(response)[0]["cut"]) == (True, "loop")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_photo_that_is_turned_is_set_upright_and_its_boxes_are_turned_back(docling, degrees):
    proxy, engine = docling
    engine.reply = lambda body: answer(tagged(" ".join(NOTE)))
    response = proxy.chat(user(note(degrees), PROMPT))
    assert images_in(engine.last)[0].tobytes() == printed.picture((520, 200), NOTE).tobytes()
    assert (verdicts(response), pages_of(response)[0]["turned"]) == ([("agrees", 1)], degrees)
    left_half = {90: (0, 250, 500, 500), 180: (250, 0, 500, 500), 270: (0, 0, 500, 250)}[degrees]
    assert "".join(f"<loc_{edge}>" for edge in left_half) in text_of(response)
    assert "page_turned" in fixes_of(response)


def test_a_turned_page_goes_as_it_came_if_its_boxes_cannot_be_turned_back(start):
    proxy, engine = start("gemma4")
    engine.reply = lambda body: answer(f"[10, 20, 300, 400] {' '.join(NOTE)}")
    response = proxy.chat(user(note(90), "Write it out."), vlm_proxy=CHECK)
    assert (urls_in(engine.last), "turned" in pages_of(response)[0]) == ([note(90)["image_url"]["url"]], False)


def test_a_blank_page_costs_no_call_but_one_with_a_drawing_or_a_digit_is_read(start):
    proxy, engine = start()
    stained = Image.linear_gradient("L").resize((600, 800)).point(lambda level: 200 + level // 8)
    ImageDraw.Draw(stained).point([(100, 100), (400, 650)], "black")
    response = proxy.chat(user(image_part(data_url(encoded(stained))), printed.pdf_part([])), vlm_proxy=CHECK)
    assert (verdicts(response), engine.requests) == ([("blank", 0)] * 2, [])
    assert (response.json()["model"], response.json()["choices"][0]["finish_reason"]) == ("alias", "stop")
    ink = printed.picture((520, 200), NOTE)  # It becomes red on a green that is as bright.
    digit = Image.new("L", (1275, 1650), "white")
    ImageDraw.Draw(digit).text((600, 800), "7", "black", font_size=22)
    coloured = Image.merge(
        "RGB", [ink.point(lambda v, a=a, b=b: b if v > 128 else a) for a, b in [(255, 0), (0, 130), (0, 0)]]
    )
    for page in (digit, coloured, files.circle((400, 400), "red")):
        assert pages_of(proxy.chat(user(image_part(data_url(encoded(page)))), vlm_proxy=CHECK))[0]["attempts"] > 0


def test_without_the_extra_a_scan_is_unchecked_and_says_why(start, monkeypatch):
    monkeypatch.setattr("proxy.media.detector.available", lambda: False)
    proxy, engine = start()
    engine.reply = lambda body: answer(TEXT)
    response = proxy.chat(user(note(), PDF, image(300, 400, "white")), vlm_proxy=CHECK)
    assert verdicts(response) == [("unchecked", 1), ("agrees", 1), ("blank", 0)]
    assert '"documents" extra' in pages_of(response)[0]["reasons"][0]["message"]


def test_small_print_is_read_in_parts_from_the_start_and_large_print_whole(start, monkeypatch):
    monkeypatch.setattr("proxy.media.detector.available", lambda: False)
    proxy, engine = start("gemma", split_concurrency=1)
    response = proxy.chat(user(printed.filled_part(400, 5000)), vlm_proxy=CHECK)
    parts = [images_in(body)[0] for body in engine.requests]
    assert (text_of(response), len(pages_of(response))) == ("\n\n".join(["Fine."] * 4), 1)
    assert b"".join(part.tobytes() for part in parts) == printed.filled(400, 5000).tobytes()
    assert verdicts(proxy.chat(user(printed.filled_part(600, 2600, type_size=36)), vlm_proxy=CHECK)) == [
        ("unchecked", 1)
    ]


def test_print_in_a_picture_beside_real_text_is_evidence_too(start):
    document, out = pypdfium2.PdfDocument(printed.pdf(PAGE)), io.BytesIO()
    page, picture = document[0], pypdfium2.PdfImage.new(document)
    picture.set_bitmap(pypdfium2.PdfBitmap.from_pil(printed.picture((520, 200), NOTE)))
    picture.set_matrix(pypdfium2.PdfMatrix().scale(260, 100).translate(72, 150))
    page.insert_obj(picture)
    page.gen_content()
    document.save(out)
    proxy, engine = start()
    for text, verdict in [
        (TEXT, "doubtful"),
        (f"{TEXT}\n{' '.join(NOTE)}", "agrees"),
        (f"{TEXT}\n![A note](a)", "agrees"),
    ]:
        engine.reply = lambda body, text=text: answer(text)
        response = proxy.chat(user(image_part(data_url(out.getvalue()))), vlm_proxy=CHECK | {"slices": "off"})
        assert verdicts(response) == [(verdict, 1)]


@pytest.mark.parametrize("size", [(1, 1), (5, 900), (900, 5), (20000, 3)])
def test_an_image_of_any_size_can_be_checked(start, size):
    noise = image_part(data_url(files.incompressible_png(size)))
    assert start()[0].chat(user(noise), vlm_proxy=CHECK).status_code == 200


def test_pages_of_doctags_are_one_document_and_each_reason_is_placed_in_its_page(docling):
    proxy, engine = docling
    wrong = TEXT.replace(LINES[3][-5:], "11111")
    engine.reply = lambda body: answer(tagged(wrong))
    response = proxy.chat(user(printed.pdf_part([], PAGE, PAGE), PROMPT), vlm_proxy={"slices": "off"})
    text, body = text_of(response), tagged(wrong).removeprefix("<doctag>").removesuffix("</doctag>")
    assert text == f"<doctag><page_break>{body}<page_break>{body}</doctag>"
    for page in pages_of(response)[1:]:
        (reason,) = page["reasons"]
        assert text[page["start"] : page["end"]][reason["start"] : reason["end"]] == "11111"


def test_pages_of_json_arrays_are_one_array(start):
    proxy, engine = start()
    layout = [{"bbox": [1, 2, 300, 400], "text": TEXT}]
    engine.reply = lambda body: answer(f"```json\n{json.dumps(layout)}\n```")
    response = proxy.chat(user(printed.pdf_part(PAGE, [], PAGE)), vlm_proxy=CHECK | {"coordinates": "off"})
    assert json.loads(text_of(response)) == [layout, None, layout]
    assert verdicts(response) == [("agrees", 1), ("blank", 0), ("agrees", 1)]


def test_a_stream_gives_each_verdict_with_its_page(start):
    proxy, engine = start()
    engine.reply = lambda body: answer(TEXT)
    document = printed.pdf_part(PAGE, [])
    fields = [event.get("vlm_proxy") for event in events_of(proxy.chat(user(document), vlm_proxy=CHECK, stream=True))]
    *each, last = filter(None, fields)
    assert [field["page"] for field in each] == last["pages"]
    block = {"type": "document", "source": {"type": "url", "url": document["image_url"]["url"]}}
    body = {"model": "alias", "messages": [user(block)], "max_tokens": 999, "stream": True, "vlm_proxy": CHECK}
    lines = proxy.post("/v1/messages", json=body).text.splitlines()
    deltas = [json.loads(line[6:]) for line in lines if '"content_block_delta"' in line]
    assert [delta["vlm_proxy"]["page"]["verdict"] for delta in deltas] == ["agrees", "blank"]
    assert 'verdict="agrees"} 2.0' in proxy.get("/metrics").text
