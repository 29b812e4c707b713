"""/proxy/ui in headless Chromium.

With INSPECTOR_SCREENSHOT=docs/inspector.png, the manual's picture is made anew. With INSPECTOR_SCREENSHOTS=FOLDER, each
test leaves a picture of how it ended.
"""

# ruff: noqa: RUF001 (the page writes sizes with a multiplication sign)

import io
import json
import math
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps
from playwright.sync_api import expect, sync_playwright

from tests.support import printed
from tests.support.engine import chunk, completion, stream
from tests.support.files import pdf
from tests.support.requests import assistant, data_url, encoded, image, image_part, user
from tests.support.servers import wait_for

THIRTEEN_FRAMES = Path(__file__).parents[2] / "examples" / "thirteen-frames.json"
PHONE = {"width": 360, "height": 740}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need chromium on the PATH."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, request):
    """Opens a proxy's page. No script may fail, break the policy, or ask anything of another server."""
    page, faults, asked, roots = browser.new_page(viewport={"width": 1200, "height": 700}), [], [], ["data:"]
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: asked.append(request.url))

    def go(client, fragment=""):
        roots.append(client.url)
        page.goto(client.url + "/proxy/ui" + fragment)
        return page

    yield go
    if folder := os.environ.get("INSPECTOR_SCREENSHOTS"):
        path = Path(folder, re.sub(r"\W", "_", request.node.name) + ".png")
        page.screenshot(path=path, full_page=page.is_hidden("#viewer"))
    page.close()
    assert (faults, [url for url in asked if not url.startswith(tuple(roots))]) == ([], [])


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


def upload(name, data, kind="image/png"):
    return {"name": name, "mimeType": kind, "buffer": data}


def plain(name, width=64, height=64):
    return upload(name, encoded(Image.new("RGB", (width, height), "red")))


def receipt(lines):
    paper = Image.new("RGB", (800, 60 * lines), "white")
    draw = ImageDraw.Draw(paper)
    for line in range(lines):
        draw.text((40, 60 * line + 15), f"Item {line:03} {'.' * 60} {line * 37 % 100}.95", "black", font_size=28)
    return upload("receipt.png", encoded(paper))


def request(*messages, **fields):
    return json.dumps({"messages": list(messages), **fields})


def figure_in(page, label):
    return int(re.search(rf"{label}[a-z, ]*([\d,]+)", page.inner_text("#legend"))[1].replace(",", ""))


def explain(page, typed):
    expect(page.locator("#model")).to_have_value("alias")
    page.fill("#request", typed)
    page.click("text=Explain")


def test_an_image_is_shown_beside_what_the_model_gets(engine_for, proxy_to, visit):
    engine = engine_for("internvl", context=3072)
    engine.card["id"] = "OpenGVLab/InternVL2-2B"
    page = visit(proxy_to(engine.url))
    expect(page.locator("#model")).to_have_value("OpenGVLab/InternVL2-2B")
    page.fill("#request", "How many ridges are there?")
    page.set_input_files("#files", landscape())
    received, sent = page.locator("figure").nth(0), page.locator("figure").nth(1)
    expect(received).to_contain_text("2400×1800 · 4×3 grid · 3,330 tokens")
    expect(page.locator("#summary")).to_contain_text("The images ask for 3,330 tokens. The context has 3,072")
    expect(sent).to_contain_text("The model sees 1344×896 · 3×2 grid · 1,794 tokens")
    expect(sent.locator("canvas")).to_be_visible()
    assert sent.locator("svg").get_attribute("viewBox") == "0 0 3 2"
    assert sent.locator("svg").bounding_box() == sent.locator("canvas").bounding_box()
    share = page.locator("#bar .images").bounding_box()["width"] / page.locator("#bar").bounding_box()["width"]
    assert share == pytest.approx(1794 / 3072, abs=0.01)
    expect(page.locator("#fixes")).to_contain_text("image_resized")
    assert engine.requests == []
    if path := os.environ.get("INSPECTOR_SCREENSHOT"):
        page.screenshot(path=path, full_page=True)


def test_markup_in_a_pasted_request_stays_text(start, visit):
    page, markup = visit(start()[0]), "<b id=made>bold</b>"
    explain(page, json.dumps({"messages": [user(f"{markup} ⟦{markup}⟧")]}))
    expect(page.locator("#prompt")).to_contain_text(f"{markup} ⟦{markup}⟧")
    expect(page.locator("#made")).to_have_count(0)


