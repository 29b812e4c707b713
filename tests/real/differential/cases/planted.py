"""The comparison itself: it has to fail on each kind of difference, and on a fix that does not count."""

import pytest

from tests.real.differential.calls import chat
from tests.real.differential.cases.inputs import OTHER_PICTURE, PICTURE, RESIZED
from tests.real.differential.comparison import Comparison
from tests.real.differential.differences import PromptEdit
from tests.support.requests import image_part, user

QUESTION = {"messages": [user(image_part(PICTURE), "What colour?")]}
# Each is what only the proxy's side sends, and the place that the failure has to name.
PLANTED = {
    "status": ({"messages": [user("What colour?")], "top_p": 7}, r"status"),
    "text": ({"messages": [user(image_part(PICTURE), "What colour?\n")]}, r"prompts\[0\]\.text"),
    "pixels": ({"messages": [user(image_part(OTHER_PICTURE), "What colour?")]}, r"prompts\[0\]\.media\[0\]"),
    "setting": ({"temperature": 0.5}, r"prompts\[0\]\.settings\.temperature"),
    "reply": ({"stop": ["Quite"]}, r"reply\.choices.*\.content"),
}


class PlantedDifferences:
    """For the current vLLM."""

    @pytest.mark.parametrize("kind", PLANTED)
    def test_a_planted_difference_fails_although_a_fix_is_declared(self, proxy, compare, kind, stream):
        change, place = PLANTED[kind]

        def case(side):
            fields = QUESTION | change if side.url == proxy.url else dict(QUESTION)
            return chat(side, *fields.pop("messages"), stream=stream, **fields)

        with pytest.raises(pytest.fail.Exception, match=f"\n{place}\n"):
            compare(case, fixes=RESIZED)

    def test_a_fix_that_the_case_does_not_declare_explains_nothing(self, compare):
        with pytest.raises(pytest.fail.Exception, match=r"(?s)reported.*image_resized.*\nstatus\n"):
            compare(lambda side: chat(side, user(image_part(side.photo), "What colour?")))

    @pytest.mark.parametrize("code", ["part_normalized", "stop_tokens_added"])
    def test_an_edit_needs_a_fix_that_was_reported_and_counts(self, proxy, compare, code):
        def case(side):
            return chat(side, user("Hello" if side.url == proxy.url else "Goodbye"))

        with pytest.raises(pytest.fail.Exception, match=r"\nprompts\[0\]\.text\n"):
            compare(case, edit=PromptEdit(code, "Goodbye", "Hello"))

    def test_added_stops_explain_nothing(self, engine, compare, proxy_with):
        cutting = Comparison(engine, proxy_with("--stop", "Quite red"))
        with pytest.raises(pytest.fail.Exception, match=r"(?s)reported.*stop_tokens_added.*\.content\n"):
            cutting(lambda side: chat(side, user("What colour?")), fixes={"stop_tokens_added", "loop_guard_added"})

    def test_two_sides_that_fail_alike_do_not_pass(self, compare):
        with pytest.raises(AssertionError, match="Both sides gave 400"):
            compare(lambda side: chat(side, user("What colour?"), top_p=7))
