import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.capture.redaction import has_redacted_media, redacted


def cleaned(value, *keys):
    return json.loads(redacted(json.dumps(value, ensure_ascii=False), keys))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"url": "https://h/a.png?X-Amz-Signature=s&b=1"}, {"url": "https://h/a.png?REDACTED"}),
        ({"image_url": "HTTPS://h/my file.png?name=a b&sig=s"}, {"image_url": "HTTPS://h/my file.png?REDACTED"}),
        (["http://me:p@ss@h:81/a@2x.png"], ["http://REDACTED@h:81/a@2x.png"]),
        ("See s3://h/a?sig=s\nand http://h/#token=s now", "See s3://h/a?REDACTED\nand http://h/#REDACTED now"),
        (r'{"link": "https:\/\/h\/a?b=1\u0026sig=s", "n": 1}', r'{"link": "https:\/\/h\/a?REDACTED", "n": 1}'),
        ({"headers": {"Authorization": "Bearer s"}}, {"headers": {"Authorization": "REDACTED"}}),
        ('{"api_key":"s"}', '{"api_key":"REDACTED"}'),
        ("Is sk-0123456789ab EMPTY?", "Is REDACTED EMPTY?"),
    ],
)
def test_credentials_are_removed_and_the_text_around_them_stays(value, expected):
    assert cleaned(value, "sk-0123456789ab", "EMPTY", "") == expected


@pytest.mark.parametrize(
    "value",
    [
        {"url": "https://h/a@2x.png#top"},
        "Do you know http://h? Yes.",
        {"api_key": {"type": "string"}},
        ['"api_key": ', 1],
    ],
)
def test_what_holds_no_credential_is_left_alone(value):
    assert cleaned(value) == value


_TEXTS = st.lists(st.sampled_from(["url", "api_key", "http://", *'":/\\?#=@u \n', '": "'])).map("".join)


@given(st.lists(st.dictionaries(st.sampled_from(["url", "api_key", "text"]), _TEXTS | _TEXTS.map(json.dumps))))
def test_the_json_keeps_its_shape(value):
    assert [each.keys() for each in cleaned(value)] == [each.keys() for each in value]


def test_only_a_media_url_that_lost_something_is_noticed():
    assert has_redacted_media(json.dumps(cleaned({"url": "https://h/a?sig=s"})))
    assert not has_redacted_media(json.dumps(cleaned({"url": "https://h/a", "text": "https://h/a?sig=s"})))
