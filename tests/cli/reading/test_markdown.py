import pytest
from markdown_it import MarkdownIt

from proxy.cli.reading import markdown
from tests.support.reading import page

AT = "<loc_10><loc_10><loc_400><loc_40>"


def body(text, **fields):
    return "".join(markdown.of([page(verdict="agrees", text=text, **fields)])).partition("\n\n")[2].strip()


def test_doctags_become_headings_lists_and_tables():
    tags = (
        f"<doctag><page_header>{AT}Invoice 7</page_header><section_header_level_1>{AT}Goods</section_header_level_1>"
        f"<unordered_list><list_item>{AT}Salt & oil_2</list_item></unordered_list>"
        f"<otsl>{AT}<ched>Item<ched>Price<nl><fcel>Tea<fcel>4<nl></otsl></doctag>"
    )
    lines = [" ".join(line.split()) for line in body(tags, format="doctags").splitlines() if line and "--" not in line]
    assert lines == ["Invoice 7", "## Goods", r"- Salt &amp; oil\_2", "| Item | Price |", "| Tea | 4 |"]


@pytest.mark.parametrize(
    ("tags", "kept"),
    [
        (f"<text>{AT}Whole.</text><text>{AT}Cut off in the mid", "Whole.\n\nCut off in the mid"),
        (f"<otsl>{AT}<ched>Item<ched>Price<nl><fcel>Tea<fcel>Dear", "| Tea"),
        (f"<key_value_region>{AT}<key_0>{AT}Due<link_1></key_0><value_1>{AT}May</value_1></key_value_region>", "May"),
        (f"<picture>{AT}<logo>Acme Ltd</picture>", "Acme Ltd"),
        ("<text>Sideways</text><text><rec_66><rec_409>print</text>", "Sideways\n\nprint"),
        (f"<text>{AT}Write to <sales> today</text>", "Write to &lt;sales&gt; today"),
        (f"<code>{AT}<_C_>#include <stdio.h></code>", "\n#include <stdio.h>\n"),
        (f"<otsl>{AT}<ched>Risk<ched>Trend<nl><fcel><0.05<fcel>Up<nl></otsl>", "| &lt;0.05"),
    ],
)
def test_no_text_is_lost_from_doctags(tags, kept):
    assert body("<doctag>" + tags, format="doctags").count(kept) == 1


def test_a_fence_around_the_whole_page_is_removed():
    assert body("```markdown\n# Title\n```") == "# Title"
    assert body(code := "```python\nprint(1)\n```") == code


def test_a_warning_shows_the_pages_words_as_text():
    message = "It lacks <img src=x> [a](b) *c*\n\n# d -->"
    written = "".join(markdown.of([page(verdict="doubtful", reasons=[{"code": "incomplete", "message": message}])]))
    shown = "<strong>Page 1 is doubtful.</strong> It lacks &lt;img src=x&gt; [a](b) *c* # d --&gt;</p>"
    assert shown in MarkdownIt().render(written)


def test_a_warning_names_each_kind_of_difference_once():
    reasons = [{"code": code, "message": "This."} for code in ("number_differs", "text_missing", "number_differs")]
    warning = "> **Page 1 is doubtful.** Some numbers differ from the page. Some of its text is missing.\n"
    assert warning in "".join(markdown.of([page(verdict="doubtful", reasons=reasons)]))
