"""Media in the `input` of an embedding: objects with a `text`, an `image` or a `video`, and images as data URLs."""

from typing import Any

from proxy.core.conversation import Batch, Conversation, Json, Message, Part, Route, Standing, Text, UninspectedMedia
from proxy.core.fixes import Fix
from proxy.core.json_values import without
from proxy.engines import wire
from proxy.formats import chat
from proxy.formats.parts import PartReader
from proxy.formats.schema import malformed


def is_item(value: Any) -> bool:
    """Whether it is such an object, as SGLang takes them, rather than a message."""
    return isinstance(value, dict) and "role" not in value and bool(value.keys() & wire.ITEM_KEYS)


def has_data_url(value: Any) -> bool:
    """Whether it is an image's data URL, or a list of strings with one. An engine would embed its base64 as text."""
    texts = value if isinstance(value, list) else [value]
    return all(isinstance(text, str) for text in texts) and any(map(is_image, texts))


def parse_items(body: Json, max_media_parts: int, fixes: list[Fix], route: Route) -> Batch:
    """The engine gets the objects in the form that they came in."""
    fields = chat.fields_beside(body, "input")
    reader = PartReader(fields, max_media_parts, fixes, is_chat=False)
    messages = [_read_item(item, f"input[{index}]", reader) for index, item in enumerate(body["input"])]
    return Batch(_conversations(messages, fields, fixes, route), lambda bodies: joined([*map(wire.with_item, bodies)]))


def parse_data_urls(body: Json, max_media_parts: int, fixes: list[Fix], route: Route) -> Conversation | Batch:
    """Each image becomes a user's message. So would a text beside them, and that would change its vector."""
    fields, given = chat.fields_beside(body, "input"), body["input"]
    reader = PartReader(fields, max_media_parts, fixes, is_chat=False)
    texts = {"input": given} if isinstance(given, str) else {f"input[{i}]": text for i, text in enumerate(given)}
    messages = []
    for path, text in texts.items():
        if not is_image(text):
            raise malformed(path, "Expected only images or only texts. Send them in two requests")
        messages.append(Message(path, "user", (image_in(text, path, reader),)))
    conversations = _conversations(messages, fields, fixes, route)
    return Batch(conversations, joined) if len(conversations) > 1 else conversations[0]


def joined(bodies: list[Json]) -> Json:
    """Makes one body of those for each input, in whichever form they were written."""
    if "messages" in bodies[0]:
        return bodies[0] | {"messages": [body["messages"] for body in bodies]}
    return bodies[0] | {"input": [item for body in bodies for item in body["input"]]}


def _read_item(item: Any, path: str, reader: PartReader) -> Message:
    given = {key: value for key, value in item.items() if value is not None} if isinstance(item, dict) else {}
    if not given or without(given, *wire.ITEM_KEYS) or not all(isinstance(value, str) for value in given.values()):
        raise malformed(path, "Expected an object with strings as its text, image or video")
    parts: list[Part] = []
    if "image" in given:
        parts.append(_image(given["image"], f"{path}.image", reader))
    if "video" in given:  # It stays a file, since the object has no place for frames.
        parts.append(UninspectedMedia(f"{path}.video", "video_url", given["video"]))
    if "text" in given:
        parts.append(Text(given["text"]))
    return Message(path, "user", tuple(parts))


def is_image(text: str) -> bool:
    """Whether the text is an image's data URL, with no words after it."""
    return text.startswith("data:image/") and " " not in text


def image_in(text: str, path: str, reader: PartReader) -> Part:
    reader.rewritten(path, "the data URL is sent as an image, not as text")
    return _image(text, path, reader)


def _image(url: str, path: str, reader: PartReader) -> Part:
    return reader.read({"type": "image_url", "image_url": {"url": url}}, path, Standing.EDITABLE)


def _conversations(messages: list[Message], fields: Json, fixes: list[Fix], route: Route) -> tuple[Conversation, ...]:
    return tuple(Conversation((each,), fields, () if i else tuple(fixes), route) for i, each in enumerate(messages))