def test_a_refusal_is_shown_with_what_the_request_would_cost(start, visit):
    page = visit(start(oversize="reject")[0])
    explain(page, json.dumps({"messages": [user(image(2800, 2800))]}))
    expect(page.locator("#problem")).to_contain_text("Refused: image_too_large")
    expect(page.locator("#legend")).to_contain_text("images 10,002")
    expect(page.locator("#bar")).to_have_class("over")


def test_a_wrong_key_is_told_from_none_and_a_key_keeps_the_model(engine_for, proxy_to, visit):
    engine = engine_for()
    engine.cards.append({**engine.card, "id": "second"})
    page = visit(proxy_to(engine.url, api_key=["sesame", "another"]))
    expect(page.locator("#models-problem")).to_have_text("Enter an API key.")

    def enter(key):
        page.fill("#key", key)
        page.press("#key", "Tab")

    enter("barley")
    expect(page.locator("#models-problem")).to_have_text("This API key is not accepted.")
    enter("sesame")
    page.select_option("#model", "second")
    page.fill("#request", "Hello there")
    enter("another")
    expect(page.locator("#prompt")).to_contain_text("Hello there")
    expect(page.locator("#model")).to_have_value("second")


def test_a_bad_file_is_named_and_the_others_go_on_and_each_can_be_removed(start, visit):
    page = visit(start()[0])
    page.fill("#request", "Compare them")
    page.set_input_files("#files", [plain("one.png"), upload("broken.png", b"no picture"), plain("two.png")])
    rows, entries = page.locator("#files-list li"), page.locator(".entry > code")
    expect(entries).to_have_text(["one.png", "two.png"])
    expect(page.locator("#summary")).to_contain_text("leaves out 1 file that cannot be read: broken.png")
    assert [row.locator(".bad").count() for row in rows.all()] == [0, 1, 0]
    expect(rows.first.locator("img")).to_have_js_property("naturalWidth", 64)
    page.get_by_label("Remove one.png").click()
    expect(entries).to_have_text(["two.png"])
    page.click("text=Remove all files")
    expect(entries).to_have_count(0)
    expect(page.locator("#summary")).not_to_contain_text("broken.png")
    expect(page.locator("#request")).to_have_value("Compare them")


def test_a_pasted_request_chooses_the_model_and_is_told_of_attachments(engine_for, proxy_to, visit, folders):
    engine = engine_for()
    engine.cards.append({**engine.card, "id": "second", "root": str(folders / "internvl")})
    page = visit(proxy_to(engine.url))
    explain(page, request(user("Hello"), model="second"))
    expect(page.locator("#summary-title")).to_contain_text("second · profile internvl")
    expect(page.locator("#model")).to_have_value("second")
    page.set_input_files("#files", plain("one.png"))
    expect(page.locator("#notices")).to_have_text("1 attached file added to the request's last message.")
    page.fill("#request", request(user("Hello"), assistant(), model="third"))
    page.click("text=Explain")
    expect(page.locator("#problem")).to_contain_text("404 model_not_found")
    page.select_option("#model", "alias")
    expect(page.locator("#summary-title")).to_contain_text("alias · profile qwen2.5-vl")
    expect(page.locator("#notices")).to_contain_text("as a new user message")
    assert json.loads(page.input_value("#request"))["model"] == "alias"


def test_a_centre_crop_is_drawn_as_the_model_sees_it_and_can_be_enlarged(start, visit):
    banner = Image.new("RGB", (2000, 1000), "red")
    banner.paste("blue", (480, 0, 1520, 1000))
    page = visit(start(profile="llava-1.5")[0])
    page.set_input_files("#files", upload("banner.png", encoded(banner)))
    expect(page.locator("figure").nth(1)).to_contain_text("The model sees 336×336 · cropped")
    page.get_by_label("Enlarge: The model sees").click()
    canvas = page.locator("#enlarged canvas")
    assert canvas.evaluate("(it) => [it.width, it.height, ...it.getContext('2d').getImageData(0, 0, 1, 1).data]") == [
        *(336, 336),
        *(0, 0, 255, 255),
    ]
    expect(page.locator("#enlarged svg")).to_be_hidden()
    page.check("#viewer-grid")
    page.select_option("#viewer-zoom", "200%")
    assert page.locator("#enlarged svg").bounding_box()["width"] == 672


