"""Does the engine stop at the end of the model's turn? One question is asked with our stop tokens, and without."""

import json

from proxy.cli.diagnostics.detected import describe
from proxy.cli.diagnostics.finding import Finding, Severity
from proxy.cli.diagnostics.probe_client import Answer, ProbeClient
from proxy.discovery.model_info import ModelInfo, Stop

_MAX_TOKENS = 32


async def check(client: ProbeClient) -> Finding:
    model, question = client.model, client.question(max_tokens=_MAX_TOKENS)
    alone, helped = await client.query(question, without="stops"), await client.query(question)
    stop = _missed(model, alone, helped)
    if stop:
        text = f"The engine does not stop at {describe(stop)}, which ends this model's turn."
        return Finding(Severity.PROBLEM, "stopping", text, _remedies(model, stop))
    if alone.finished:
        return Finding(Severity.OK, "stopping", f"The engine stops by itself, after {alone.tokens} token(s).")
    text = f"Not shown: the model wrote {_MAX_TOKENS} tokens, and none of the known stop tokens."
    remedy = "If its replies run on past some token, give that to the proxy as --stop TOKEN."
    return Finding(Severity.NOTE, "stopping", text, (remedy,))


def _missed(model: ModelInfo, alone: Answer, helped: Answer) -> Stop | None:
    printed = [stop for stop in model.stops if stop.text in alone.text]
    # Under its flag for special tokens, an engine prints the very token at which it stops.
    if model.dialect.capabilities.flags.special_tokens and alone.finished:
        printed = [stop for stop in printed if alone.text.partition(stop.text)[2]]
    if printed:
        return min(printed, key=lambda stop: alone.text.index(stop.text))
    # A special token is not printed. Two answers that differ from the start prove nothing, though.
    went_on = alone.tokens > helped.tokens and alone.text.strip().startswith(helped.text.strip())
    if not (model.stops and helped.finished and went_on):
        return None
    named = (stop for stop in model.stops if helped.stop_reason and helped.stop_reason in (stop.id, stop.text))
    return next(named, model.stops[0])


def _remedies(model: ModelInfo, stop: Stop) -> tuple[str, ...]:
    by_proxy = f"Send requests through vlm-proxy serve, which ends every reply at {stop.text}."
    if stop.id is None:
        return (by_proxy,)
    ids = json.dumps({"eos_token_id": list(dict.fromkeys(s.id for s in (stop, *model.stops) if s.id is not None))})
    place = "the model's generation_config.json"
    flag = model.dialect.capabilities.flags.generation_config
    if flag:
        place += f", or in a copy of it in DIR with {model.dialect.title}'s {flag} DIR"
    return by_proxy, f"Or set {ids} in {place}."
