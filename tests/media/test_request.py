"""Which failures refuse a request, and which leave a note."""

import pytest

from proxy.core.conversation import Route
from tests.support import files
from tests.support.files import RED
from tests.support.requests import assistant, calling, data_url, image, image_part, user


def tool_returns(part):
    return [user("Look."), calling(), {"role": "tool", "tool_call_id": "call_1", "content": [part]}]


@pytest.mark.parametrize("route", [Route.CHAT, Route.MESSAGES, Route.RESPONSES])
def test_what_a_flag_would_mend_is_refused_in_the_newest_turn_and_noted_later(sanitizer_for, route, web, tmp_path):
    sanitizer = sanitizer_for(max_image_mib=1, max_image_megapixels=1, max_pdf_pages=1)
    for flag, part in {
        "--allow-media-host": image_part(f"{web}/flag.png"),
        "--allow-media-path": image_part((tmp_path / "a.png").as_uri()),
        "--max-image-mib": image_part(data_url(files.noise("PNG") + bytes(1 << 20))),
        "--max-image-megapixels": image(1001, 1000),
        "--max-pdf-pages": image_part(data_url(files.pdf(RED, RED))),
    }.items():
        refused = sanitizer.on(route, *tool_returns(part))
        assert (refused.refusal[0], flag in refused.message) == (400, True), flag
        assert "media_unreadable" in sanitizer.on(route, *tool_returns(part), assistant(), user("And?")).fixes


def test_the_limits_on_fetching_refuse_a_tools_url(sanitizer_for, web, site):
    sanitizer = sanitizer_for(allow_media_host=["127.0.0.1"], max_body_mib=1, fetch_timeout=1)
    site.files["/big"] = site.files["/flag.png"] + bytes(1 << 20)
    for path, flag in {"/big": "--max-body-mib", "/hops?n=4": "--max-redirects", "/trickle": "--fetch-timeout"}.items():
        assert flag in sanitizer.chat(*tool_returns(image_part(web + path))).message


def test_what_nobody_can_mend_in_a_tools_result_becomes_a_note(sanitizer_for, web, tmp_path):
    sanitizer = sanitizer_for(allow_media_host=["127.0.0.1"], allow_media_path=[tmp_path])
    for url in (f"{web}/missing", (tmp_path / "missing.png").as_uri(), data_url(files.noise("PNG")[:99]), "blob:a"):
        assert "media_unreadable" in sanitizer.chat(*tool_returns(image_part(url))).fixes
