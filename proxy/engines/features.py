"""Thinking, effort and a prefill have no standard field on the chat route. These are the usual ways to ask for them."""

from proxy.core.conversation import Features, Json
from proxy.core.fixes import Fix, FixCode
from proxy.engines.capabilities import Capabilities, Prefill


def translated(fields: Json, wanted: Features, engine: Capabilities, fixes: list[Fix]) -> Json:
    """The request's fields, with those that ask the engine for the features. What it lacks is reported."""
    if wanted.thinking is not None and engine.takes_template_kwargs:
        fields = with_thinking_switch(fields, wanted.thinking, fixes)
    elif wanted.thinking is not None:
        fixes.append(Fix(FixCode.FIELD_DROPPED, "thinking", "this server has no field for it"))

    if wanted.effort:
        fixes.append(Fix(FixCode.FIELD_DROPPED, "output_config.effort", "this server has no field for it"))

    if wanted.prefill and engine.prefill is Prefill.BY_FIELD:
        fixes.append(Fix(FixCode.FIELD_RENAMED, "messages", "the prefill is sent with continue_final_message"))
        fields = fields | {"continue_final_message": True, "add_generation_prompt": False}
    elif wanted.prefill and engine.prefill is Prefill.UNSUPPORTED:
        fixes.append(Fix(FixCode.FIELD_DROPPED, "messages", "this server cannot be told to continue the last message"))

    if wanted.early_usage and engine.streams_usage:
        fields = fields | {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
    return fields


def with_thinking_switch(fields: Json, on: bool, fixes: list[Fix]) -> Json:
    """Sets the variable by which chat templates turn thinking on and off, unless the client has set it."""
    fixes.append(Fix(FixCode.FIELD_RENAMED, "thinking", "sent as chat_template_kwargs.enable_thinking"))
    return fields | {"chat_template_kwargs": {"enable_thinking": on, **(fields.get("chat_template_kwargs") or {})}}