def test_slices_pages_and_lost_detail_are_shown(start, visit):
    page = visit(start(profile="gemma3", context=32768)[0])
    page.set_input_files("#files", [receipt(100), upload("scan.pdf", pdf("red", "blue"), "application/pdf")])
    expect(page.locator(".entry > code")).to_have_text(["receipt.png", "scan.pdf, page 1", "scan.pdf, page 2"])
    captions = ["Received", "The model sees", re.compile(r"Slice 1 of \d+ 896×896")]
    expect(page.locator(".sliced figcaption")).to_contain_text(captions)
    expect(page.locator(".sliced .warning")).to_have_count(0)
    page = visit(start(profile="gemma3", disable=["slices"])[0])
    page.set_input_files("#files", receipt(100))
    expect(page.locator(".entry .warning")).to_contain_text("detail_lost")


def test_work_in_progress_and_an_outdated_report_are_marked(start, visit):
    page, held = visit(start()[0]), []
    page.route("**/explain*", lambda route: held.append(route))
    with page.expect_request("**/explain*"):
        explain(page, "Hello")
    expect(page.locator("#status")).to_have_text("Working…")
    held.pop().continue_()
    expect(page.locator("#status")).to_be_hidden()
    page.type("#request", " again")
    expect(page.locator("#status")).to_contain_text("has changed")
    expect(page.locator("#report")).to_have_class("outdated")


def test_the_models_and_the_report_come_back_with_the_engine(engine_for, proxy_to, visit):
    engine = engine_for()
    engine.loading = True
    page = visit(proxy_to(engine.url, ready=False))
    page.fill("#request", "Hello there")
    page.click("text=Explain")
    expect(page.locator("#problem")).to_contain_text("503 engine_unavailable")
    expect(page.locator("#models-problem")).to_contain_text("503")
    engine.loading = False
    expect(page.locator("#model")).to_have_value("alias")
    expect(page.locator("#prompt")).to_contain_text("Hello there")


def test_a_long_paste_is_held_outside_the_text_box(start, visit):
    page = visit(start(context=200_000)[0])
    pasted = request(
        user(
            image_part(
                data_url(encoded(Image.frombytes("RGB", (870, 870), random.Random(0).randbytes(870 * 870 * 3))))
            ),
            "word " * 20_000,
        )
    )
    assert len(pasted) > 3_000_000
    paste = """(box, text) => {
        const clipboardData = new DataTransfer();
        clipboardData.setData("text", text);
        return box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
    }"""
    reaches_the_box = page.locator("#request").evaluate(paste, pasted)
    assert not reaches_the_box
    expect(page.locator("#files-list")).to_contain_text("Pasted request 3.1 MB")
    expect(page.locator("#prompt")).to_contain_text("characters are not shown here")
    page.get_by_label("Remove Pasted request").click()
    expect(page.locator("#request")).to_be_visible()


def test_text_that_is_nearly_a_request_gets_a_warning(start, visit):
    page = visit(start()[0])
    for typed, warning in [
        ('{"messages": [{"role": "user", "content": "Hi"},]}', "is not valid"),
        ("curl localhost:8080/v1/chat/completions -d '{}'", "curl command"),
        ('[{"role": "user", "content": "Hi"}]', "This is a list"),
        ('client.create(messages=[{"role": "user"}])', "is not valid"),
    ]:
        explain(page, typed)
        expect(page.locator("#notices")).to_contain_text(warning)
    explain(page, "How many messages are there?")
    expect(page.locator("#notices")).to_be_hidden()


def test_the_headline_names_what_is_taken_from_a_request(start, visit):
    page = visit(start()[0])
    summary = page.locator("#summary li")
    explain(page, request(user("Hello"), max_tokens=9000, chat_template="{{ messages }}"))
    expect(summary).to_contain_text(["is lowered. max_tokens: 9000 to", "1 field is dropped. chat_template:"])
    explain(page, "Hello")
    expect(summary).to_have_text(["The proxy makes only the changes that are listed under Fixes."])
    page.set_input_files("#files", upload("only.png", b"no picture"))
    expect(summary).to_have_text([re.compile("leaves out 1 file that cannot be read: only.png")])


