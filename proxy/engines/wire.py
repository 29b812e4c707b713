"""Writes messages as the chat route's JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, zip_longest

from proxy.core.conversation import Json, Message, Opaque, Part, Text, UninspectedMedia, Visual, is_prose
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.json_values import without
from proxy.models.markers import with_number

ITEM_KEYS = ("image", "video", "text")  # An engine that embeds such an object reads them in this order.


def write(message: Message) -> Json:
    written: Json = {"role": message.role}
    match message.form, message.parts:
        case "string", [Text(text=text, kind="text")]:
            written["content"] = text
        case "null", []:
            written["content"] = None
        case "absent", []:
            pass
        case _:
            written["content"] = [item for part in message.parts for item in _write_part(part)]
    return written | dict(message.fields)


def _write_part(part: Part) -> list[Json]:
    match part:
        case Text():
            return [{"type": part.kind, part.kind: part.text, **part.extra}]
        case Visual() if _is_clip(part):
            return [{"type": "video_url", "video_url": {"url": part.urls[0], **part.options}, **part.extra}]
        case Visual():
            written: list[Json] = []
            for label, url in zip_longest(part.labels, part.urls):
                if label:
                    written.append({"type": "text", "text": label})
                written.append({"type": "image_url", "image_url": {"url": url, **part.options}, **part.extra})
            return written
        case UninspectedMedia():
            return [{"type": part.kind, part.kind: {"url": part.url}}]
        case Opaque():
            return [dict(part.raw)]
    raise AssertionError(f"{type(part).__name__} should have been replaced before writing")


def with_item(body: Json) -> Json:
    """Rewrites the `messages` of an embedding as an `input` of one object. A body without them stays as it is."""
    if "messages" not in body:
        return body
    message, *others = body["messages"]
    content = message.get("content") or []
    parts: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    keys = [part["type"].removesuffix("_url") for part in parts]
    if others or message["role"] != "user" or keys != [key for key in ITEM_KEYS if key in keys]:
        problem = "Each input to embed can have one image or page, one video and then one text, all from the user."
        raise ProxyError(ErrorCode.INVALID_REQUEST, problem, "input")
    values = [part["text"] if part["type"] == "text" else part[part["type"]]["url"] for part in parts]
    return without(body, "messages") | {"input": [dict(zip(keys, values, strict=True))]}


def in_one_text(message: Message, markers: Iterable[str]) -> Message:
    """Joins all text into one first part, with a marker where each image stands. Text alone becomes a plain string."""
    rest = [part for part in unlabelled(message) if not is_prose(part)]
    text = Text(joined(message.parts, iter(markers)))
    return replace(message, parts=(text, *rest), form="list" if rest else "string")


def unlabelled(message: Message) -> list[Part]:
    """Returns the parts without the labels of video frames, for when `joined` has put those into the text."""
    return [
        replace(part, is_video=False, labels=()) if isinstance(part, Visual) and part.labels else part
        for part in message.parts
    ]


def joined(parts: Iterable[Part], markers: Iterator[str]) -> str:
    pieces: list[str] = []
    after_text = False
    for part in parts:
        if isinstance(part, Text) and is_prose(part):
            if after_text:
                pieces.append("\n")  # Both engines join text parts with a newline.
            pieces.append(part.text)
            after_text = True
        elif isinstance(part, Visual) and not _is_clip(part):
            for label, _ in zip_longest(part.labels, part.urls):
                if label:
                    pieces.append(f"\n{label}" if after_text else label)
                pieces.append(next(markers))
                after_text = False
    return "".join(pieces)


def numbered(marker: str) -> Iterator[str]:
    """The markers of a request's images, in order. Some families number them."""
    return (with_number(marker, number) for number in count(1))


def image_count(message: Message) -> int:
    return sum(len(visual.urls) for visual in message.visuals if not _is_clip(visual))


def has_typed_marker(message: Message) -> bool:
    return any(visual.was_typed for visual in message.visuals)


def has_text_before_an_image(message: Message) -> bool:
    after_text = False
    for part in message.parts:
        if isinstance(part, Visual) and not _is_clip(part) and (after_text or part.labels):
            return True
        after_text = after_text or is_prose(part)
    return False


def _is_clip(visual: Visual) -> bool:
    return visual.is_video and not visual.labels
