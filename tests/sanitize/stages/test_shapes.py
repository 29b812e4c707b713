import pytest

from tests.support.requests import image, sizes_in, user


@pytest.mark.parametrize(("release", "sent"), [("0.35.0", (300, 20)), ("0.7.3", (420, 28))])
def test_a_line_of_text_is_enlarged_only_for_an_engine_that_would_refuse_it(sanitizer_for, release, sent):
    sanitizer = sanitizer_for(release=release)
    sanitizer.chat(user(image(300, 20)))
    assert sizes_in(sanitizer.last) == [sent]
