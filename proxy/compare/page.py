"""The comparisons as one HTML file. It has no script and loads nothing, and all text in it is escaped."""

import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import jinja2
import pybase64
from PIL import Image, ImageOps

from proxy.capture import answers
from proxy.compare.results import MEANINGS, Comparison, Result, counts
from proxy.core.inline_files import InlineFile

_WORST_FIRST = (Result.WORSE, Result.CHANGED, Result.FAILED, Result.CURED, Result.SKIPPED, Result.SAME)
_MOST_PICTURES, _PICTURE_SIDE, _MOST_PIXELS = 4, 320, 50_000_000
_LONGEST_QUESTION = 2000  # characters
_MOST_COMPARED_WORDS = 6000  # The time to find differences grows with the square of this.
# Anthropic's format has bare base64 under `data`.
_INLINE_IMAGE = re.compile(r'(?:"data:image/[\w.+-]+;base64,|"data": ")([A-Za-z0-9+/=]{40,})')
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")


@dataclass(frozen=True)
class Preview:
    """Enough of a request to judge its answers by."""

    question: str
    pictures: list[str]  # These are data URLs of small copies of its newest images.

    @classmethod
    def of(cls, body: bytes) -> "Preview":
        request = json.loads(body)
        turns = request.get("messages") or request.get("input") or request.get("prompt")
        question = answers.text_in(turns[-1:] if isinstance(turns, list) else turns)
        if len(question) > _LONGEST_QUESTION:
            question = "…" + question[-_LONGEST_QUESTION:]
        newest = _INLINE_IMAGE.findall(json.dumps(request))[-_MOST_PICTURES:]
        return cls(question, [*filter(None, map(_small_copy, newest))])


def html(comparisons: list[Comparison], previews: Mapping[str, Preview]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        comparisons=sorted(comparisons, key=lambda each: _WORST_FIRST.index(each.result)),
        counts=counts(comparisons),
        meanings=MEANINGS,
        previews=previews,
        marked=_marked,
    )


def _marked(comparison: Comparison) -> tuple[list[tuple[str, bool]], ...]:
    """Returns the direct text and the proxy's, each in pieces that say whether the other text lacks them."""
    texts = [outcome.text if outcome else "" for outcome in (comparison.direct, comparison.proxied)]
    left, right = (re.findall(r"\w+|\W", text) for text in texts)
    if not (left and right) or max(len(left), len(right)) > _MOST_COMPARED_WORDS:
        return tuple([(text, False)] for text in texts)
    steps = SequenceMatcher(None, left, right).get_opcodes()
    return (
        [("".join(left[start:end]), kind != "equal") for kind, start, end, _, _ in steps],
        [("".join(right[start:end]), kind != "equal") for kind, _, _, start, end in steps],
    )


def _small_copy(encoded: str) -> str | None:
    """Returns None for a file that is broken or huge, which may be just what is wrong with the request."""
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(pybase64.b64decode(encoded)), formats=_FORMATS)
        if image.width * image.height <= _MOST_PIXELS:
            image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
            ImageOps.exif_transpose(image).convert("RGBA").save(out := io.BytesIO(), "WEBP")
            return str(InlineFile("image/webp", out.getvalue()))
    return None
