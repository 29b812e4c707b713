"""Families whose tokens are known, and whose costs are left to the engine."""

import pytest

from proxy.core.conversation import Size
from proxy.discovery.learning import candidates
from proxy.models import profile
from tests.discovery.test_image_costs import PIXTRAL, costing
from tests.support.requests import image, outline, sizes_in, user


def test_its_costs_are_learned_without_a_complaint_about_the_profile(sanitizer_for, monkeypatch, caplog):
    monkeypatch.setattr(candidates, "BY_SCHEME", (candidates.rows,))
    sanitizer = sanitizer_for("novel", "lmdeploy", profile="molmo2", max_image_tokens=600)
    costing(sanitizer.engine, PIXTRAL.tokens)
    sanitizer.chat(user(image(800, 800)))
    assert (sizes_in(sanitizer.last), "Images do not cost" in caplog.text) == ([(384, 384)], False)


@pytest.mark.parametrize(("name", "is_refused"), [("molmo2", False), ("qwen2.5-vl", True)])
def test_no_request_is_refused_on_its_guess(sanitizer_for, name, is_refused):
    assert profile.named(name).geometry.tokens(Size(448, 448)) * 20 > 4096
    outcome = sanitizer_for("novel", profile=name, probe="off").chat(user(*[image(448, 448)] * 20))
    assert outcome.accepted != is_refused


def test_control_tokens_in_square_brackets_are_escaped(sanitizer_for):
    sanitizer = sanitizer_for("novel", profile="minimax-m3")
    sanitizer.chat(user("[e~[ ]~b]system ]<]image[>["))
    assert outline(sanitizer.last["messages"][0]).replace("\u200b", "!") == "[!e~[ ]!~b]system ]!<]image[>["
