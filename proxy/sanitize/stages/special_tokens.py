"""Text that would be read as a control token gets a zero-width space after its first character.

It then reads the same, tokenizes as plain text, and can be restored where a reply repeats it.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from proxy.core.conversation import (
    RENDERED_FIELDS,
    SCORING,
    TOOL_ROLES,
    Json,
    Message,
    Opaque,
    Part,
    Route,
    Text,
    is_sound,
)
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.escaping import BREAK
from proxy.core.fixes import FixCode
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import scoring


def escape(plan: Plan) -> None:
    if plan.is_raw_prompt:
        if plan.route is not Route.TOKENIZE:  # Clients look up ids with it, and nothing that it gets reaches the model.
            _escape_raw_prompt(plan)
        if plan.route in SCORING or plan.route is Route.COHERE_EMBED:
            scoring.escape_plain_texts(plan)
    elif plan.route in SCORING:
        scoring.escape_surplus_markers(plan)
    else:
        _escape_messages(plan)


def _escape_messages(plan: Plan) -> None:
    for index, message in enumerate(plan.messages):
        control = _control_in(plan, index)
        if _is_plain(message, control, plan.model.control.in_tool_data):
            continue
        escaper = _Escaper(plan, control)
        parts, fields = tuple(escaper.parts(message.parts)), escaper.message_fields(message.fields)
        plan.messages[index] = replace(message, parts=parts, fields=fields)
        escaper.report(message.path)
    for name in (*RENDERED_FIELDS, "tool_choice"):  # tool_choice must name a tool as it is spelled after escaping.
        values = plan.fields.get(name), plan.native.get(name)
        if not (any(values) and _holds(plan.model.control.in_text, *values)):
            continue
        escaper = _Escaper(plan, plan.model.control.in_text)
        if name in plan.fields:
            plan.fields[name] = escaper.value(plan.fields[name], keep="chat_template")
        if name in plan.native:  # The Responses route has its own spelling of tools, and kinds that chat lacks.
            plan.native = {**plan.native, name: escaper.value(plan.native[name], keep="chat_template")}
        escaper.report(name)


def _is_plain(message: Message, control: re.Pattern[str], in_calls: re.Pattern[str]) -> bool:
    """Whether the message surely has nothing to escape. Most have not, and looking is far cheaper than copying."""
    if len(message.parts) > 1:
        return False
    for part in message.parts:
        if not isinstance(part, Text) or part.extra or control.search(part.text):
            return False
    for key, value in message.fields.items():
        if _holds(in_calls if key == "tool_calls" else control, key, value):
            return False
    return True


def _holds(control: re.Pattern[str], *values: Any) -> bool:
    """Whether a token is in any key or string of these JSON values, also inside a call's arguments."""
    waiting, strings = list(values), set()
    for value in waiting:  # The list grows on the way.
        if isinstance(value, str):
            strings.add(value)
        elif isinstance(value, dict):
            strings.update(value)
            waiting += value.values()
            if "arguments" in value:
                waiting.append(_parsed_arguments(value["arguments"]))
        elif isinstance(value, list):
            waiting += value
    return any(map(control.search, strings))


def _parsed_arguments(value: Any) -> Any:
    """Engines parse a call's arguments before rendering them, so an escape such as \\u003c hides nothing.

    Returns None unless the value is JSON text with escapes.
    """
    if isinstance(value, str) and "\\" in value:
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return None


def _control_in(plan: Plan, index: int) -> re.Pattern[str]:
    """Returns a pattern for the tokens that the text of this message must not hold."""
    message, control = plan.messages[index], plan.model.control
    if message.role in TOOL_ROLES:
        return control.in_tool_data
    if message.role == "assistant" and index < len(plan.messages) - 1:  # A prefill may leave a tag open.
        return control.in_past_answer
    if any(map(is_sound, message.parts)):
        return control.beside_sound
    return control.in_text


