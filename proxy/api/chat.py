"""The chat route's body as a `Conversation`."""

from typing import Any

from proxy.api.parts import PartReader
from proxy.api.schema import ChatFields, HintFields, MessageFields, malformed, validate
from proxy.conversation import Conversation, Json, Message, Text
from proxy.fixes import Fix, FixCode

_COERCED = ("stream", "n", "max_tokens", "max_completion_tokens", "ignore_eos", "include_stop_str_in_output")
_HINTS = HintFields.model_fields.keys() - {"detail"}


def parse(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    known = validate(ChatFields, body, "")
    fields = {
        key: getattr(known, key) if key in _COERCED else value for key, value in body.items() if key != "messages"
    }
    roles = [validate(MessageFields, message, f"messages[{i}]").role for i, message in enumerate(known.messages)]
    # The newest turn follows the last assistant message. A prefill at the very end belongs to it.
    newest = max((i + 1 for i, role in enumerate(roles[:-1]) if role == "assistant"), default=0)
    reader = PartReader(_take_hints(fields, fixes), max_media_parts, fixes)
    messages = tuple(_message(raw, f"messages[{i}]", i < newest, reader) for i, raw in enumerate(known.messages))
    return Conversation(messages, fields, tuple(fixes))


def _message(raw: Json, path: str, in_history: bool, reader: PartReader) -> Message:
    role, content = raw["role"], raw.get("content")
    fields = {key: value for key, value in raw.items() if key not in ("role", "content")}
    if isinstance(content, str):
        return Message(path, role, (Text(content),), "string", fields)
    if isinstance(content, list):
        parts = tuple(reader.read(part, f"{path}.content[{i}]", in_history) for i, part in enumerate(content))
        return Message(path, role, parts, "list", fields)
    if content is None and role != "user":
        return Message(path, role, (), "null" if "content" in raw else "absent", fields)
    raise malformed(f"{path}.content", "Expected a string or a list of parts")


def _take_hints(fields: Json, fixes: list[Fix]) -> Json:
    """Size hints for all images. The proxy carries them out, since most engines would refuse or ignore the field."""
    kwargs = dict(fields.get("mm_processor_kwargs") or {})
    nested = dict(kwargs["image"]) if isinstance(kwargs.get("image"), dict) else {}
    hints = {key: source.pop(key) for source in (kwargs, nested) for key in _HINTS & source.keys()}
    if hints:
        validate(HintFields, hints, "mm_processor_kwargs")
        fixes.append(Fix(FixCode.FIELD_DROPPED, "mm_processor_kwargs", "the proxy sizes the images instead"))
        del fields["mm_processor_kwargs"]
        if rest := {key: value for key, value in (kwargs | {"image": nested}).items() if value != {}}:
            fields["mm_processor_kwargs"] = rest
    return hints
