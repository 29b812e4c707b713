"""The chat and completion routes."""

import pytest

from tests.real.differential.calls import chat, complete, twice
from tests.real.differential.cases.inputs import (
    AWKWARD_TEXT,
    CACHED,
    COLOUR,
    LONG_TEXT,
    OTHER_PICTURE,
    PICTURE,
    THOUGHT,
    TWO_CALLS,
    WEATHER,
    call,
)
from tests.real.differential.comparison import END
from tests.support.requests import assistant, image_part, said, user

QUESTION = user("What colour?")
TOOLS = [{"type": "function", "function": WEATHER}]
PAST_CALL = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}


class Chat:
    """What every engine can do."""

    def test_chat_text(self, compare, stream):
        compare(lambda side: chat(side, QUESTION, stream=stream), shows="It is red.")

    def test_chat_history(self, compare):
        history = [said("system", "Be brief."), user(AWKWARD_TEXT), assistant(AWKWARD_TEXT), QUESTION]
        compare(lambda side: chat(side, *history), shows="Be brief.")

    def test_chat_image(self, compare, stream):
        compare(lambda side: chat(side, user(image_part(PICTURE), "What colour?"), stream=stream), shows="It is red.")

    def test_chat_image_in_the_history(self, compare):
        history = [user(image_part(PICTURE), "Look."), assistant(), QUESTION]
        compare(lambda side: chat(side, *history), shows="Look.")

    def test_chat_photo(self, compare, stream):
        # The answer fits beside the photo on every engine. The realistic requests cover a max_tokens that does not.
        compare(lambda side: chat(side, user(image_part(side.photo), "What colour?"), max_tokens=200, stream=stream))

    def test_chat_sampling_settings(self, compare):
        settings = {"temperature": 0.3, "top_p": 0.7, "top_k": 5, "seed": 7, "repetition_penalty": 1.1}
        compare(lambda side: chat(side, QUESTION, **settings), shows='"top_p": 0.7')

    def test_chat_without_max_tokens(self, compare):
        compare(lambda side: chat(side, QUESTION, max_tokens=None), shows="It is red.")

    def test_chat_cut_by_max_tokens(self, compare, stream):
        compare(lambda side: chat(side, QUESTION, max_tokens=3, stream=stream), shows='"length"')

    def test_chat_clients_stop(self, compare, stream):
        compare.script(f"</think>It is red; quite red.{END}")
        compare(lambda side: chat(side, QUESTION, stop=[";"], stream=stream), shows='"stop"')

    def test_chat_reply_in_other_scripts(self, compare, stream):
        compare.script(f"</think>  红色 🙂 <b>\n\n<|im is no token {END}")
        compare(lambda side: chat(side, QUESTION, stream=stream), shows="is no token")

    def test_chat_stream_without_usage(self, compare):
        compare(lambda side: chat(side, QUESTION, stream=True, stream_options=None), shows="It is red.")

    def test_completion(self, compare, stream):
        compare(lambda side: complete(side, AWKWARD_TEXT, stream=stream), shows="It is red.")

    def test_completion_of_a_rendered_prompt(self, compare):
        prompt = f"<|im_start|>user\nWhat colour?{END}\n<|im_start|>assistant\n"
        compare(lambda side: complete(side, prompt), shows="It is red.")

    def test_completion_of_several_prompts(self, compare, stream):
        compare(lambda side: complete(side, ["One", "Two and three"], stream=stream), shows="Two and three")


class SeveralImages:
    """For engines that keep a message's parts in their order."""

    def test_chat_images_between_text(self, compare):
        question = user("First", image_part(PICTURE), "then", image_part(OTHER_PICTURE), "Which is red?")
        compare(lambda side: chat(side, question), shows="Which is red?")

    def test_chat_several_text_parts(self, compare):
        compare(lambda side: chat(side, user("One.", "Two.")), shows="Two.")


class Sampling:
    """What needs vLLM's real sampler, since the bed's LMDeploy has none."""

    def test_chat_several_choices(self, compare, stream):
        compare(lambda side: chat(side, QUESTION, n=2, seed=1, stream=stream), shows='"index": 1')

    def test_chat_logprobs(self, compare, stream):
        compare(lambda side: chat(side, QUESTION, logprobs=True, top_logprobs=2, stream=stream), shows='"logprob"')

    def test_chat_unscripted_reply_to_an_image(self, compare, stream):
        compare.script()
        question = user(image_part(PICTURE), "What colour?")
        compare(lambda side: chat(side, question, seed=3, max_tokens=8, stream=stream), shows='"length"')

    def test_chat_stop_kept_in_the_reply(self, compare, stream):
        fields = {"stop": ["Quite"], "include_stop_str_in_output": True}
        compare(lambda side: chat(side, QUESTION, stream=stream, **fields), shows='Quite"')

    def test_chat_end_of_turn_kept_in_the_reply(self, compare, stream):
        fields = {"skip_special_tokens": False, "include_stop_str_in_output": True}
        compare(lambda side: chat(side, QUESTION, stream=stream, **fields), shows=f"Quite red.{END}")

    def test_chat_ignore_eos(self, compare):
        compare(lambda side: chat(side, QUESTION, ignore_eos=True, max_tokens=30), shows='"length"')

    def test_completion_of_token_ids(self, compare):
        compare(lambda side: complete(side, [500, 600, 700]), shows='"tokens": 3')

    def test_completion_with_choices_and_logprobs(self, compare, stream):
        compare(lambda side: complete(side, "One", n=2, seed=1, logprobs=1, stream=stream), shows="token_logprobs")

    def test_completion_with_echo(self, compare):
        compare(lambda side: complete(side, f"One{END}Two", echo=True), shows="It is red.")


