"""A model that spells out its end of turn in ordinary tokens and writes on.

The proxy cuts the reply there if the model is known to end its turn that way, or if the operator says so.
"""

import json
import re

import pytest

from tests.real.differential.calls import chat, complete, message, respond
from tests.real.differential.sides import Side
from tests.support.requests import user

LIMIT = 200
CALLS = {
    "chat": lambda side, stream: chat(side, user("Colour?"), max_tokens=LIMIT, stream=stream),
    "completions": lambda side, stream: complete(side, "Colour?", max_tokens=LIMIT, stream=stream),
    "responses": lambda side, stream: respond(side, "Colour?", max_output_tokens=LIMIT, stream=stream),
    "messages": lambda side, stream: message(side, user("Colour?"), max_tokens=LIMIT, stream=stream),
}
NORMAL_END = r'"finish_reason": "stop"|"stop_reason": "end_turn"|"incomplete_details": null'


def tokens_written(engine):
    metrics = engine.get("/metrics", follow_redirects=True).text
    counter = re.search(r"^vllm:generation_tokens_total{.*} (\S+)", metrics, re.MULTILINE)
    return float(counter[1]) if counter else 0  # old releases have none before their first request


class Runaway:
    """For every release of vLLM."""

    STOP_FLAGS = ("--stop", "<|im_end|>")

    @pytest.fixture(params=["chat", "completions"])
    def route(self, request):
        return request.param

    def test_a_runaway_that_spells_its_end_of_turn_ends_early(self, engine, shared_proxy_with, compare, route, stream):
        proxy = shared_proxy_with(*self.STOP_FLAGS)
        compare.script("<think>Hm.</think>It is red.", "<|im", "_end|>", " Surplus words")
        before = tokens_written(engine)
        # The direct call comes second. When it reaches the limit, a request that the proxy left running has too.
        proxied, direct = (
            Side(server, engine).run(lambda side: CALLS[route](side, stream)) for server in (proxy, engine)
        )
        assert "Surplus" in json.dumps(direct.reply), direct.error
        reply = json.dumps(proxied.reply).replace('"stop_reason": "<|im_end|>"', "")  # vLLM names the stop that it met
        assert re.search(r'"(<think>Hm.</think>)?It is red\."', reply), proxied.error or reply
        assert not re.search(r"Surplus|<\|im", reply), reply
        assert re.search(NORMAL_END, reply), reply
        assert 0 < tokens_written(engine) - before - LIMIT < LIMIT * 0.75


class RunawayOnEveryRoute(Runaway):
    """For the current vLLM."""

    @pytest.fixture(params=CALLS)
    def route(self, request):
        return request.param