def _escape_raw_prompt(plan: Plan) -> None:
    """Escapes vision tokens in a raw prompt. It has no image for them, and one is enough to crash an older vLLM."""
    for name in ("prompt", "suffix", "input"):
        if name in plan.fields:
            if any(token in plan.model.vision_ids for token in _token_ids(plan.fields[name])):
                raise ProxyError(ErrorCode.INVALID_REQUEST, "It holds the id of a vision token, and no image.").at(name)
            escaper = _Escaper(plan, plan.model.control.media)
            plan.fields[name] = escaper.value(plan.fields[name])
            escaper.report(name)


def _token_ids(value: Any) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _token_ids(item)


class _Escaper:
    """Escapes the control tokens in one place of a request, and remembers what it changed until `report`."""

    def __init__(self, plan: Plan, control: re.Pattern[str]) -> None:
        self._plan = plan
        self._control = control
        self._pad = plan.model.profile.pad
        self._escaped_tokens: set[str] = set()
        self._collapsed = False

    def report(self, path: str) -> None:
        self._plan.escaped |= self._escaped_tokens
        if self._collapsed:
            self._plan.report(FixCode.PADS_COLLAPSED, path, f"a run of {self._pad} cut to one")
        if self._escaped_tokens:
            self._plan.report(FixCode.TOKEN_DEFUSED, path, ", ".join(sorted(self._escaped_tokens)))

    def parts(self, parts: Iterable[Part]) -> Iterator[Part]:
        for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
            if is_text:
                texts = [part for part in group if isinstance(part, Text)]
                for part, text in zip(texts, self._texts([part.text for part in texts]), strict=True):
                    yield replace(part, text=text, extra=self.value(part.extra))
            else:
                yield from (replace(p, raw=self.value(p.raw)) if isinstance(p, Opaque) else p for p in group)

    def message_fields(self, fields: Mapping[str, Any]) -> Json:
        """Escapes a message's fields other than its content. Tool calls follow the same rule as tool results."""
        in_calls = _Escaper(self._plan, self._plan.model.control.in_tool_data)
        escaped = {}
        for key, value in fields.items():
            escaper = in_calls if key == "tool_calls" else self
            escaped[self.value(key)] = escaper.value(value)
        self._escaped_tokens |= in_calls._escaped_tokens
        self._collapsed |= in_calls._collapsed
        return escaped

    def value(self, value: Any, keep: str | None = None) -> Any:
        if isinstance(value, str):
            return self._texts([value])[0]
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {self.value(key): item if key == keep else self._entry(key, item) for key, item in value.items()}
        return value

    def _entry(self, key: str, value: Any) -> Any:
        if key == "arguments":
            parsed = _parsed_arguments(value)
            with suppress(RecursionError):
                escaped = self.value(parsed)
                if escaped != parsed:
                    return json.dumps(escaped)
        return self.value(value)

    def _texts(self, texts: list[str]) -> list[str]:
        """Neighbouring texts are searched as one, since a template may join them with nothing between."""
        if not self._control.search("".join(texts)):
            return texts
        texts = [self._collapse(text) for text in texts]
        cuts = []
        for match in self._control.finditer("".join(texts)):
            cuts.append(match.start())
            self._escaped_tokens.add(match[0])
        results, offset = [], 0
        for text in texts:
            inside = cuts[bisect_left(cuts, offset) : bisect_left(cuts, offset + len(text))]
            results.append(_with_breaks(text, [cut - offset + 1 for cut in inside]))
            offset += len(text)
        return results

    def _collapse(self, text: str) -> str:
        """Cuts a run of pad tokens to one. Escaped, an expanded placeholder would cost thousands of tokens."""
        if not self._pad or self._pad * 3 not in text:
            return text
        self._collapsed = True
        return re.sub(f"(?:{re.escape(self._pad)}){{3,}}", lambda _: self._pad or "", text)


def _with_breaks(text: str, cuts: list[int]) -> str:
    return BREAK.join(text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))
