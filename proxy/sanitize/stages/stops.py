"""Make the model stop at the end of its turn, and make the client's own stops work."""

from proxy.core.fixes import FixCode
from proxy.discovery.model_info import Stop
from proxy.sanitize.plan import Plan


def add(plan: Plan) -> None:
    if not plan.generates:
        return
    dialect, fields = plan.model.dialect, plan.fields
    given = fields.get("stop") or []
    given = [given] if isinstance(given, str) else given
    if "" in given or fields.get("stop") == "":
        plan.report(FixCode.FIELD_DROPPED, "stop", "an empty stop string")
        fields["stop"] = [text for text in given if text]
    client_stops = list(dict.fromkeys(filter(None, given)))
    model_stops = () if fields.get("ignore_eos") else plan.model.stops

    texts = [stop.text for stop in model_stops if _goes_as_text(plan, stop)]
    sent = list(dict.fromkeys(client_stops + texts))[: dialect.capabilities.max_stops]
    if sent != given:
        fields["stop"] = sent
    added = [text for text in sent if text not in client_stops]
    plan.reply.added_stop_ids = {
        stop.text: stop.id for stop in model_stops if stop.text in added and stop.id is not None
    }

    if dialect.capabilities.takes_stop_ids:  # A special token is stripped before text is matched, so only its id works.
        ids = fields.get("stop_token_ids") or []
        special = [Stop(text, plan.model.added_ids.get(text)) for text in client_stops]
        wanted = {stop.id: stop for stop in (*model_stops, *special)}.values()
        missing = [stop for stop in wanted if stop.id is not None and stop.id not in ids]
        if missing:
            fields["stop_token_ids"] = [*ids, *(stop.id for stop in missing)]
            added += [stop.text for stop in missing]
    if added:
        plan.report(FixCode.STOP_TOKENS_ADDED, "stop", ", ".join(dict.fromkeys(added)))

    if fields.get("echo"):
        return  # The reply begins with the prompt, which may hold any of them.
    plan.reply.end_of_turn = [
        stop.text for stop in model_stops if _ends_as_text(plan, stop) and not stop.could_be_prose
    ]
    plan.reply.enforced_stops = [
        text for text in client_stops if text not in sent or not dialect.capabilities.matches_stop_text
    ]
    plan.reply.enforced_stops += [
        stop.text for stop in model_stops if stop.from_operator and stop.id is None and stop.text not in sent
    ]
    if plan.reply.enforced_stops:
        plan.report(FixCode.STOP_ENFORCED, "stop", "the proxy watches the reply for stops that the engine may miss")


def _ends_as_text(plan: Plan, stop: Stop) -> bool:
    """Whether the reply ends where this stop is spelled out. Otherwise a model may well be writing about it."""
    if stop.from_operator or stop.id is None or plan.model.profile.spells_stops:
        return True
    engine = plan.model.dialect.capabilities
    return plan.model.eos_is_not_end_of_turn and engine.matches_stop_text and not engine.takes_stop_ids


def _goes_as_text(plan: Plan, stop: Stop) -> bool:
    """Whether one of our stops is sent as a string. LMDeploy needs them beside the client's, which replace its own."""
    dialect = plan.model.dialect
    may_lose_step = plan.fields.get("stream") or (plan.assembles and plan.model.may_reason)
    if dialect.capabilities.takes_stop_ids and may_lose_step and not plan.fields.get("echo"):
        # While a string might still match, vLLM holds text back but not token ids, and its reasoning and tool
        # parsers lose step. The reply filter sees the stream, so it does the matching instead, except after an echo.
        return False
    if stop.from_operator:
        return True
    if dialect.capabilities.matches_stop_text and (stop.could_be_prose or not _ends_as_text(plan, stop)):
        return False
    return dialect.capabilities.accepts_stop or plan.model.eos_is_not_end_of_turn
