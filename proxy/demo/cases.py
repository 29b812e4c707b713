"""Requests that real clients send and engines get wrong."""

import io
from dataclasses import dataclass

from PIL import Image, ImageDraw

from proxy.conversation import Json
from proxy.media import data_url

_QUESTION = "What color is the circle? Answer in one word."


@dataclass(frozen=True)
class Case:
    title: str
    messages: list[Json]
    answer: str  # a word of the right one


def all_cases() -> list[Case]:
    whole = _circle("yellow", "JPEG")
    return [
        Case("A red circle, and <image> typed in the text", [_user(f"<image>\n{_QUESTION}", _circle("red"))], "red"),
        Case("A black circle on a transparent background", [_user(_QUESTION, _circle("black", clear=True))], "black"),
        Case(
            "A green circle, after a cut-off upload in the history",
            [
                _user("Look at this.", whole[: len(whole) // 2], "image/jpeg"),
                {"role": "assistant", "content": "Please send it again."},
                _user(_QUESTION, _circle("green")),
            ],
            "green",
        ),
    ]


def _user(text: str, image: bytes, mime: str = "image/png") -> Json:
    picture = {"type": "image_url", "image_url": {"url": data_url.encode(image, mime)}}
    return {"role": "user", "content": [picture, {"type": "text", "text": text}]}


def _circle(colour: str, kind: str = "PNG", clear: bool = False) -> bytes:
    image = Image.new("RGBA", (512, 512), (0, 0, 0, 0)) if clear else Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).ellipse((96, 96, 416, 416), fill=colour)
    out = io.BytesIO()
    image.save(out, kind)
    return out.getvalue()
