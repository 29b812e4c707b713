"""Decides which chat template applies to this request."""

from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig, without
from proxy.engines.prompting import Injection
from proxy.sanitize.plan import Plan


def drop_clients(plan: Plan) -> None:
    """Drops a client's own template unless it is allowed, because a template is a program that runs in the engine."""
    if plan.settings.allow_client_template and plan.model.prompting.injection is not Injection.RENDERED:
        return
    if plan.fields.pop("chat_template", None):
        plan.report(FixCode.FIELD_DROPPED, "chat_template", "see --allow-client-template")
    kwargs = plan.fields.get("chat_template_kwargs") or {}
    if "chat_template" in kwargs:
        plan.fields["chat_template_kwargs"] = without(kwargs, "chat_template")
        plan.report(FixCode.FIELD_DROPPED, "chat_template_kwargs.chat_template", "see --allow-client-template")


def is_clients(plan: Plan) -> bool:
    """Whether the request brings a template of its own."""
    return bool(plan.fields.get("chat_template") or dig(plan.fields, "chat_template_kwargs", "chat_template"))


def choose(plan: Plan) -> None:
    if is_clients(plan):
        return
    behavior = plan.prompting = plan.model.prompting
    if behavior.cannot_chat or (behavior.cannot_place_images and any(map(plan.must_send, plan.visuals))):
        message = behavior.advice or "The chat template cannot place images. Set --chat-template to one that can."
        raise ProxyError(ErrorCode.CHAT_TEMPLATE_MISSING, message, "messages")
    if behavior.injection:
        plan.report(FixCode.TEMPLATE_INJECTED, "messages", behavior.template.origin)
    elif behavior.skipped:
        plan.report(FixCode.TEMPLATE_SKIPPED, "messages", behavior.advice or "")