def test_text_that_was_not_counted_to_its_end_is_shown_as_a_lower_bound(start, visit):
    page = visit(start()[0])
    page.set_input_files("#files", upload("long.json", request(user("word " * 540_000)).encode(), "application/json"))
    expect(page.locator("#legend")).to_contain_text("text, at least")
    expect(page.locator("#summary")).to_contain_text(re.compile(r"The text has 2,700,\d+ characters. Counting stopped"))


def test_a_wrong_key_takes_the_place_of_the_request_for_one_and_of_the_report(start, visit):
    page = visit(start(api_key=["sesame"])[0])
    page.fill("#request", "Hello there")
    page.click("text=Explain")
    expect(page.locator("#problem")).to_have_text("Enter an API key.")
    for key in ("barley", "sesame", "oats"):
        page.fill("#key", key)
        page.press("#key", "Tab")
        if key == "sesame":
            expect(page.locator("#prompt")).to_be_visible()
        else:
            expect(page.locator("#problem")).to_have_text("This API key is not accepted.")
            expect(page.locator("#report")).to_be_hidden()


def test_json_that_is_pasted_on_the_drop_zone_becomes_the_request(start, visit):
    page, pasted = visit(start()[0]), request(user("From the clipboard"))
    page.fill("#request", pasted)
    page.press("#request", "ControlOrMeta+a")
    page.press("#request", "ControlOrMeta+x")
    page.press("#capture-id", "ControlOrMeta+v")
    expect(page.locator("#request")).to_have_value("")
    page.press("#files", "ControlOrMeta+v")
    expect(page.locator("#prompt")).to_contain_text("user\nFrom the clipboard")
    expect(page.locator("#request")).to_have_value(pasted)


def test_a_question_that_a_json_file_replaced_can_be_brought_back(start, visit):
    page = visit(start()[0])
    page.fill("#request", "My own question")
    page.set_input_files("#files", upload("saved.json", request(user("From the file")).encode(), "application/json"))
    expect(page.locator("#prompt")).to_contain_text("From the file")
    expect(page.locator("#replaced")).to_contain_text("saved.json replaced the text that was here.")
    page.get_by_label("Undo").click()
    expect(page.locator("#prompt")).to_contain_text("My own question")
    expect(page.locator("#replaced")).to_be_hidden()


def test_a_large_seed_keeps_its_digits_when_the_model_changes(engine_for, proxy_to, visit):
    engine, seed = engine_for(), 2**63 - 25
    engine.cards.append({**engine.card, "id": "second"})
    page = visit(proxy_to(engine.url))
    explain(page, request(user("Hello"), model="alias", seed=seed))
    page.select_option("#model", "second")
    expect(page.locator("#sent")).to_contain_text('"model": "second"')
    shown = [json.loads(text) for text in (page.input_value("#request"), page.text_content("#sent"))]
    assert [(body["model"], body["seed"]) for body in shown] == [("second", seed)] * 2


def test_the_viewer_steps_through_slices_and_opens_each_at_its_top(start, visit):
    page = visit(start(profile="gemma3", context=32768)[0])
    page.set_input_files("#files", receipt(60))
    expect(page.locator(".sliced canvas").nth(2)).to_be_visible()
    title, enlarged = page.locator("#viewer-title"), page.locator("#enlarged")

    def scrolled_down_from():
        return enlarged.evaluate("(it) => { const top = it.scrollTop; it.scrollTop = 300; return [top, it.scrollTop] }")

    page.get_by_label("Enlarge: Slice 1 of").click()
    page.select_option("#viewer-zoom", "200%")
    assert scrolled_down_from() == [0, 300]
    page.get_by_label("Next").click()
    expect(title).to_contain_text("Slice 2 of")
    assert scrolled_down_from() == [0, 300]
    page.click("#viewer-close")
    page.get_by_label("Enlarge: Slice 1 of").click()
    assert scrolled_down_from() == [0, 300]
    page.keyboard.press("ArrowLeft")
    expect(title).to_contain_text("The model sees")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-place")).to_have_text(f"3 of {page.locator('figure').count()}")


