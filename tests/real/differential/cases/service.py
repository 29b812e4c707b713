"""The routes that generate nothing: probes, the model list and the tokenizer. And the walk over all the others."""

import re

import httpx
import pytest

from proxy.server.refused import reason_for
from tests.real.differential.cases.inputs import AWKWARD_TEXT, PICTURE_TO_COUNT
from tests.support.requests import image_part, user


def is_closed(response):
    """Tells the proxy's own refusal of a route from a 404 that a served route gives, as for an unknown id."""
    if response.status_code not in (404, 405):
        return False
    error = response.json()["error"]
    return response.status_code == 405 or (error["code"] == "not_found" and "--allow-route" in error["message"])


class Service:
    """What every engine has."""

    def test_health(self, compare):
        compare(lambda side: side.get("/health"))

    def test_models(self, compare):
        def case(side):
            cards = [card.to_dict() for card in side.openai.models.list()]
            return [[card["id"], card.get("max_model_len")] for card in cards]

        compare(case, shows=compare.engine.model)

    def test_every_route_is_served_or_refused_with_a_reason(self, engine, proxy):
        assert is_closed(proxy.post("/no/such/route"))
        routes = engine.get("/openapi.json").json()["paths"]
        assert "/health" in routes
        unexplained, left_open = [], []
        for path, methods in routes.items():
            for method in methods.keys() - {"head", "put"}:  # SGLang has these as aliases of GET and POST.
                # Only the proxy is called, and with no body: some of these routes would stop the engine.
                url = proxy.url + re.sub(r"{\w+}", "unknown", path)
                closed = is_closed(httpx.request(method, url, trust_env=False, timeout=60))
                if closed and not reason_for(path):
                    unexplained.append(f"{method.upper()} {path}")
                if not closed and reason_for(path) and path != "/metrics":  # the proxy has metrics of its own there
                    left_open.append(f"{method.upper()} {path}")
        assert not unexplained, f"Neither served nor refused with a reason: {unexplained}"
        assert not left_open, f"Listed as refused, but answered: {left_open}"


class Tokenizer(Service):
    """What every release of vLLM has."""

    def test_version(self, compare):
        compare(lambda side: side.get("/version"), shows='"version"')

    def test_tokenize_text(self, compare):
        compare(lambda side: side.post("/tokenize", prompt=f"{AWKWARD_TEXT}<|im_end|>"), shows='"count"')

    def test_detokenize(self, compare):
        compare(lambda side: side.post("/detokenize", tokens=[1, 500, 600, 2]), shows="<|im_start|>")


class VllmService(Tokenizer):
    """What the current vLLM has."""

    def test_ping(self, compare):
        compare(lambda side: [side.get("/ping"), side.post("/ping")])

    def test_load(self, compare):
        compare(lambda side: side.get("/load"), shows="server_load")

    def test_tokenize_messages(self, compare):
        messages = [user(image_part(PICTURE_TO_COUNT), "What colour?")]
        compare(lambda side: side.post("/tokenize", messages=messages, return_token_strs=True), shows="<|image_pad|>")

    def test_tokenize_a_photo(self, compare):
        outcome = compare(
            lambda side: side.post("/tokenize", messages=[user(image_part(side.photo_to_count), "What colour?")])
        )
        assert outcome.reply["count"] < outcome.reply["max_model_len"]


class LoadMetrics:
    """The header by which a gateway learns how busy vLLM is."""

    @pytest.mark.parametrize("form", ["TEXT", "JSON"])
    def test_endpoint_load_metrics(self, compare, form):
        def case(side):
            request = {"model": side.model, "max_tokens": 2, "extra_headers": {"endpoint-load-metrics-format": form}}
            side.openai.chat.completions.create(messages=[user("What colour?")], **request)
            side.openai.completions.create(prompt="One", **request)
            # The figures change from one moment to the next.
            return [re.sub(r"\d[\d.e-]*", "N", headers.get("endpoint-load-metrics", "")) for headers in side.headers]

        compare(case, shows=f'"{form} ')
