"""An answer against a PDF's real text, and against lines that the detector saw."""

import json
from dataclasses import replace
from random import Random

import pytest

from proxy.checking.comparison import compare
from proxy.checking.markup import Overrun, has_boxes, has_places
from proxy.core.conversation import Size
from proxy.core.page_content import Area, Evidence, Line, SeenLine
from tests.support.printed import sentences

LINES = sentences(40)
TEXT = "\n".join(LINES)
PAGE = Size(1275, 1650)


def row(index):
    return Area(0.1, 0.15 + index * 0.018, 0.9, 0.162 + index * 0.018)


def real(lines=LINES, *others):
    return Evidence(PAGE, lines=(*(Line(row(index), line) for index, line in enumerate(lines)), *others))


def seen(lines=LINES):
    """Every other line has a piece that was read."""
    sizes = [sum(map(str.isalnum, line)) for line in lines]
    pieces = [line[-20:] if index % 2 else "" for index, line in enumerate(lines)]
    return Evidence(PAGE, seen=tuple(map(SeenLine, map(row, range(len(lines))), sizes, pieces)))


def codes(answer, evidence, is_complete=True):
    return {reason.code for reason in compare(answer, evidence, is_complete).reasons}


either = pytest.mark.parametrize("evidence", [real(), seen()], ids=["real text", "detector"])


@either
@pytest.mark.parametrize(
    "answer",
    [
        TEXT,
        TEXT.upper(),
        "\n".join(LINES[20:] + LINES[:20]),
        "<doctag>" + "".join(f"<text><loc_11><loc_22><loc_333><loc_44>{line}</text>\n" for line in LINES) + "</doctag>",
        "".join(f"| **{line}** | [&nbsp;](https://example.com/page) |\n" for line in LINES),
        '<table border="1">' + "".join(f'<tr><td colspan="2">{line}</td></tr>' for line in LINES) + "</table>",
        json.dumps([{"bbox": [10, 200, 3000, 400], "category": "List-item", "text": f"\n{line}"} for line in LINES]),
        "".join(f"<|ref|>text<|/ref|><|det|>[[10, 200, 300, 400]]<|/det|>\n{line}\n" for line in LINES),
        f"---\nprimary_language: en\nrotation_correction: 270\n---\n{TEXT}",
        TEXT + "\n![A bar chart that shows how sales grew by 250 per cent](figure.png)\n$$\\frac{100}{xyz}$$",
    ],
    ids=["plain", "capitals", "order", "DocTags", "Markdown", "HTML", "JSON", "boxes", "front matter", "figure"],
)
def test_markup_and_reading_order_make_no_difference(evidence, answer):
    assert compare(answer, evidence, True).verdict == "agrees"


@either
@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("\n".join(LINES[:10] + LINES[13:]), "text_missing"),
        ("", "text_missing"),
        ("\n".join(LINES + sentences(8, seed=9)), "text_invented"),
        ("\n".join(LINES + LINES[:3]), "text_repeated"),
        (TEXT.replace(LINES[7][-5:], LINES[7][-5:-3] + "000"), "number_differs"),
    ],
    ids=["a paragraph", "all", "invented", "repeated", "a number"],
)
def test_each_kind_of_mistake_has_its_reason(evidence, answer, code):
    assert code in codes(answer, evidence)


