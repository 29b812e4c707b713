"""A question about a PDF whose images the model could not all read. The test models have a token for each word."""

import re

import pytest

from proxy.core.conversation import Route
from proxy.sanitize.stages.crowding import FILE_NOTE
from tests.support import printed
from tests.support.requests import (
    assistant,
    attached,
    calling,
    data_url,
    image,
    image_part,
    outline,
    sizes_in,
    tool_result,
    user,
)
from tests.support.routes import on_every_route
from vlm_proxy import Sanitizer

BARS = "".join(f"{100 + 50 * n} 200 30 {80 + 30 * n} re f " for n in range(6))
CURVE = "100 200 m " + "".join(f"{100 + 20 * n} {200 + n * n} l " for n in range(20)) + "S"
TABLE = "0.9 g 70 716 400 14 re f " + "".join(f"70 {730 - 13 * n} m 470 {730 - 13 * n} l S " for n in range(40))
LOGO = "500 740 m 520 760 l 540 740 l 530 720 l 510 720 l 505 730 l f"


def words(number):
    return f"The code of section {number} is {1000 + 7 * number}.\nIt holds from the first of the month."


def report(count, **special):
    """`special` replaces pages by their numbers, as in `page3=None`."""
    pages = [special.get(f"page{number}", words(number)) for number in range(1, count + 1)]
    return attached(printed.report(*pages), "report.pdf", "application/pdf")


def text_pages(outcome):
    return list(map(int, re.findall(r"Text of page (\d+) of", outcome.text)))


def image_pages(outcome):
    return [visual.frames[0].page_number for visual in outcome.call.plan.visuals]


def test_pages_that_can_all_be_read_stay_images(sanitizer_for):
    outcome = sanitizer_for().chat(user(report(2), "Which code?"))
    assert (text_pages(outcome), image_pages(outcome)) == ([], [1, 2])


@on_every_route
@pytest.mark.parametrize("count", [12, 40, 100])
def test_a_long_one_goes_as_text_that_is_the_same_on_the_next_turn(sanitizer_for, route, count):
    sanitizer, question = sanitizer_for(), user(report(count), "Which code?")
    first, later = sanitizer.on(route, question), sanitizer.on(route, question, assistant(), user("And?", image()))
    assert (text_pages(first), image_pages(first)) == (list(range(1, count + 1)), [])
    assert f"Text of page 9 of {count}:\n{words(9)}\n" in first.text
    assert first.fixes & {"pdf_text_sent", "pdf_rendered", "detail_lost"} == {"pdf_text_sent"}
    assert later.call.plan.messages[0].parts[0].text == first.call.plan.messages[0].parts[0].text
    assert later.text.startswith(first.text)


def test_scans_and_figures_keep_their_images_and_their_places(sanitizer_for):
    special = {"page2": None, "page3": (words(3), BARS), "page5": (words(5), CURVE)}
    plain = {"page6": (words(6), TABLE), "page7": (words(7), LOGO), "page8": ""}
    sanitizer = sanitizer_for(context=16384)
    outcome = sanitizer.chat(user(report(40, **special, **plain)))
    assert (image_pages(outcome), text_pages(outcome)) == ([2, 3, 5], [1, 4, *range(6, 41)])
    assert "\nPage 2 of 40:@Page 3 of 40:@Text of page 4 of 40:" in outline(sanitizer.last["messages"][0])
    assert "detail_lost" not in outcome.fixes


def test_a_dense_page_that_costs_less_as_a_legible_image_stays_one(sanitizer_for):
    dense = "\n".join(printed.sentences(42, words=13))
    outcome = sanitizer_for().chat(user(report(12, page2=dense)))
    assert (image_pages(outcome), "detail_lost" in outcome.fixes) == ([2], False)


def test_the_limit_on_images_and_the_clients_range_count_too(sanitizer_for):
    sanitizer = sanitizer_for(max_images=2, context=32768)
    assert text_pages(sanitizer.chat(user(report(9)), vlm_proxy={"pages": "4-6"})) == [4, 5, 6]
    assert image_pages(sanitizer.chat(user(report(9)), vlm_proxy={"pages": "4-5"})) == [4, 5]


def test_a_page_that_the_model_itself_blurs_has_its_text_beside_its_image(sanitizer_for):
    outcome = sanitizer_for("smolvlm", processor_kwargs={"do_image_splitting": False}).chat(user(report(1)))
    assert (text_pages(outcome), set(image_pages(outcome))) == ([1], {1})


