"""The review.html of `vlm-proxy read`, opened from disk in headless Chromium."""

import pytest
from PIL import Image

from proxy.cli.reading import journal, overview
from tests.real.test_inspector import browser  # noqa: F401 (a fixture)
from tests.support.reading import page

MARKUP = '</pre><img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}&amp;'


@pytest.fixture
def review(browser, tmp_path):  # noqa: F811
    """Opens the review of some pages. It may load nothing but the files beside it."""
    tab, asked, faults = browser.new_page(offline=True), [], []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("console", lambda message: faults.append(message.text))

    def opened(*pages, width=1200):
        (tmp_path / journal.STATE).mkdir()
        for each in pages:
            picture = Image.new("RGB", (1400, 1800), "white") if each.verdict == "doubtful" else None
            journal.Journal(tmp_path, each.file).add(each, picture)
            journal.write_whole(tmp_path, journal.markdown_path(each.file), ["The Markdown."])
        overview.write(tmp_path)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto((tmp_path / "review.html").as_uri())
        if tab.locator("img").count():
            tab.locator("img").first.evaluate("image => image.decode()")
        return tab

    yield opened
    tab.close()
    assert (faults, [url for url in asked if not url.startswith(tmp_path.as_uri())]) == ([], [])


def doubtful(text="The total is $4.737 in all.", wrong="$4.737", **fields):
    span = {"start": text.index(wrong), "end": text.index(wrong) + len(wrong)}
    reason = {"code": "number_differs", "message": "A number differs.", "expected": "$4,737", **span}
    return page(**{"verdict": "doubtful", "text": text, "reasons": [reason | {"box": [0.1, 0.2, 0.6, 0.3]}], **fields})


def box_in_picture(tab):
    picture, box = tab.locator("img").bounding_box(), tab.locator(".box").bounding_box()
    width, height = picture["width"], picture["height"]
    shares = (box["x"] - picture["x"]) / width, (box["y"] - picture["y"]) / height
    return pytest.approx([*shares, box["width"] / width, box["height"] / height], abs=0.005)


def test_a_doubtful_page_stands_beside_its_text_with_the_differences_marked(review):
    failed = page(file="b.pdf", pages=None, error={"code": "invalid_media", "message": "The PDF needs a password."})
    tab = review(doubtful(), failed, page(file="c.pdf", verdict="agrees", text="Fine."))
    assert tab.locator("h1, h2").all_inner_texts() == ["2 pages to review", "a.pdf · doubtful", "b.pdf · failed"]
    assert tab.locator("mark").all_inner_texts() == ["$4,737", "$4.737"]
    assert "needs a password" in tab.locator("article").last.inner_text()
    assert box_in_picture(tab) == [0.1, 0.2, 0.5, 0.1]
    picture, text = tab.locator("img").bounding_box(), tab.locator("pre").bounding_box()
    assert text["x"] > picture["x"] + picture["width"]
    tab.locator("a.number").first.click()
    assert tab.locator("mark:has(:target)").inner_text() == "$4.737"


def test_a_box_that_two_reasons_share_shows_both_numbers(review):
    tab = review(doubtful(reasons=doubtful().reasons * 2))
    assert tab.locator(".box .number").last.inner_text() == "1, 2"


def test_a_turned_page_is_upright_and_so_is_its_box(review):
    tab = review(doubtful(turned=90))
    assert tab.locator("img").evaluate("image => image.naturalWidth") == 1800
    assert box_in_picture(tab) == [0.7, 0.1, 0.1, 0.5]


def test_doctags_are_shown_as_text_and_keep_their_marks(review):
    tags = "<doctag><text><loc_1><loc_2>😀 Sums</text><otsl><fcel>Total<fcel>$4.737<nl></otsl></doctag>"
    tab = review(doubtful(tags, format="doctags"))
    assert tab.locator("pre").inner_text().split() == ["😀", "Sums", "|", "Total", "|", "$4.737"]
    assert tab.locator("pre mark").inner_text() == "$4.737"


def test_a_phone_need_not_scroll_sideways(review):
    tab = review(doubtful("$4.737" + "W" * 500, file="long" * 50 + ".pdf"), width=360)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert min(tab.locator(each).bounding_box()["width"] for each in ("img", "pre")) > 300


def test_names_and_texts_stay_text(review):
    name = 'javascript:"><b onclick=x>#1?%41.pdf'
    reason = {"code": "text_missing", "message": MARKUP, "expected": MARKUP, "start": 3, "end": 20}
    tab = review(doubtful(MARKUP + "$4.737", file=name, reasons=[reason]))
    assert (tab.locator("script, b").count(), tab.locator("img").count(), tab.title()) == (0, 1, "Pages to review")
    assert (tab.locator("pre").inner_text(), tab.locator("li").inner_text().count(MARKUP)) == (MARKUP + "$4.737", 2)
    assert tab.locator("h2 a").inner_text() == name
    assert tab.locator("h2 a").evaluate("link => decodeURIComponent(link.pathname)").endswith(f"/{name}.md")
