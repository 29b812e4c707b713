import pytest

from proxy.reply import stored
from proxy.reply.channel import Channel, Kind, ReplyRules
from tests.support.engine import chunk, completion, stream, streamed_text
from tests.support.requests import fixes_of, tool_call, user
from tests.support.servers import wait_for

TAGS = ["<|begin_of_box|>", "<|end_of_box|>"]
BARE = '{"a": "<|b"}'
BOXED = TAGS[0] + BARE + TAGS[1]


@pytest.mark.parametrize(
    ("strips", "written", "expected", "codes"),
    [(True, BOXED, BARE, {"wrappers_stripped"}), (True, BARE, BARE, set()), (False, BOXED, BOXED, set())],
)
def test_wrappers_are_stripped_at_the_operators_wish_and_only_then_reported(start, strips, written, expected, codes):
    proxy, engine = start(profile="glm-4.1v", strip_wrappers=strips)
    engine.reply = lambda body: completion(written, tool_calls=[tool_call(arguments=written)])
    response = proxy.chat(user("JSON only."))
    message = response.json()["choices"][0]["message"]
    assert (message["content"], message["tool_calls"][0]["function"]["arguments"]) == (expected, expected)
    assert fixes_of(response) == codes


def test_a_stream_is_stripped_too(start):
    proxy, engine = start(profile="glm-4.1v", strip_wrappers=True)
    engine.reply = lambda body: stream(chunk(BOXED[:5]), chunk(BOXED[5:-3]), chunk(BOXED[-3:], "stop"))
    response = proxy.chat(user("JSON only."), stream=True)
    assert streamed_text(response) == BARE
    wait_for(lambda: 'code="wrappers_stripped"' in proxy.get("/metrics").text)


def test_it_does_not_matter_where_the_text_is_split():
    for place in range(len(BOXED)):
        channel = Channel(ReplyRules(wrappers=TAGS), Kind.ANSWER)
        assert channel.feed(BOXED[:place], last=False) + channel.feed(BOXED[place:], last=True) == BARE


def test_a_stored_response_keeps_what_is_to_be_removed():
    rules = ReplyRules(wrappers=TAGS, hidden_tokens=["<|user|>"])
    assert stored.note_in(stored.with_note({}, rules, None, "")).reply_rules == rules
