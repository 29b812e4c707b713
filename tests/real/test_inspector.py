"""/proxy/ui in headless Chromium. With INSPECTOR_SCREENSHOT=docs/inspector.png, the manual's picture is made anew."""

# ruff: noqa: RUF001 (the page writes sizes with a multiplication sign)

import json
import math
import os
import shutil

import pytest
from PIL import Image, ImageDraw, ImageOps
from playwright.sync_api import expect, sync_playwright

from tests.support.requests import encoded, image, user

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a proxy's page. No script may fail, break the policy, or ask anything of another server."""
    page, fault_scenarios, asked, roots = browser.new_page(viewport={"width": 1200, "height": 700}), [], [], ["data:"]
    page.on("pageerror", fault_scenarios.append)
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and fault_scenarios.append(message.text)
    )
    page.on("request", lambda request: asked.append(request.url))

    def go(client):
        roots.append(client.url)
        page.goto(client.url + "/proxy/ui")
        return page

    yield go
    page.close()
    assert (fault_scenarios, [url for url in asked if not url.startswith(tuple(roots))]) == ([], [])


def landscape(width=2400, height=1800):
    sky = Image.linear_gradient("L").resize((width, height))
    picture = ImageOps.colorize(sky, "#28418c", "#ffd9a0", "#f29a76", midpoint=120, whitepoint=170)
    draw = ImageDraw.Draw(picture)
    draw.circle((width * 0.7, height * 0.42), height * 0.11, fill="#fff3cf")
    for ridge, colour in enumerate(["#9a6f93", "#65527f", "#3c3a63", "#20263f"]):
        waves = ((x, math.sin(x / 310 + 2 * ridge) + 0.4 * math.sin(x / 117 + ridge)) for x in range(0, width + 1, 8))
        crest = [(x, height * (0.56 + 0.11 * ridge + 0.045 * wave)) for x, wave in waves]
        draw.polygon([*crest, (width, height), (0, height)], fill=colour)
    return {"name": "hills.jpg", "mimeType": "image/jpeg", "buffer": encoded(picture, "JPEG", quality=92)}


def explain(page, typed):
    expect(page.locator("#model")).to_have_value("alias")
    page.fill("#request", typed)
    page.click("text=Explain")


def test_an_image_is_shown_beside_what_the_model_gets(engine_for, proxy_to, visit):
    engine = engine_for("internvl")
    engine.card["id"] = "OpenGVLab/InternVL2-2B"
    page = visit(proxy_to(engine.url))
    expect(page.locator("#model")).to_have_value("OpenGVLab/InternVL2-2B")
    page.fill("#request", "How many ridges are there?")
    page.set_input_files("#files", landscape())
    received, sent = page.locator("figure").nth(0), page.locator("figure").nth(1)
    expect(received).to_contain_text("2400×1800 · 4×3 grid · 3,330 tokens", timeout=30_000)
    expect(sent).to_contain_text("1344×896 · 3×2 grid · 1,794 tokens")
    expect(received.locator("img")).to_have_js_property("naturalWidth", 2400)
    expect(sent.locator("img")).to_have_js_property("naturalWidth", 1344)
    assert sent.locator("svg").get_attribute("viewBox") == "0 0 3 2"
    assert sent.locator("svg").bounding_box() == sent.locator("img").bounding_box()
    share = page.locator("#bar .images").bounding_box()["width"] / page.locator("#bar").bounding_box()["width"]
    assert share == pytest.approx(1794 / 4096, abs=0.01)
    expect(page.locator("#fixes")).to_contain_text("image_resized")
    assert engine.requests == []
    if path := os.environ.get("INSPECTOR_SCREENSHOT"):
        page.screenshot(path=path, full_page=True)


def test_markup_in_a_pasted_request_stays_text(start, visit):
    page, markup = visit(start()[0]), "<b id=made>bold</b>"
    explain(page, json.dumps({"messages": [user(f"{markup} ⟦{markup}⟧")]}))
    expect(page.locator("#prompt")).to_contain_text(f"{markup} ⟦{markup}⟧", timeout=30_000)
    expect(page.locator("#made")).to_have_count(0)


def test_a_refusal_is_shown_with_what_the_request_would_cost(start, visit):
    page = visit(start(oversize="reject")[0])
    explain(page, json.dumps({"messages": [user(image(2800, 2800))]}))
    expect(page.locator("#problem")).to_contain_text("Refused: image_too_large", timeout=30_000)
    expect(page.locator("#legend")).to_contain_text("images 10,002")
    expect(page.locator("#bar")).to_have_class("over")


def test_it_asks_for_the_key_and_then_uses_it(start, visit):
    page = visit(start(api_key=["sesame"])[0])
    expect(page.locator("#problem")).to_contain_text("API key")
    page.fill("#key", "sesame")
    page.press("#key", "Tab")
    explain(page, "Hello there")
    expect(page.locator("#prompt")).to_contain_text("Hello there", timeout=30_000)
