"""Escapes vision tokens in score, rerank and Cohere embed requests. Turn tokens, which clients write there, stay."""

from dataclasses import replace
from typing import Any

from proxy.core.conversation import DOCUMENT_FIELDS, QUERY_FIELDS, Part, Text
from proxy.core.escaping import escape
from proxy.core.fixes import FixCode
from proxy.sanitize.plan import Plan


def escape_plain_texts(plan: Plan) -> None:
    """A query or a document that is a string has no image that a vision token could stand for."""

    def escaped(value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [escaped(item, f"{path}[{index}]") for index, item in enumerate(value)]
        return _escaped(plan, value, path) if isinstance(value, str) else value

    for name in (*QUERY_FIELDS, *DOCUMENT_FIELDS, "texts", "instruction", "instruct"):
        if name in plan.fields:
            plan.fields[name] = escaped(plan.fields[name], name)


def escape_surplus_markers(plan: Plan) -> None:
    """On these routes the engine puts an image where its placeholder is typed, so only surplus ones do harm."""
    for index, message in enumerate(plan.messages):
        text = "".join(part.text for part in message.parts if isinstance(part, Text))
        for number in range(1, len(message.visuals) + 1):
            text = text.replace(plan.model.profile.placeholder_for(number), "", 1)
        if plan.model.control.media.search(text):
            parts: list[Part] = [
                replace(part, text=_escaped(plan, part.text, message.path)) if isinstance(part, Text) else part
                for part in message.parts
            ]
            plan.messages[index] = message.with_parts(parts)


def _escaped(plan: Plan, text: str, path: str) -> str:
    tokens = {match[0] for match in plan.model.control.media.finditer(text)}
    if tokens:
        plan.report(FixCode.TOKEN_DEFUSED, path, ", ".join(sorted(tokens)))
    return plan.model.control.media.sub(lambda match: escape(match[0]), text)
