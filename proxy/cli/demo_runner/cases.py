"""Requests that real clients send and engines get wrong."""

import io
from dataclasses import dataclass

from PIL import Image, ImageDraw

from proxy.core.conversation import Json
from proxy.core.inline_files import InlineFile

_QUESTION = "What color is the circle? Answer in one word."


@dataclass(frozen=True)
class Case:
    """One request of the demo, and a word that the right answer contains."""

    title: str
    messages: list[Json]
    answer: str


def all_cases() -> list[Case]:
    jpeg = _circle("yellow", "JPEG")
    return [
        Case("Red circle, and <image> typed in the text", [_user(f"<image>\n{_QUESTION}", _circle("red"))], "red"),
        Case("HELLO in black on a transparent PNG", [_user("What word is written here?", _logo("HELLO"))], "hello"),
        Case(
            "Green circle, after a cut-off upload in the history",
            [
                _user("Look at this.", jpeg[: len(jpeg) // 2], "image/jpeg"),
                {"role": "assistant", "content": "Please send it again."},
                _user(_QUESTION, _circle("green")),
            ],
            "green",
        ),
        Case("TIGER at the foot of a long receipt", [_user("What is the voucher code?", _receipt("TIGER"))], "tiger"),
    ]


def _user(text: str, image: bytes, mime: str = "image/png") -> Json:
    picture = {"type": "image_url", "image_url": {"url": str(InlineFile(mime, image))}}
    return {"role": "user", "content": [picture, {"type": "text", "text": text}]}


def _circle(colour: str, kind: str = "PNG") -> bytes:
    image = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).ellipse((96, 96, 416, 416), fill=colour)
    return _encoded(image, kind)


def _logo(word: str) -> bytes:
    image = Image.new("RGBA", (512, 512), (0, 0, 0, 0))
    ImageDraw.Draw(image).text((256, 256), word, fill="black", anchor="mm", font_size=120)
    return _encoded(image, "PNG")


def _receipt(code: str) -> bytes:
    image = Image.new("RGB", (300, 2600), "white")
    lines = ["Apples 2.40", "Bread 3.10", "Coffee 7.95", "Honey 5.20", "Rice 1.85", "Total 20.50"]
    for index, line in enumerate([*lines, f"Voucher code: {code}"]):
        ImageDraw.Draw(image).text((30, 100 + 380 * index), line, fill="black", font_size=16)
    return _encoded(image, "PNG")


def _encoded(image: Image.Image, kind: str) -> bytes:
    out = io.BytesIO()
    image.save(out, kind)
    return out.getvalue()
