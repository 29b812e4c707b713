"""Make the model stop at the end of its turn, and make the client's own stops work."""

from proxy.fixes import FixCode
from proxy.sanitize.plan import Plan


def add(plan: Plan) -> None:
    dialect, fields = plan.model.dialect, plan.fields
    given = fields.get("stop") or []
    given = [given] if isinstance(given, str) else given
    if "" in given or fields.get("stop") == "":
        plan.report(FixCode.FIELD_DROPPED, "stop", "an empty stop string")
        fields["stop"] = [text for text in given if text]
    clients = list(dict.fromkeys(filter(None, given)))
    ours = () if fields.get("ignore_eos") else plan.model.stops

    # An engine that matches text would also cut at prose. LMDeploy replaces the template's stops with the
    # client's, so ours must be sent beside them.
    texts = [stop.text for stop in ours if not (stop.could_be_prose and dialect.matches_stop_text)]
    needed = dialect.stops_are_safe or plan.model.runs_on
    sent = list(dict.fromkeys(clients + texts if needed else clients))[: dialect.max_stops]
    if set(sent) != set(clients):
        fields["stop"] = sent
    added = [text for text in sent if text not in clients]

    if dialect.takes_stop_ids:  # a special token is stripped before text is matched, so only its id works
        ids = fields.get("stop_token_ids") or []
        if missing := [stop for stop in ours if stop.id is not None and stop.id not in ids]:
            fields["stop_token_ids"] = [*ids, *(stop.id for stop in missing)]
            added += [stop.text for stop in missing]
    if added:
        plan.report(FixCode.STOP_TOKENS_ADDED, "stop", ", ".join(dict.fromkeys(added)))

    plan.end_of_turn = [stop.text for stop in ours if not stop.could_be_prose]
    plan.enforced_stops = [text for text in clients if text not in sent or not dialect.matches_stop_text]
    if plan.enforced_stops:
        plan.report(FixCode.STOP_ENFORCED, "stop", "the proxy watches the reply for stops that the engine may miss")
