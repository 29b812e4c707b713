"""Anthropic's Messages route, and its token count."""

import json

import pytest

from tests.real.differential.calls import message, twice
from tests.real.differential.cases.inputs import (
    CACHED,
    CITY,
    COLOUR,
    LONG_TEXT,
    PICTURE,
    PICTURE_TO_COUNT,
    THOUGHT,
    TWO_CALLS,
)
from tests.real.differential.comparison import END
from tests.real.differential.differences import PromptEdit
from tests.real.differential.sides import PHOTO_SIZE, Side
from tests.support.requests import assistant, picture_url, text, user

QUESTION = user("What colour?")
TOOLS = [{"name": "get_weather", "description": "Tells the weather.", "input_schema": CITY}]
TOOL_USE = {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city": "Oslo"}}
THINKING = {"type": "thinking", "thinking": "I looked.", "signature": "abc"}
THINKING_SETTINGS = {"enabled": {"budget_tokens": 1024}, "adaptive": {}}
SEARCH_RESULT = {"type": "search_result", "source": "notes", "title": "Sky", "content": [text("The sky is green.")]}
SERVER_TOOL_USE = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "sky"}}
WEB_PAGE = {"type": "web_search_result", "url": "https://example.com/", "title": "Sky"}
WEB_RESULT = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [WEB_PAGE]}
UNKNOWN_BLOCKS = {
    "search_result": [user(SEARCH_RESULT, "Read this."), assistant("Done."), QUESTION],
    "server_tool": [user("Read this."), assistant(SERVER_TOOL_USE, WEB_RESULT, "Done."), QUESTION],
}