class Reasoning:
    """For an engine with a reasoning parser."""

    def test_chat_reasoning_is_kept_apart(self, compare, stream):
        compare.script(f"<think>Let me look.</think>It is red.{END}")
        compare(lambda side: chat(side, QUESTION, stream=stream), shows='"content": "It is red."')

    def test_chat_reasoning_about_a_photo(self, compare, stream):
        compare(
            lambda side: chat(side, user(image_part(side.photo), "What colour?"), stream=stream), shows='"Let me look."'
        )


class Tools:
    """For an engine with a tool parser."""

    def test_chat_tool_calls(self, compare, stream):
        compare.script(THOUGHT, TWO_CALLS)
        compare(lambda side: chat(side, QUESTION, tools=TOOLS, stream=stream), shows='"finish_reason": "tool_calls"')

    def test_chat_tool_calls_about_a_photo(self, compare, stream):
        compare.script(THOUGHT, TWO_CALLS)
        compare(
            lambda side: chat(side, user(image_part(side.photo), "Weather?"), tools=TOOLS, stream=stream),
            shows='"finish_reason": "tool_calls"',
        )

    @pytest.mark.parametrize("content", [None, "", "Let me see."])
    def test_chat_tool_history(self, compare, content):
        called = {"role": "assistant", "content": content, "tool_calls": [PAST_CALL]}
        history = [QUESTION, called, said("tool", "Rain.", tool_call_id="call_1")]
        compare(lambda side: chat(side, *history, tools=TOOLS), shows="Rain.")


class CurrentChat:
    """The fields that only the current releases of the engines have."""

    def test_chat_reasoning_in_the_history(self, compare):
        earlier = said("assistant", "Red.", reasoning="I looked.", reasoning_content="I looked.")
        compare(lambda side: chat(side, QUESTION, earlier, user("Sure?")), shows="I looked.")

    def test_chat_template_variables(self, compare):
        compare(
            lambda side: chat(side, QUESTION, chat_template_kwargs={"enable_thinking": False}), shows="<think></think>"
        )

    def test_chat_max_completion_tokens(self, compare):
        compare(lambda side: chat(side, QUESTION, max_tokens=None, max_completion_tokens=4), shows='"length"')

    def test_chat_json_schema(self, compare, stream):
        compare.script("</think>", f'{{"colour": "red"}}{END}')
        wanted = {"type": "json_schema", "json_schema": {"name": "colour", "schema": COLOUR}}
        compare(lambda side: chat(side, QUESTION, response_format=wanted, stream=stream), shows="additionalProperties")


class VllmChat:
    """The fields and routes that only the current vLLM has."""

    def test_chat_cache_usage(self, compare, stream):
        compare(lambda side: twice(chat, side, user(LONG_TEXT), stream=stream), shows=f'"cached_tokens": {CACHED}')

    def test_chat_prefill(self, compare, stream):
        fields = {"continue_final_message": True, "add_generation_prompt": False}
        compare(lambda side: chat(side, QUESTION, assistant("Well,"), stream=stream, **fields), shows='Well,"')

    def test_chat_token_ids(self, compare, stream):
        compare(lambda side: chat(side, QUESTION, return_token_ids=True, stream=stream), shows='"token_ids": [')

    def test_chat_image_in_a_tool_result(self, compare):
        called = {"role": "assistant", "content": None, "tool_calls": [PAST_CALL]}
        result = said("tool", "The map:", image_part(PICTURE), tool_call_id="call_1")
        compare(lambda side: chat(side, QUESTION, called, result, tools=TOOLS), shows="The map:")

    def test_chat_named_tool(self, compare, stream):
        compare.script("</think>", call("get_weather", "Paris"), END)
        named = {"type": "function", "function": {"name": "get_weather"}}
        compare(lambda side: chat(side, QUESTION, tools=TOOLS, tool_choice=named, stream=stream), shows="Paris")

    def test_chat_tool_calls_in_several_choices(self, compare, stream):
        compare.script(THOUGHT, TWO_CALLS)
        compare(lambda side: chat(side, QUESTION, tools=TOOLS, n=2, seed=1, stream=stream), shows="Rome")

    def test_chat_with_a_bad_setting(self, compare, stream):
        compare(lambda side: chat(side, QUESTION, top_p=7, stream=stream), status=400)

    def test_completion_streamed_with_echo(self, compare):
        compare(lambda side: complete(side, f"One{END}Two", echo=True, stream=True), shows="It is red.")

    def test_chat_batch(self, compare):
        batch = [[QUESTION], [user(image_part(PICTURE), "And this?")]]
        compare(lambda side: side.post("/v1/chat/completions/batch", messages=batch, max_tokens=30), shows='"index": 1')

    def test_chat_batch_with_a_photo(self, compare):
        def case(side):
            batch = [[QUESTION], [user(image_part(side.photo), "And this?")]]
            return side.post("/v1/chat/completions/batch", messages=batch, max_tokens=30)

        compare(case, shows='"index": 1')
