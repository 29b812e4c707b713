"""Chat templates, rendered by transformers as the engines render them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError
from proxy.core.resources import CONFIGS

TOKEN = re.compile(r"<[^<>\s{]+>|\[/?g?[A-Z_]+\]")  # Control tokens are spelled like this.
PROBE_WORD = "Zebra"  # No template holds this word, so finding it in a prompt shows that its message was rendered.


class TemplateError(Exception):
    """The template refused the messages or failed on them."""


@dataclass(frozen=True)
class ChatTemplate:
    """A Jinja chat template, with the special tokens that it may refer to."""

    source: str
    origin: str  # The log names the template by this.
    tokens: Mapping[str, str] = field(default_factory=dict)  # bos_token, eos_token ...

    def render(
        self, messages: Sequence[Json], fields: Mapping[str, Any] | None = None, *, prefill: bool = False
    ) -> str:
        """`fields` is the request's body. With `prefill`, the last message is left open."""
        return self._render([self._as_engines_pass(message) for message in messages], fields or {}, prefill)

    def _render(self, messages: list[Json], fields: Mapping[str, Any], prefill: bool) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template

        variables: Json = {**(fields.get("chat_template_kwargs") or {}), **self.tokens} | {
            "conversations": [messages],
            "tools": fields.get("tools") or None,
            "documents": fields.get("documents"),
            "chat_template": self.source,
            "add_generation_prompt": not prefill,
            "continue_final_message": prefill,
            "return_assistant_tokens_mask": False,
        }
        try:
            return str(render_jinja_template(**variables)[0][0])
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateError(str(error).partition("\n")[0][:200]) from None

    def _as_engines_pass(self, message: Json) -> Json:
        message = dict(message)
        if isinstance(message["content"], str) and self._needs_parts:
            message["content"] = [{"type": "text", "text": message["content"]}]
        if message.get("tool_calls"):
            message["tool_calls"] = [_with_parsed_arguments(call) for call in message["tool_calls"]]
        return message

    @cached_property
    def _needs_parts(self) -> bool:
        try:
            return PROBE_WORD not in self._render([{"role": "user", "content": PROBE_WORD}], {}, prefill=False)
        except TemplateError:
            return True


def _with_parsed_arguments(call: Json) -> Json:
    try:
        return {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"])}}
    except (KeyError, TypeError, ValueError, RecursionError):
        return call


def added_span(bare: str, full: str) -> str | None:
    """The stretch of `full` from the first to the last token that `bare` lacks."""
    added = [token for token in TOKEN.findall(full) if token not in bare]
    if not added:
        return None
    return full[full.index(added[0]) : full.rindex(added[-1]) + len(added[-1])]


def shipped(name: str, tokens: Mapping[str, str]) -> ChatTemplate:
    """The template that a profile names: one of ours, or by its absolute path one beside an operator's profile."""
    origin = name if Path(name).is_absolute() else f"the proxy's {name}"
    try:
        return ChatTemplate((CONFIGS / "templates" / name).read_text(encoding="utf-8-sig"), origin, tokens)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{origin}: {error}") from None


def from_operator(path: Path, tokens: Mapping[str, str]) -> ChatTemplate:
    try:
        template = ChatTemplate(path.read_text(encoding="utf-8-sig"), str(path), tokens)
        if PROBE_WORD not in template.render([{"role": "user", "content": PROBE_WORD}]):
            raise TemplateError("it leaves out the user's message")
    except (OSError, UnicodeError, TemplateError) as error:
        raise ConfigError(f"--chat-template {path}: {error}") from None
    return template