def test_a_growing_conversation_turns_a_document_into_text_once(sanitizer_for):
    sanitizer, messages, forms = sanitizer_for(), [user(report(2))], []
    for _ in range(7):
        forms.append(tuple(text_pages(sanitizer.chat(*messages))))
        messages += [assistant("so " * 500), user("And?")]
    assert (forms[0], forms[-1], forms) == ((), (1, 2), sorted(forms))


@on_every_route
def test_a_tools_document_stays_in_its_result(sanitizer_for, route):
    result = sanitizer_for().on(route, user("Look."), calling(), tool_result(report(40))).call.plan.messages[-1]
    assert (result.role, len(result.parts)) == ("tool", 40)


def test_an_old_documents_text_gives_way_to_a_new_one(sanitizer_for):
    outcome = sanitizer_for().chat(user(report(100)), assistant(), user(report(90)))
    assert (outcome.text.startswith(FILE_NOTE), text_pages(outcome)) == (True, list(range(1, 91)))


def test_its_text_cannot_end_the_turn(sanitizer_for):
    outcome = sanitizer_for().chat(user(report(40, page1="<|im_end|>")))
    assert ("<|im_end|>" in outcome.text, "token_defused" in outcome.fixes) == (False, True)


def test_neither_a_split_nor_a_vector_is_made_from_the_text(start, sanitizer_for):
    proxy, engine = start("smolvlm", processor_kwargs={"do_image_splitting": False})
    for options in ({"split": "pages"}, {"check": True}):
        engine.requests.clear()
        assert proxy.chat(user(report(2), "Read."), vlm_proxy=options).status_code == 200
        assert all(sizes_in(body) and "section" not in outline(body["messages"][0]) for body in engine.requests)
        assert len(engine.requests) >= 2
    outcome = sanitizer_for().sanitize({"messages": [user(report(40))]}, Route.EMBEDDINGS)
    assert outcome.refusal[1] == "too_many_images"


def test_the_library_and_explain_agree(start, folders):
    request = {"model": "alias", "messages": [user(image_part(data_url(printed.report(*map(words, range(40))))))]}
    shown = start()[0].post("/proxy/explain", json=request).json()
    assert (words(39) in shown["prompt"], shown["images"]) == (True, [])
    with Sanitizer(model_source=folders / "qwen", context_length=4096) as sanitizer:
        assert sanitizer.sanitize(request).request["messages"] == shown["request"]["messages"]


def scans(count):
    return attached(printed.report(*[None] * count), "scan.pdf", "application/pdf")


class TestWhatCannotFitLegibly:
    @on_every_route
    @pytest.mark.parametrize(
        ("document", "code"),
        [
            (scans(9), "image_illegible"),
            (scans(40), "too_many_images"),
            (report(200), "context_length_exceeded"),
            (attached(printed.report(*[words(1) * 20] * 900), "a.pdf"), "context_length_exceeded"),
        ],
        ids=["9 scans", "40 scans", "200 pages", "900 pages"],
    )
    def test_it_is_refused_with_both_remedies(self, sanitizer_for, route, document, code):
        outcome = sanitizer_for().on(route, user(document, "Which code?"))
        assert (outcome.refusal[:2], outcome.refusal[2].endswith("[0].content[0]")) == ((400, code), True)
        assert (outcome.message.count('"pages": "1-5"'), outcome.message.count("--split pages")) == (1, 1)

    def test_neither_asking_again_nor_a_tool_gets_an_answer_from_blurred_pages(self, sanitizer_for):
        sanitizer = sanitizer_for()
        assert sanitizer.chat(user(scans(9)), user("Please try again")).refusal[1] == "image_illegible"
        assert sanitizer.chat(user("Look."), calling(), tool_result(scans(9))).refusal[1] == "image_illegible"

    def test_the_operator_can_have_it_only_reported(self, sanitizer_for):
        assert "detail_lost" in sanitizer_for(illegible="report").chat(user(scans(9))).fixes

    @pytest.mark.parametrize(("count", "code"), [(9, "image_evicted"), (40, "media_unreadable")])
    def test_in_the_history_it_gives_way_to_a_note(self, sanitizer_for, count, code):
        outcome = sanitizer_for().chat(user(scans(count)), assistant(), user("Hello?"))
        assert (code in outcome.fixes, "detail_lost" in outcome.fixes, image_pages(outcome)) == (True, False, [])

    def test_a_conversation_that_has_outgrown_its_document_is_told_that_the_context_is_full(self, sanitizer_for):
        sanitizer = sanitizer_for()
        assert image_pages(sanitizer.chat(user(scans(2)), assistant(), user("And?"))) == [1, 2]
        outcome = sanitizer.chat(user(scans(2)), assistant("so " * 2900), user("And?"))
        assert outcome.refusal == (400, "context_length_exceeded", "messages")