def test_a_photo_with_a_long_name_fits_a_phone(start, visit):
    page = visit(start()[0])
    page.set_viewport_size(PHONE)
    page.set_input_files("#files", landscape(1600, 1200) | {"name": "holiday_" * 30 + "0042.jpg"})
    expect(page.locator("figure canvas")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.get_by_label("Enlarge: Received").click()
    expect(page.locator("#viewer-title")).to_contain_text("_0042.jpg")
    for part in ("#enlarged canvas", "#viewer-close", "#viewer-next"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    box = page.locator("#enlarged canvas").bounding_box()
    assert (box["width"], box["width"] / box["height"]) == pytest.approx((PHONE["width"], 4 / 3), rel=0.03)


def colours_in(canvas, *places):
    """The colours at these fractions of the canvas's width and height, with each channel as 0 or 1."""
    read = """(it, places) => places.map(
        ([x, y]) => [...it.getContext("2d").getImageData(x * it.width, y * it.height, 1, 1).data])"""
    return [tuple(round(value / 255) for value in colour[:3]) for colour in canvas.evaluate(read, list(places))]


def test_the_pages_of_a_refused_pdf_are_drawn(start, visit):
    page = visit(start(max_images=1)[0])
    page.set_input_files("#files", upload("scan.pdf", pdf("red", "blue"), "application/pdf"))
    expect(page.locator("#problem")).to_contain_text("Refused")
    expect(page.locator("figure canvas")).to_have_count(2)
    drawn = [colours_in(canvas, [0.5, 0.5]) for canvas in page.locator("figure canvas").all()]
    assert drawn == [[(1, 0, 0)], [(0, 0, 1)]]


def test_a_checkerboard_shows_through_a_transparent_image_but_not_through_what_the_model_sees(start, visit):
    logo = Image.new("RGBA", (280, 280))
    ImageDraw.Draw(logo).circle((200, 200), 60, fill="black")
    page = visit(start()[0])
    page.set_input_files("#files", upload("logo.png", encoded(logo)))
    expect(page.locator("figure canvas")).to_have_count(2)
    page.locator("figure svg").evaluate_all("(grids) => grids.forEach((grid) => grid.remove())")
    corners = [Image.open(io.BytesIO(each.screenshot())).crop((4, 4, 36, 36)) for each in page.locator("canvas").all()]
    assert [len(corner.getcolors()) > 1 for corner in corners] == [True, False]


@pytest.mark.parametrize("kind", ["WEBP", "JPEG", "PNG"])
def test_a_picture_with_any_exif_turn_is_drawn_upright(start, visit, kind):
    stored = Image.new("RGB", (224, 112), "red")
    for colour, corner in [("lime", (112, 0)), ("blue", (0, 56)), ("yellow", (112, 56))]:
        stored.paste(Image.new("RGB", (112, 56), colour), corner)
    files, exif = [], Image.Exif()
    for orientation in range(1, 9):
        exif[ExifTags.Base.Orientation] = orientation
        files.append(upload(f"{orientation}.{kind}", encoded(stored, kind, exif=exif), f"image/{kind.lower()}"))
    page = visit(start()[0])
    page.set_input_files("#files", files)
    expect(page.locator("figure canvas")).to_have_count(16)
    drawn = [colours_in(canvas, [0.25, 0.25], [0.75, 0.25]) for canvas in page.locator("figure canvas").all()]
    assert drawn[::2] == drawn[1::2]
    assert len(set(map(tuple, drawn))) == 8


def test_a_data_file_is_attached_to_the_question_under_its_name(start, visit):
    page = visit(start()[0])
    page.fill("#request", "Which is dearer?")
    prices = upload("prices.json", b'{"fern": 12}', "application/json")
    page.set_input_files("#files", [prices, upload("stock.csv", b"rose,34", "text/csv")])
    expect(page.locator("#prompt")).to_contain_text(
        re.compile(r"prices.json.*fern.*stock.csv.*rose,34.*dearer", re.DOTALL)
    )


def captured(client, request_id, route="/v1/chat/completions", key=None, **body):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    client.post(route, json={"model": "alias", **body}, headers=headers | {"x-request-id": request_id})
    wait_for(lambda: client.get("/proxy/capture", params={"id": request_id}, headers=headers).status_code == 200)


def test_a_captured_request_opens_by_its_id_and_only_with_its_key(start, visit, tmp_path):
    client, engine = start(capture=tmp_path, max_image_tokens=102)
    engine.reply = lambda body: completion("<b id=made>A wall</b>")
    captured(client, "job/7+a=b", key="sesame", messages=[user(image(560, 560), "What is it?")])
    page = visit(client)
    page.fill("#capture-id", " job/7+a=b ")
    page.press("#capture-id", "Enter")
    expect(page.locator("#problem")).to_contain_text("404")
    page.fill("#key", "sesame")
    page.press("#key", "Tab")
    expect(page.locator("#capture")).to_contain_text(re.compile(r"200 · stop.*image_resized.*<b id=made>A wall</b>"))
    expect(page.locator("figure").nth(1)).to_contain_text("The model sees 280×280")
    explain(page, "Something else")
    expect(page.locator("#capture")).to_be_hidden()
    page.go_back()
    expect(page.locator("#prompt")).to_contain_text("What is it?")
    page.fill("#key", "barley")
    page.press("#key", "Tab")
    expect(page.locator("#problem")).to_contain_text("404")
    expect(page.locator("#capture")).to_be_hidden()
    expect(page.locator("#report")).to_be_hidden()


def test_a_link_opens_a_refused_request_of_another_route(start, visit, tmp_path):
    client, _ = start(capture=tmp_path)
    captured(client, "long", "/v1/responses", input="word " * 5000)
    page = visit(client, "#id=long")
    expect(page.locator("#capture")).to_contain_text("400 · context_length_exceeded")
    expect(page.locator("#problem")).to_contain_text("Refused: context_length_exceeded")


@pytest.mark.parametrize(("is_streamed", "viewport"), [(False, {"width": 1200, "height": 700}), (True, PHONE)])
def test_each_captured_page_has_its_verdict_and_a_doubtful_one_its_reason(
    start, visit, tmp_path, is_streamed, viewport
):
    client, engine = start("docling", context=8192, capture=tmp_path, split_concurrency=1)
    first, second = printed.sentences(3), printed.sentences(3, seed=1)
    number = second[1].split()[-1]
    answers = ["\N{ROSE} " + "\n".join(first), "\n".join(second).replace(number, "11111")]
    engine.reply = lambda body: stream(chunk(answers[len(engine.requests) > 1]), chunk(finish="stop"))
    document = printed.pdf_part(printed.column(first), printed.column(second), [])
    captured(client, "scan", messages=[user(document, "Convert this page to docling.")], stream=is_streamed)
    page = visit(client)
    page.set_viewport_size(viewport)
    page.fill("#capture-id", "scan")
    page.click("#capture-open")
    expect(page.locator(".page summary")).to_contain_text(["Page 1 agrees", "Page 2 doubtful", "Page 3 blank"])
    expect(page.locator("#capture h2")).to_be_in_viewport()
    expect(page.locator(".page[open]")).to_contain_text(
        re.compile(f"number_differs.*answer: 11111 On the page: {number}")
    )
    expect(page.locator(".page mark")).to_have_text("11111")
    page.get_by_label("Show page 2").click()
    expect(page.locator(".entry > code")).to_have_text(["messages[0].content[0], page 2"])
    expect(page.locator("figure canvas")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


class TestOnLmdeploy:
    ENGINE = ("lmdeploy", "internvl_hf", "--session-len", "40960")
    PROXY_FLAGS = ("--context-length", "40960")

    def test_the_figures_and_the_prompt_are_the_engines(self, engine, proxy, visit):
        body = json.loads(THIRTEEN_FRAMES.read_text()) | {"model": engine.model}
        page = visit(proxy)
        page.set_input_files("#files", upload("request.json", json.dumps(body).encode(), "application/json"))
        expect(page.locator("#summary")).to_contain_text("ask for 43,290 tokens. The context has 40,960")
        assert page.locator("#fixes").bounding_box()["y"] < page.viewport_size["height"]
        response = proxy.post("/v1/chat/completions", json=body)
        line_breaks = 13  # The template writes one after each image, which the report neither counts nor shows.
        shown_tokens = figure_in(page, "text") + figure_in(page, "images")
        assert shown_tokens + line_breaks == response.json()["usage"]["prompt_tokens"]
        shown = re.sub("⟦.*?⟧", "<img><IMG_CONTEXT></img>", page.locator("#prompt").text_content())
        assert shown == engine.prompt_of(response).replace("</img>\n", "</img>")

    def test_a_model_that_the_engine_refuses_is_not_explained(self, engine, proxy, visit):
        page = visit(proxy)
        page.set_input_files("#files", THIRTEEN_FRAMES)
        expect(page.locator("#problem")).to_contain_text("404 model_not_found")
        assert engine.post("/v1/chat/completions", json=json.loads(THIRTEEN_FRAMES.read_text())).status_code == 404
