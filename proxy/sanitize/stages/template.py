"""Which chat template applies to this request."""

from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.engines.prompting import Injection
from proxy.sanitize.plan import Plan


def drop_the_clients(plan: Plan) -> None:
    """A template is a program that runs in the engine."""
    if plan.settings.allow_client_template and plan.model.prompting.injection is not Injection.RENDERED:
        return
    if plan.fields.pop("chat_template", None):
        plan.report(FixCode.FIELD_DROPPED, "chat_template", "see --allow-client-template")
    if "chat_template" in (kwargs := plan.fields.get("chat_template_kwargs") or {}):
        plan.fields["chat_template_kwargs"] = {key: value for key, value in kwargs.items() if key != "chat_template"}
        plan.report(FixCode.FIELD_DROPPED, "chat_template_kwargs.chat_template", "see --allow-client-template")


def choose(plan: Plan) -> None:
    if plan.fields.get("chat_template") or (plan.fields.get("chat_template_kwargs") or {}).get("chat_template"):
        return
    how = plan.prompting = plan.model.prompting
    if how.cannot_chat or (how.cannot_place_images and plan.visuals):
        message = how.advice or "The chat template cannot place images. Set --chat-template to one that can."
        raise ProxyError(ErrorCode.CHAT_TEMPLATE_MISSING, message, "messages")
    if how.injection:
        plan.report(FixCode.TEMPLATE_INJECTED, "messages", how.template.origin)
    elif how.skipped:
        plan.report(FixCode.TEMPLATE_SKIPPED, "messages", how.advice or "")
