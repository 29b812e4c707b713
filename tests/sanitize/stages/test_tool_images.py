import base64
import json
import textwrap

import pytest
from PIL import Image

from tests.support import files
from tests.support.requests import assistant, calling, data_url, encoded, outline, tool_result, urls_in, user
from tests.support.routes import on_every_route

SCREENSHOT = files.incompressible_png()
PLAIN_SCREEN = encoded(Image.new("RGB", (640, 480), "navy"))
ICON = files.noise("PNG", (16, 16))
BASE64 = base64.b64encode(SCREENSHOT).decode()


def wrapped(data, columns=76):
    return "\n".join(textwrap.wrap(base64.b64encode(data).decode(), columns))


def returning(result):
    return [user("Screenshot."), calling(), tool_result(result), assistant(), user("What is 2+2?")]


@pytest.mark.parametrize(
    ("result", "left"),
    [
        (BASE64, ""),
        (data_url(SCREENSHOT) + "\n", ""),
        (json.dumps({"ok": True, "png": BASE64}), '{"ok": true, "png": "[image]"}'),
        (json.dumps([data_url(SCREENSHOT)]).replace("/", r"\/").replace("+", r"\u002B"), '["[image]"]'),
        (base64.encodebytes(SCREENSHOT).decode() + "Exit code 0", "[image]\nExit code 0"),
        (json.dumps({"out": base64.encodebytes(SCREENSHOT).decode()}), r'{"out": "[image]\n"}'),
        (f"Saved: ![shot]({data_url(SCREENSHOT)})", "Saved: ![shot]([image])"),
    ],
    ids=["bare", "data URL", "JSON", "escaped JSON", "wrapped", "wrapped in JSON", "Markdown"],
)
def test_a_screenshot_in_a_tools_text_becomes_an_image(sanitizer_for, result, left):
    sanitizer = sanitizer_for(context=1024 if left.startswith(("[image]", "Saved")) else 32768)
    assert "image_extracted" in sanitizer.chat(*returning(result)).fixes
    assert urls_in(sanitizer.last) == [data_url(SCREENSHOT)]
    assert not left or outline(sanitizer.last["messages"][2]).removesuffix("@") == left


@pytest.mark.parametrize(
    ("spelled", "left"),
    [
        (lambda data: f"<out>{wrapped(data)}</out>", "<out>[image]</out>"),
        (lambda data: f"{wrapped(data)} (done)", "[image] (done)"),
        (lambda data: f"{wrapped(data, 60)}\nDone", "[image]\nDone"),
        (lambda data: json.dumps("Shot:\n" + wrapped(data)), r'"Shot:\n[image]"'),
        (lambda data: json.dumps(json.dumps(wrapped(data))), r'"\"[image]\""'),
        (lambda data: json.dumps(wrapped(data)).replace("/", r"\/"), '"[image]"'),
        (lambda data: base64.urlsafe_b64encode(data).decode() + " sent", "[image] sent"),
        (lambda data: f"<!--{data_url(data)}-->", "<!--[image]-->"),
    ],
    ids=["a tag", "a space", "a word", "a second line", "JSON in JSON", "escaped lines", "URL-safe", "a dash"],
)
@pytest.mark.parametrize("remainder", [0, 1, 3])
def test_base64_is_told_from_the_text_around_it(sanitizer_for, spelled, left, remainder):
    """The remainder makes the last line full, padded, or short without padding, at either width."""
    filler = (remainder - len(SCREENSHOT) - 12) % (57 * 45)
    screenshot = SCREENSHOT[:-12] + files.png_chunk(b"fiLl", bytes(filler)) + SCREENSHOT[-12:]
    sanitizer = sanitizer_for(context=640)
    sanitizer.chat(*returning(spelled(screenshot)))
    assert urls_in(sanitizer.last) == [data_url(screenshot)]
    assert outline(sanitizer.last["messages"][2]).removesuffix("@") == left


def test_the_words_after_lines_that_were_cut_off_stay(sanitizer_for):
    outcome = sanitizer_for(context=512).chat(*returning(wrapped(SCREENSHOT)[: 77 * 250] + "Output truncated")[:3])
    assert "[image]\nOutput truncated" in outcome.text


@on_every_route
def test_each_image_is_taken_on_every_route(sanitizer_for, route):
    result = json.dumps({"before": BASE64, "after": data_url(PLAIN_SCREEN)})
    outcome = sanitizer_for().on(route, *returning(result)[:3])
    assert [visual.original for visual in outcome.call.plan.visuals] == [(160, 120), (640, 480)]


@pytest.mark.parametrize(
    "result",
    [
        f'.logo {{ background: url("{data_url(ICON)}") }}',
        f'const banner = "{data_url(PLAIN_SCREEN)}";',
        json.dumps({"favicon": data_url(ICON)}),
        data_url(PLAIN_SCREEN)[:600],
        data_url(b"Not an image. " * 100),
        "/9j/" + "A" * 1000,
    ],
    ids=["CSS", "source code", "an icon", "a preview", "a wrong label", "a false start"],
)
def test_what_may_be_meant_as_text_stays_text(sanitizer_for, result):
    sanitizer = sanitizer_for(context=32768)
    assert (sanitizer.chat(*returning(result)).fixes, sanitizer.last["messages"]) == (set(), returning(result))


def test_a_users_own_base64_stays_text(sanitizer_for):
    assert sanitizer_for(context=32768).chat(user(data_url(PLAIN_SCREEN))).fixes == set()


def test_a_long_image_that_the_client_cut_off_becomes_a_note(sanitizer_for):
    outcome = sanitizer_for(context=512).chat(*returning(BASE64[:20_001] + " [truncated]")[:3])
    assert "[image] [truncated]From tool call call_1:\n[attachment could not be read] " in outcome.text


def test_wrapped_files_in_a_row_stay_apart(sanitizer_for):
    filler = -(len(SCREENSHOT) + 12) % 57  # Its last line is then a full one.
    screenshot = SCREENSHOT[:-12] + files.png_chunk(b"fiLl", bytes(filler)) + SCREENSHOT[-12:]
    sanitizer = sanitizer_for()
    sanitizer.chat(*returning(f"{wrapped(screenshot)}\n{wrapped(SCREENSHOT)}"))
    assert urls_in(sanitizer.last) == [data_url(screenshot), data_url(SCREENSHOT)]


PAGE = f'<img class="logo" src="{data_url(SCREENSHOT)}">'


@pytest.mark.parametrize(
    "result",
    [PAGE, json.dumps({"content": PAGE}), f'.logo {{ background: url("{data_url(SCREENSHOT)}") }}'],
    ids=["HTML", "HTML in JSON", "CSS"],
)
def test_a_large_logo_in_source_code_stays_while_the_request_fits(sanitizer_for, result):
    roomy, tight = sanitizer_for(context=32768), sanitizer_for(context=1024)
    assert (roomy.chat(*returning(result)).fixes, roomy.last["messages"]) == (set(), returning(result))
    assert "image_extracted" in tight.chat(*returning(result)).fixes


def test_only_as_many_are_lifted_as_must(sanitizer_for):
    size = sanitizer_for(context=200_000).engine.encode(PAGE)
    outcome = sanitizer_for(context=len(size) * 5 // 2).chat(*returning(PAGE * 3))
    assert outcome.text.count("[image]") == 1
