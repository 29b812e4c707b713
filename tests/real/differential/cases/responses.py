"""The Responses route, and those that retrieve and cancel a stored response."""

import time

import pytest

from tests.real.differential.calls import respond, response_events, twice
from tests.real.differential.cases.inputs import (
    CACHED,
    COLOUR,
    LONG_TEXT,
    PICTURE,
    THOUGHT,
    TWO_CALLS,
    WEATHER,
    call,
)
from tests.real.differential.comparison import END
from tests.support.requests import user
from tests.support.servers import wait_for

TOOLS = [{"type": "function", **WEATHER}]
NAMESPACE = {"type": "namespace", "name": "outdoors", "description": "Tools for outdoors.", "tools": TOOLS}
TOOL_HISTORY = [
    {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": '{"city": "Oslo"}'},
    {"type": "function_call_output", "call_id": "call_1", "output": "Rain."},
]


def looking_at(url):
    return user({"type": "input_image", "image_url": url, "detail": "auto"}, {"type": "input_text", "text": "Colour?"})


def finished(side, response):
    """Polls a background response until it has ended."""

    def poll():
        time.sleep(0.1)
        latest = side.openai.responses.retrieve(response["id"]).to_dict(warnings=False)
        return latest["status"] not in ("queued", "in_progress") and latest

    return wait_for(poll, 120)


class Responses:
    """Each case is a question in words. `VllmResponses` also asks it about a photo that has to be resized."""

    @pytest.fixture
    def question(self):
        return lambda side: [user("What colour?")]

    def test_responses_answer(self, compare, question, stream):
        compare(
            lambda side: respond(side, question(side), instructions="Be brief.", temperature=0.3, stream=stream),
            shows="It is red.",
        )

    def test_responses_string_input(self, compare):
        compare(lambda side: respond(side, "What colour?"), shows="It is red.")

    def test_responses_cut_by_max_output_tokens(self, compare, question, stream):
        compare(lambda side: respond(side, question(side), max_output_tokens=9, stream=stream), shows='"incomplete"')

    def test_responses_tool_calls(self, compare, question, stream):
        compare.script(THOUGHT, TWO_CALLS)
        compare(lambda side: respond(side, question(side), tools=TOOLS, stream=stream), shows='"type": "function_call"')

    def test_responses_tool_history(self, compare, question):
        compare(lambda side: respond(side, question(side) + TOOL_HISTORY, tools=TOOLS), shows="Rain.")


class VllmResponses(Responses):
    """What only vLLM has: images, and a store."""

    @pytest.fixture(params=["text", "photo"])
    def question(self, request):
        if request.param == "photo":
            return lambda side: [looking_at(side.photo)]
        return lambda side: [user("What colour?")]

    def test_responses_image(self, compare, stream):
        compare(lambda side: respond(side, [looking_at(PICTURE)], stream=stream), shows="<|image_pad|>")

    def test_responses_cache_usage(self, compare, stream):
        compare(lambda side: twice(respond, side, LONG_TEXT, stream=stream), shows=f'"cached_tokens": {CACHED}')

    def test_responses_output_sent_back(self, compare, question):
        def case(side):
            first = respond(side, question(side), max_output_tokens=250, store=False)
            history = [*question(side), *first["output"], user("Sure?")]
            return respond(side, history, max_output_tokens=250, store=False)

        compare(case, shows="Sure?")

    def test_responses_namespace_tool(self, compare, question, stream):
        compare.script(THOUGHT, call("outdoors__get_weather", "Paris"), END)
        compare(
            lambda side: respond(side, question(side), tools=[NAMESPACE], stream=stream),
            shows='"type": "function_call"',
        )

    def test_responses_json_schema(self, compare, question):
        compare.script("</think>", f'{{"colour": "red"}}{END}')
        text = {"format": {"type": "json_schema", "name": "colour", "schema": COLOUR}}
        compare(lambda side: respond(side, question(side), text=text), shows="additionalProperties")

    def test_responses_logprobs(self, compare, question):
        fields = {"include": ["message.output_text.logprobs"], "top_logprobs": 1}
        compare(lambda side: respond(side, question(side), **fields), shows='"logprob"')

    def test_responses_previous_response_id(self, compare, question, stream):
        def case(side):
            first = respond(side, question(side), store=True, max_output_tokens=250, stream=stream)
            return [first, respond(side, "Sure?", previous_response_id=first["id"], stream=stream)]

        compare(case, shows="Sure?")

    def test_responses_previous_response_id_without_input(self, compare, question):
        def case(side):
            first = respond(side, question(side), store=True, max_output_tokens=250)
            return respond(side, [], previous_response_id=first["id"])

        compare(case, shows="It is red.")

    def test_responses_retrieve(self, compare, question):
        def case(side):
            return finished(side, respond(side, question(side), store=True))

        compare(case, shows="It is red.")

    def test_responses_not_stored(self, compare, question):
        def case(side):
            return finished(side, respond(side, question(side), store=False))

        compare(case, status=404)

    def test_responses_background(self, compare, question):
        def case(side):
            queued = respond(side, question(side), background=True)
            return [queued, finished(side, queued)]

        compare(case, shows="It is red.")

    def test_responses_background_stream_is_replayed(self, compare, question):
        def case(side):
            first = respond(side, question(side), background=True, stream=True)
            replay = side.openai.responses.retrieve(first["id"], stream=True, starting_after=2)
            return [first, response_events(replay)]

        compare(case, shows="It is red.")

    def test_responses_cancel(self, compare, question):
        compare.script("On and on")

        def case(side):
            queued = respond(side, question(side), background=True, max_output_tokens=250)
            wait_for(side.prompts, 120)
            cancelled = side.openai.responses.cancel(queued["id"])
            return [cancelled.to_dict(warnings=False), finished(side, queued)]

        compare(case, shows='"cancelled"')

    def test_responses_truncation_of_what_fits(self, compare, question):
        compare(lambda side: respond(side, question(side), truncation="auto"), shows="It is red.")

    def test_responses_truncation_of_long_text(self, compare, stream):
        """The engine keeps the end of the prompt, and leaves room for one token."""
        history = [user(LONG_TEXT), {"role": "assistant", "content": "Noted."}] * 4 + [user("What colour?")]
        compare(lambda side: respond(side, history, truncation="auto", stream=stream), shows='"tokens": 1099')

    def test_responses_long_text_without_truncation(self, compare):
        compare(lambda side: respond(side, LONG_TEXT * 4), status=400)
