"""Handles request fields: it refuses or drops those that are unsafe, and puts the others in the engine's words."""

from dataclasses import replace

from proxy.core.conversation import Features, Opaque, Part, Route, Text, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.json_values import without
from proxy.engines import REFUSED_FIELDS
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import arguments, chat_template, counting, document_pages, hints

_NO_FEATURES = Features()


def check(plan: Plan) -> None:
    _reject_unsafe(plan)
    _read_engines_fields(plan)
    counting.refuse_huge_text(plan)
    if not plan.came_with_media:
        document_pages.require_document(plan)
    if plan.route is not Route.COMPLETIONS:
        chat_template.drop_clients(plan)
    hints.drop_unread_kwargs(plan)
    arguments.repair_surrogates(plan)


def translate(plan: Plan) -> None:
    """Thinking, effort and a prefill become this engine's fields, and the Messages API gets the engine's own layout."""
    if plan.route in (Route.MESSAGES, Route.COUNT_TOKENS):
        plan.messages = plan.model.dialect.for_messages_route(plan.messages, plan.fixes)
    if plan.features != _NO_FEATURES:
        plan.fields = plan.model.dialect.translate(plan.fields, plan.features, plan.model.prompting, plan.fixes)


def _reject_unsafe(plan: Plan) -> None:
    for name, reason in REFUSED_FIELDS.items():
        if plan.fields.get(name):
            raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, f"{name} is not accepted: {reason}.", name)

    def without_uuid(part: Part) -> Part:
        # With a uuid, vLLM disregards a part's type and goes by its other keys.
        if isinstance(part, Text) and "uuid" in part.extra:
            plan.report(FixCode.FIELD_DROPPED, "messages", "a uuid on a part that is no image")
            return replace(part, extra=without(part.extra, "uuid"))
        if isinstance(part, Opaque) and "uuid" in part.raw:
            plan.report(FixCode.FIELD_DROPPED, "messages", "a uuid on a part that is no image")
            return replace(part, raw=without(part.raw, "uuid"))
        return part

    if any(not isinstance(part, Text) or part.extra for message in plan.messages for part in message.parts):
        plan.map_parts(without_uuid)


def _read_engines_fields(plan: Plan) -> None:
    """Settles the ways of limiting an answer that only some engines have, so that the later stages see them."""
    dialect, fields = plan.model.dialect, plan.fields
    for alias, name in dialect.capabilities.field_aliases.items():
        if type(fields.get(alias)) is int:
            if name == "max_tokens":
                fields.pop("max_completion_tokens", None)
            fields[name] = fields.pop(alias)
            plan.report(FixCode.FIELD_RENAMED, alias, f"sent as {name}")
    least = 0 if plan.route is Route.COMPLETIONS else 1  # A completion of no tokens scores its prompt.
    for name in ("max_tokens", "max_completion_tokens"):
        limit = fields.get(name)
        if limit is not None and limit < least and not dialect.capabilities.takes_max_tokens_below_one:
            raise ProxyError(ErrorCode.INVALID_REQUEST, f"{name}: {dialect.title} takes only a positive limit.", name)


def drop_uuids(plan: Plan) -> None:
    """vLLM caches by uuid across clients, and would answer from whichever pixels it saw first."""

    def settled(visual: Visual) -> Visual:
        if "uuid" not in visual.extra:
            return visual
        same_pixels = not visual.is_video and not visual.frames[0].is_page and not visual.is_resized
        if plan.settings.allow_image_uuid and same_pixels and not (visual.slices or visual.is_split_page):
            return visual
        plan.report(FixCode.FIELD_DROPPED, f"{visual.path}.uuid", "it is a cache key that all clients share")
        return replace(visual, extra=without(visual.extra, "uuid"))

    plan.swap_visuals(map(settled, plan.visuals))
