"""The HTML page of `vlm-proxy compare`, in headless Chromium."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.cli import main
from tests.real.test_inspector import browser  # noqa: F401 (it is a fixture)
from tests.support.engine import completion, refusal
from tests.support.requests import image, user

MARKUP = "\n</pre><script>document.title = 1</script><img src=x onerror='document.title = 1'> &amp; {{ 6 * 7 }} "
LONG_WORD = "W" * 300


@pytest.mark.parametrize(("width", "is_side_by_side"), [(1200, True), (360, False)])
def test_text_stays_text_and_the_page_fits(browser, engine_for, tmp_path, width, is_side_by_side):  # noqa: F811
    def reply(body):
        if "stop_token_ids" in body:  # The proxy has sent it.
            return completion(MARKUP + "blue " + LONG_WORD)
        return refusal(MARKUP + LONG_WORD) if body.get("seed") else completion(MARKUP + "red " + LONG_WORD)

    engine, name = engine_for(), f"<b>{LONG_WORD[:100]}.json"
    engine.reply = reply
    (tmp_path / name).write_text(json.dumps({"model": MARKUP, "messages": [user(image(2000, 300), MARKUP)]}))
    (tmp_path / "refused.json").write_text(json.dumps({"seed": 1, "messages": [user("Hi")]}))
    with ThreadPoolExecutor() as pool:  # Playwright runs an event loop in this thread.
        pool.submit(main, ["compare", str(tmp_path), "--upstream", engine.url, f"--html={tmp_path}/page.html"]).result()

    page = browser.new_page(viewport={"width": width, "height": 700})
    page.goto((tmp_path / "page.html").as_uri())
    changed, cured = page.locator("details").all()
    assert changed.locator("summary").text_content() == f"changed {tmp_path / name}"
    assert changed.locator(".question").text_content() == MARKUP
    assert changed.locator(".answer").all_text_contents() == [f"{MARKUP}{word} {LONG_WORD}" for word in ("red", "blue")]
    assert changed.locator("mark").all_text_contents() == ["red", "blue"]
    assert cured.locator(".error").text_content().strip() == MARKUP.lstrip() + LONG_WORD
    assert page.locator("script").count() == 0
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [320]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    left, right = (side.bounding_box() for side in changed.locator("section").all())
    assert (left["y"] == right["y"]) == is_side_by_side
    page.close()
