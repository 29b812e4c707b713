"""Pieces of requests, and ways to look into what was forwarded."""

import base64
import io
import json
from functools import lru_cache

from PIL import Image

from proxy.core import inline_files

USUAL_FIXES = frozenset(["stop_tokens_added", "loop_guard_added"])
QWEN_MARKER = "<|vision_start|><|image_pad|><|vision_end|>"


def encoded(image, kind="PNG", **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def data_url(data, mime="image/png"):
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"


@lru_cache(maxsize=256)
def picture_url(width, height, colour="red", kind="JPEG"):
    return data_url(encoded(Image.new("RGB", (width, height), colour), kind), f"image/{kind.lower()}")


def image_part(url, **options):
    return {"type": "image_url", "image_url": {"url": url, **options}}


def image(width=64, height=64, colour="red", kind="JPEG", **options):
    return image_part(picture_url(width, height, colour, kind), **options)


def attached(data, name, mime="application/octet-stream"):
    return {"type": "file", "file": {"filename": name, "file_data": data_url(data, mime)}}


def sound(data):
    return {"type": "input_audio", "input_audio": {"data": base64.b64encode(data).decode(), "format": "wav"}}


def text(words):
    return {"type": "text", "text": words}


def said(role, *parts, **fields):
    if len(parts) == 1 and isinstance(parts[0], str):
        return {"role": role, "content": parts[0], **fields}
    return {"role": role, "content": [text(part) if isinstance(part, str) else part for part in parts], **fields}


def user(*parts):
    return said("user", *parts)


def assistant(*parts):
    return said("assistant", *(parts or ["Noted."]))


def tool_call(call_id="call_1", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": "screenshot", "arguments": arguments}}


def calling(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls) or [tool_call()]}


def tool_result(*parts):
    return said("tool", *parts, tool_call_id="call_1")


def plain_json(body):
    """One of the proxy's bodies as an engine reads it, with its files spelled out."""
    return json.loads(b"".join(inline_files.pieces(inline_files.to_json_segments(body))))


def parts_in(body):
    return [
        part for message in body["messages"] if isinstance(message.get("content"), list) for part in message["content"]
    ]


def urls_in(body):
    return [part["image_url"]["url"] for part in parts_in(body) if part["type"] == "image_url"]


def sounds_in(body):
    return [part for part in parts_in(body) if part["type"] in ("input_audio", "audio_url")]


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2], validate=True)))


def images_in(body):
    return [opened(url) for url in urls_in(body)]


def sizes_in(body):
    return [picture.size for picture in images_in(body)]


def outline(message):
    """A message's text, with @ for each image."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "@") for part in content)


def fixes_of(response):
    """The reported codes, but for those that every request gets."""
    return set(filter(None, response.headers.get("x-vlm-proxy-fixes", "").split(","))) - USUAL_FIXES


def error_of(response):
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status_code, error["code"], error["param"]


def message_of(response):
    return response.json()["error"]["message"]


def close_to(pixel, expected, tolerance=12):
    return all(abs(a - b) <= tolerance for a, b in zip(pixel, expected, strict=True))
