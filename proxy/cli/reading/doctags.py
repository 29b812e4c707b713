"""Converts DocTags, in which granite-docling writes a page. This needs the `documents` extra."""

import html
import re
from contextlib import suppress
from functools import cache

_LESS_THAN = "\U0010fffd"  # This stands in for a "<" in the page's text, which docling-core would take for a tag.


@cache
def tag_pattern() -> re.Pattern[str]:
    from docling_core.types.doc.tokens import DocumentToken

    names = sorted({re.escape(token.strip("</>")) for token in DocumentToken.get_special_tokens((0, 0))})
    return re.compile(rf"</?(?:(?:loc|rec|key|value|link|section_header_level)_\d+|{'|'.join(names)})>")


def to_markdown(tags: str) -> tuple[str, list[str]]:
    """Also returns the text that docling-core leaves out: that of forms, pictures and an unfinished block."""
    from docling_core.types.doc.common.content_layer import ContentLayer
    from docling_core.types.doc.doctags import DocTagsDocument
    from docling_core.types.doc.document import DoclingDocument

    guarded = re.sub("<", lambda sign: "<" if tag_pattern().match(tags, sign.start()) else _LESS_THAN, tags)
    if tags.count("<otsl>") > tags.count("</otsl>"):
        guarded += "<nl></otsl>"
    markdown = ""
    with suppress(Exception):  # A model can write its tags in any order at all.
        document = DoclingDocument.load_from_doctags(DocTagsDocument.from_doctags_and_image_pairs([guarded], None))
        for item in document.texts:
            item.text = item.text.replace(_LESS_THAN, "<")
        with_headers = {ContentLayer.BODY, ContentLayer.FURNITURE}
        markdown = document.export_to_markdown(included_content_layers=with_headers).replace(_LESS_THAN, "&lt;")
    kept = _letters(markdown)
    return markdown, [piece.strip() for piece in tag_pattern().split(tags) if _letters(piece) not in kept]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", html.unescape(text))
