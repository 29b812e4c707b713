"""The comparison itself: it has to fail on each kind of difference, and on a fix that does not count."""

import pytest
from PIL import Image, ImageOps

from tests.real.differential.calls import chat
from tests.real.differential.cases.inputs import OTHER_PICTURE, PICTURE
from tests.real.differential.comparison import Comparison
from tests.real.differential.differences import PromptEdit
from tests.real.differential.pictures import scene
from tests.support.requests import data_url, encoded, image_part, opened, user

QUESTION = {"messages": [user(image_part(PICTURE), "What colour?")]}
# Each is what only the proxy's side sends, and the place that the failure has to name.
PLANTED = {
    "status": ({"messages": [user("What colour?")], "top_p": 7}, r"status"),
    "text": ({"messages": [user(image_part(PICTURE), "What colour?\n")]}, r"prompts\[0\]\.text"),
    "pixels": ({"messages": [user(image_part(OTHER_PICTURE), "What colour?")]}, r"prompts\[0\]\.media\[0\]"),
    "setting": ({"temperature": 0.5}, r"prompts\[0\]\.settings\.temperature"),
    "reply": ({"stop": ["Quite"]}, r"reply\.choices.*\.content"),
}
DAMAGE = {
    "black": lambda photo: Image.new("RGB", photo.size),
    "mirrored": ImageOps.mirror,
    "cropped": lambda photo: ImageOps.crop(photo, 20),
    "blurred": lambda photo: photo.reduce(4).resize(photo.size),
    "grey": ImageOps.grayscale,
}


class PlantedDifferences:
    """For the current vLLM."""

    @pytest.mark.parametrize("kind", PLANTED)
    def test_a_planted_difference_fails(self, proxy, compare, kind, stream):
        change, place = PLANTED[kind]

        def case(side):
            fields = QUESTION | change if side.url == proxy.url else dict(QUESTION)
            return chat(side, *fields.pop("messages"), stream=stream, **fields)

        with pytest.raises(pytest.fail.Exception, match=f"\n{place}\n"):
            compare(case)

    @pytest.mark.parametrize("kind", DAMAGE)
    def test_a_damaged_photo_fails(self, proxy, compare, kind):
        def case(side):
            photo = side.photo
            if side.url == proxy.url:
                photo = data_url(encoded(DAMAGE[kind](opened(photo))))
            return chat(side, user(image_part(photo), "What colour?"))

        with pytest.raises(pytest.fail.Exception, match="no faithful resize"):
            compare(case)

    def test_a_needless_resize_fails_unless_a_cap_asks_for_it(self, engine, compare, proxy_with):
        def showing(url):
            return lambda side: chat(side, user(image_part(side.picture(url)), "What colour?"))

        capped, cap = Comparison(engine, proxy_with("--max-image-tokens", 200)), 200 * 28 * 28
        fits, overflows = showing(scene(640, 480, "fits")), showing(scene(1600, 1200, "overflows"))
        for case, complaint in [(fits, "takes the original"), (overflows, "needlessly small")]:
            with pytest.raises(pytest.fail.Exception, match=complaint):
                capped(case)
            capped(case, cap=cap, shows="It is red.")
        for wrong_cap in (cap // 2, cap * 3):
            with pytest.raises(pytest.fail.Exception, match="does not follow from the cap"):
                capped(overflows, cap=wrong_cap)

    @pytest.mark.parametrize("code", ["part_normalized", "stop_tokens_added"])
    def test_an_edit_needs_a_fix_that_was_reported_and_counts(self, proxy, compare, code):
        def case(side):
            return chat(side, user("Hello" if side.url == proxy.url else "Goodbye"))

        with pytest.raises(pytest.fail.Exception, match=r"\nprompts\[0\]\.text\n"):
            compare(case, edit=PromptEdit(code, "Goodbye", "Hello"))

    def test_added_stops_explain_nothing(self, engine, compare, proxy_with):
        cutting = Comparison(engine, proxy_with("--stop", "Quite red"))
        with pytest.raises(pytest.fail.Exception, match=r"(?s)reported.*stop_tokens_added.*\.content\n"):
            cutting(lambda side: chat(side, user("What colour?")))

    def test_two_sides_that_fail_alike_do_not_pass(self, compare):
        with pytest.raises(AssertionError, match="Both sides gave 400"):
            compare(lambda side: chat(side, user("What colour?"), top_p=7))