@either
@pytest.mark.parametrize("seed", range(5))
def test_a_page_with_one_word_in_seven_garbled_never_agrees(evidence, seed):
    words = TEXT.split()
    for index in Random(seed).sample(range(len(words)), len(words) // 7):
        words[index] = words[index][:2] + "zz" + words[index][4:]
    assert compare(" ".join(words), evidence, True).verdict == "doubtful"


def test_a_wrong_number_is_marked_in_the_answer_and_on_the_page():
    answer = f"{TEXT}\nRevenue was $4.737 million."
    (reason,) = compare(answer, real([*LINES, "Revenue was $4,737 million."]), True).reasons
    assert (reason.code, reason.expected, answer[slice(*reason.span)], reason.area) == (
        *("number_differs", "4,737", "4.737", row(40)),
    )


def test_hyphens_ligatures_and_spaced_letters_are_allowed_for():
    page = real(
        ["S U M M A R Y", "The \ufb01nal infor-", "mation cost 1 234 567 in all, for co-operation in Zu\u0308rich."]
    )
    assert codes("# Summary\nThe final information cost 1,234,567 in all, for cooperation in Zürich.", page) <= set()


def test_a_formula_that_the_detector_has_read_is_not_looked_for():
    page = replace(real(), seen=(SeenLine(row(41), 9, "∫f(x) dx = F(b)-F(a)", is_read_whole=True),))
    assert codes(TEXT + r"<formula>\int _ { a } ^ { b } g ( t ) \, d t = G ( b ) - G ( a )</formula>", page) == set()


def test_chinese_is_compared_by_character():
    page = real(["今天的天气很好我们去公园散步", "明天下雨大家留在家里看书写字"])
    assert codes("今天的天气很好，我们去公园散步。明天下雨，大家留在家里看书写字。", page) == set()  # noqa: RUF001
    assert codes("今天的天气很好我们去公园散步", page) == {"text_missing"}


def test_a_header_and_a_footer_may_be_left_out_but_not_the_first_line_of_a_crop():
    header = Line(Area(0.1, 0.03, 0.9, 0.042), "Annual report of the harbour company 2031")
    page = real(LINES, header, Line(Area(0.5, 0.96, 0.52, 0.972), "117"))
    assert codes(TEXT, page) == codes(f"{header.text}\n{TEXT}\n117", page) == set()
    crop = Evidence(PAGE, lines=tuple(Line(row(index - 8), line) for index, line in enumerate(LINES)))
    assert codes("\n".join(LINES[1:]), crop) == {"text_missing"}


def test_the_labels_of_a_figure_may_be_left_out_but_a_page_is_no_figure():
    figure = "<picture><loc_0><loc_{}><loc_500><loc_500></picture>"
    assert codes("\n".join(LINES[:35]) + figure.format(388), real()) == set()
    assert codes(figure.format(0), real()) == {"text_missing"}


def test_a_page_that_says_a_thing_twice_is_not_taken_for_a_loop():
    twice = LINES[:20] * 2
    assert codes("\n".join(twice), seen(twice)) == codes("\n".join(twice), real(twice)) == set()


def test_an_answer_that_was_cut_off_is_doubtful_even_without_evidence():
    nothing = Evidence(PAGE, gap="There is no detector.")
    assert compare(TEXT, nothing, is_complete=True).verdict == "unchecked"
    assert compare(TEXT, nothing, is_complete=False).verdict == "doubtful"


def test_a_box_is_on_the_page_as_it_came():
    (reason,) = compare("\n".join(LINES[1:]), replace(real(), turn=90), True).reasons
    assert reason.as_json()["box"] == [0.15, 0.1, 0.162, 0.9]


def test_a_cleaner_answer_with_less_of_the_page_is_not_the_better():
    looping, half = (compare(text, real(), True) for text in (TEXT * 3, "\n".join(LINES[:20])))
    assert not half.is_better_than(looping)
    assert compare(TEXT, real(), True).is_better_than(looping)


def test_only_letters_count_towards_outrunning_a_page():
    overrun = Overrun(100)
    assert not any(overrun.feed("<text><loc_100><loc_200>word</text>") for _ in range(25))
    assert any(overrun.feed("word ") for _ in range(8))


@pytest.mark.parametrize(
    "text",
    ["[120, 340, 500, 600]", "(1,2),(300,400)", "<loc_12>", '<p data-bbox="1 2 3 4">', "![a](a.png)10,20,300,400"],
)
def test_boxes_are_noticed(text):
    assert has_boxes(text)


@pytest.mark.parametrize("text", ["at (120, 340)", "at (512,300)", '{"x": 120, "y": 3}', "[0.25, 0.5]"])
def test_a_point_is_noticed_but_may_be_a_pages_own_text(text):
    assert (has_places(text), has_boxes(text)) == (True, False)


@pytest.mark.parametrize(
    "text", ["a loss of (12,500)", "2 100.00 3 450.00", "see [12, 13, 14, 15]", "[0, 1]", "x = 500"]
)
def test_amounts_and_references_are_no_places(text):
    assert not has_places(text)


@pytest.mark.parametrize(("printed", "written"), [("-1250.00", "1250.00"), ("12.5", "1 25"), ("$84.00", "-$84.00")])
def test_a_sign_or_a_decimal_point_that_differs_is_found(printed, written):
    page = real([*LINES, f"Change {printed} today"])
    assert (codes(f"{TEXT}\nChange {printed} today", page), codes(f"{TEXT}\nChange {written} today", page)) == (
        *(set(), {"number_differs"}),
    )


def test_a_column_of_amounts_that_has_slipped_by_a_row_is_found():
    slipped = [line[:-5] + other[-5:] for line, other in zip(LINES, LINES[1:] + LINES[:1], strict=True)]
    assert codes("\n".join(slipped), real()) == {"number_differs"}


def test_a_total_at_the_foot_of_the_page_is_no_footer():
    assert codes(TEXT, real(LINES, Line(Area(0.1, 0.95, 0.9, 0.962), "TOTAL DUE 4,512.00"))) == {"number_differs"}


def test_reasoning_in_the_text_is_not_counted_and_print_in_angle_brackets_is():
    line = "Write to <the harbour master at the office>"
    assert codes(f"<think>{TEXT}</think>{TEXT}\n{line}", real([*LINES, line])) == set()
    assert not Overrun(100).feed(f"<think>{TEXT}")