def image_block(url):
    media_type, data = url.removeprefix("data:").split(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def tool_result(content, **fields):
    return user({"type": "tool_result", "tool_use_id": "toolu_1", "content": content, **fields})


def count(side, *messages, **fields):
    return side.anthropic.messages.count_tokens(model=side.model, messages=list(messages), **fields).to_dict()


def input_tokens(usage):
    """On this route, the tokens that were read from the cache or written to it are counted apart."""
    return sum(tokens or 0 for name, tokens in usage.items() if name.endswith("input_tokens"))


COUNTED = {
    "tool history": lambda _: [QUESTION, assistant(TOOL_USE), tool_result("Rain.")],
    "picture": lambda colour: [user(image_block(picture_url(224, 112, colour, "PNG")), "Colour?")],
    "photo": lambda colour: [user(image_block(picture_url(*PHOTO_SIZE, colour, "PNG")), "Colour?")],
}


class Messages:
    """What the current releases of both engines can do."""

    def test_messages_empty_turn(self, compare):
        compare(lambda side: message(side, QUESTION, {"role": "assistant", "content": []}, user("Well?")))

    def test_messages_text(self, compare, stream):
        compare(
            lambda side: message(side, QUESTION, system="Be brief.", temperature=0.3, top_k=5, stream=stream),
            shows='"thinking": "Let me look."',
        )

    def test_messages_blocks_of_text(self, compare):
        system = [text("Be brief."), text("Be kind.") | {"cache_control": {"type": "ephemeral"}}]
        history = [user("One.", "Two."), assistant("Three.", "Four."), QUESTION]
        compare(lambda side: message(side, *history, system=system), shows="Be kind.")

    def test_messages_image(self, compare, stream):
        outcome = compare(lambda side: message(side, user(image_block(PICTURE), "Colour?"), stream=stream))
        assert "part_normalized" not in outcome.fixes

    def test_messages_photo(self, compare, stream):
        compare(lambda side: message(side, user(image_block(side.photo), "Colour?"), stream=stream))

    def test_messages_cut_by_max_tokens(self, compare, stream):
        compare(lambda side: message(side, QUESTION, max_tokens=3, stream=stream), shows='"stop_reason": "max_tokens"')

    def test_messages_stop_sequence(self, compare, stream):
        compare.script(f"</think>It is red; quite red.{END}")
        compare(lambda side: message(side, QUESTION, stop_sequences=[";"], stream=stream), shows='"stop_reason"')

    def test_messages_tool_calls(self, compare, stream):
        compare.script(THOUGHT, TWO_CALLS)
        compare(lambda side: message(side, QUESTION, tools=TOOLS, stream=stream), shows='"city": "Rome"')

    @pytest.mark.parametrize(
        "blocks",
        [[TOOL_USE], ["Let me see.", TOOL_USE], [THINKING, TOOL_USE]],
        ids=["tool only", "text and tool", "thinking and tool"],
    )
    def test_messages_tool_history(self, compare, blocks):
        history = [QUESTION, assistant(*blocks), tool_result("Rain.")]
        compare(lambda side: message(side, *history, tools=TOOLS), shows="Rain.")

    def test_messages_failed_tool(self, compare):
        history = [QUESTION, assistant(TOOL_USE), tool_result([text("No such"), text("city.")], is_error=True)]
        told = PromptEdit("part_normalized", "No such", "The tool failed:\nNo such")  # the engines drop is_error
        compare(lambda side: message(side, *history, tools=TOOLS), edit=told, shows="No such")

    def test_messages_image_in_a_tool_result(self, compare):
        history = [QUESTION, assistant(TOOL_USE), tool_result([text("The map:"), image_block(PICTURE)])]
        compare(lambda side: message(side, *history, tools=TOOLS), shows="The map:")

    def test_messages_thinking_in_the_history(self, compare):
        compare(lambda side: message(side, QUESTION, assistant(THINKING, "Red."), user("Sure?")), shows="I looked.")

    @pytest.mark.parametrize("kind", THINKING_SETTINGS)
    def test_messages_thinking_setting(self, compare, kind):
        thinking = {"type": kind, **THINKING_SETTINGS[kind]}
        compare(lambda side: message(side, QUESTION, thinking=thinking, max_tokens=1050), shows="It is red.")

    def test_messages_prefill(self, compare, stream):
        # vLLM's own route closes the turn and opens another, which is not what the client asks for.
        continued = PromptEdit("field_renamed", r"(?s)Well,.*", "Well,")
        compare(lambda side: message(side, QUESTION, assistant("Well,"), stream=stream), edit=continued, shows="Well,")

    def test_count_tokens(self, compare):
        compare(lambda side: count(side, QUESTION, system="Be brief."), shows="input_tokens")

    @pytest.mark.parametrize("conversation", COUNTED)
    def test_count_tokens_is_what_the_request_then_costs(self, engine, proxy, compare, conversation, stream):
        """A count has no `max_tokens`, so it is that of a request that leaves the usual room for the answer."""

        def case(side):
            messages = COUNTED[conversation]("teal" if stream else "olive")  # an image that the engine has not seen
            counted = count(side, *messages, tools=TOOLS)
            reply = message(side, *messages, tools=TOOLS, max_tokens=275, stream=stream)
            return [counted["input_tokens"], input_tokens(reply.get("usage_at_start", reply["usage"]))]

        outcome = Side(proxy, engine).run(case)
        assert not outcome.error
        assert outcome.reply == [outcome.prompts[-1]["tokens"]] * 2


class VllmMessages(Messages):
    """What vLLM does beyond that. It refuses blocks that it does not know."""

    def test_messages_cache_usage(self, compare, stream):
        compare(
            lambda side: twice(message, side, user(LONG_TEXT), stream=stream),
            shows=f'"cache_read_input_tokens": {CACHED}',
        )

    def test_messages_json_schema(self, compare):
        compare.script("</think>", f'{{"colour": "red"}}{END}')
        output = {"format": {"type": "json_schema", "schema": COLOUR}}
        compare(lambda side: message(side, QUESTION, output_config=output), shows="additionalProperties")

    @pytest.mark.parametrize("block", UNKNOWN_BLOCKS)
    def test_messages_unknown_block_does_not_end_the_conversation(self, engine, proxy, compare, block):
        direct, proxied = (
            Side(server, engine).run(lambda side: message(side, *UNKNOWN_BLOCKS[block])) for server in (engine, proxy)
        )
        assert (direct.status, proxied.status) == (400, 200), proxied.error
        assert proxied.fixes - {"stop_tokens_added", "loop_guard_added"}
        for words in ("Read this.", "Done.", "What colour?"):
            assert words in proxied.prompts[0]["text"]

    def test_count_tokens_of_an_image(self, compare):
        compare(lambda side: count(side, user(image_block(PICTURE_TO_COUNT), "Colour?")), shows="input_tokens")

    def test_count_tokens_of_a_photo(self, compare):
        compare(lambda side: count(side, user(image_block(side.photo_to_count), "Colour?")), shows="input_tokens")

    def test_count_tokens_with_tools(self, compare):
        history = [QUESTION, assistant(TOOL_USE), tool_result("Rain.")]
        compare(lambda side: count(side, *history, tools=TOOLS), shows="input_tokens")

    def test_messages_thinking_disabled(self, compare):
        compare(lambda side: message(side, QUESTION, thinking={"type": "disabled"}), shows="<think></think>")


class LmdeployMessages(Messages):
    """LMDeploy writes a block that it does not know into the prompt as JSON, and ignores `thinking`."""

    def test_messages_tool_reference_beside_an_image(self, compare):
        found = tool_result([{"type": "tool_reference", "tool_name": "get_weather"}])
        history = [user(image_block(picture_url(224, 112, "red", "PNG")), "Colour?"), assistant(TOOL_USE), found]
        outcome = compare(lambda side: message(side, *history), shows="Colour?")
        assert "field_dropped" in outcome.fixes  # The engine leaves the reference out too, but says nothing.

    @staticmethod
    def assert_written_out(engine, proxy, messages, blocks):
        """The engine pads the JSON with the empty fields of its own schema, so the prompts are compared without it."""
        outcomes = [Side(each, engine).run(lambda side: message(side, *messages)) for each in (engine, proxy)]
        assert [outcome.error for outcome in outcomes] == ["", ""]
        assert "part_normalized" in outcomes[1].fixes
        around = []
        for outcome in outcomes:
            lines = outcome.prompts[0]["text"].split("\n")
            written = [json.loads(line) for line in lines if line.startswith("{")]
            assert [{name: value for name, value in each.items() if value is not None} for each in written] == blocks
            around.append([line for line in lines if not line.startswith("{")])
        assert around[0] == around[1]

    def test_messages_search_result(self, engine, proxy, compare):
        self.assert_written_out(engine, proxy, UNKNOWN_BLOCKS["search_result"], [SEARCH_RESULT])

    def test_messages_search_result_in_the_newest_turn(self, engine, proxy, compare):
        self.assert_written_out(engine, proxy, [user(SEARCH_RESULT, "Colour?")], [SEARCH_RESULT])

    def test_messages_server_tool_blocks(self, engine, proxy, compare):
        self.assert_written_out(engine, proxy, UNKNOWN_BLOCKS["server_tool"], [SERVER_TOOL_USE, WEB_RESULT])

    def test_messages_thinking_disabled_is_carried_out(self, engine, proxy, compare):
        compare.script(f"It is red.{END}")
        direct, proxied = (
            Side(server, engine).run(lambda side: message(side, QUESTION, thinking={"type": "disabled"}))
            for server in (engine, proxy)
        )
        assert "field_renamed" in proxied.fixes
        assert proxied.prompts[0]["text"] == direct.prompts[0]["text"] + "<think></think>"
        assert proxied.reply["content"] == [text("It is red.")]
